import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as tick } from "node:timers/promises";
import plugin from "../plugin/index.js";

let loads = 0;

/** Registers the plugin against a server that answer() plays: it returns [status, body], or a promise of that. */
function load(t, answer = () => [201, {}], env = {}, settings = {}, sessionKey = "agent:main:main") {
  const [calls, tools, hooks, warnings] = [[], {}, {}, []];
  t.mock.method(globalThis, "fetch", async (url, { body, headers, signal }) => {
    const call = { url, path: new URL(url).pathname, key: headers["x-api-key"], body: body && JSON.parse(body) };
    calls.push(call);
    const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
    const [status, sent] = await Promise.race([answer(call), aborted]);
    return new Response(typeof sent === "string" ? sent : JSON.stringify(sent), { status });
  });
  Object.assign(process.env, env);
  plugin.register({
    pluginConfig: { url: "http://memory.test/api/mcp/", token: `key-${++loads}`, ...settings },
    logger: { warn: (text) => warnings.push(text) },
    registerTool(made) {
      const tool = typeof made === "function" ? made({ sessionId: "s", sessionKey }) : made;
      if (tool) tools[tool.name] = async (parameters) => JSON.parse((await tool.execute("call", parameters)).content[0].text);
    },
    on: (name, handler) => (hooks[name] = handler),
    registerHook: (name, handler) => (hooks[name] = handler),
    registerMemoryCapability() {},
    registerService() {},
  });
  for (const name of Object.keys(env)) delete process.env[name];
  const synced = async () => {
    for (let seen = -1; seen !== calls.length; ) {
      seen = calls.length;
      for (let i = 0; i < 20; i++) await tick();
    }
    return calls.flatMap((call) => call.body.messages.map(({ role, content }) => `${role}: ${content}`));
  };
  return { calls, tools, hooks, warnings, synced };
}

const user = (content, more) => ({ role: "user", content, ...more });
const reply = (text, stopReason = "stop") => ({ role: "assistant", content: [{ type: "thinking", thinking: "hm" }, { type: "text", text }], stopReason });
const never = () => new Promise(() => {});

test("each flag turns off its own part", (t) => {
  const parts = (env) => {
    const { tools, hooks } = load(t, undefined, env);
    return [...Object.keys(tools), ...Object.keys(hooks)];
  };
  const all = parts({ CI_INTENTS_ENABLED: "true", CI_MEMORY_TURN_ENABLED: "" });
  assert.equal(all.length, 9);
  for (const [flag, value, gone] of [
    ["CI_MEMORY_CONTEXT_ENABLED", "0", ["memory_get", "agent:bootstrap"]],
    ["CI_MEMORY_RECALL_ENABLED", "False", ["memory_search"]],
    ["CI_MEMORY_WRITE_ENABLED", "NO", ["memory_store"]],
    ["CI_MEMORY_TURN_ENABLED", " off", ["agent_end", "before_compaction"]],
    ["CI_INTENTS_ENABLED", "false", ["ci_list_intents", "ci_run_intent"]],
    ["CI_INTENT_TOOLS_ENABLED", "false", ["ci_run_intent"]],
    ["CI_SERVER_ENABLED", "false", all],
  ]) {
    assert.deepEqual(parts({ [flag]: value }), all.filter((part) => !gone.includes(part)), flag);
  }
});

test("with no server the tools say what is missing, and no file is blocked", async (t) => {
  const { tools, hooks, calls } = load(t, undefined, {}, { url: "" });
  assert.match((await tools.memory_store({ content: "x" })).error, /CI_SERVER_URL/);
  assert.deepEqual([hooks, calls], [{}, []]);
});

test("a note goes to the trimmed address, and its answer may be empty", async (t) => {
  const { tools, calls } = load(t, () => [201, ""], { CI_SERVER_TOKEN: "from-env" }, { token: undefined });
  assert.deepEqual(await tools.memory_store({ content: "bees" }), { ok: true, response: null });
  assert.deepEqual(calls, [
    { url: "http://memory.test/api/memory/write", path: "/api/memory/write", key: "from-env", body: { content: "bees", source: "openclaw", sessionId: "s" } },
  ]);
});

test("a search reads lines, or else the block", async (t) => {
  const answers = { lines: { lines: [{ text: "a\nb", voice: "owner", ref: { type: "note", id: "7" } }] }, block: { block: "c", resultCount: 1 }, none: { block: "Nothing", resultCount: 0 } };
  const { tools, calls } = load(t, ({ body }) => [200, answers[body.query]], {}, { maxResults: 3 });
  assert.deepEqual((await tools.memory_search({ query: "lines" })).results, [
    { path: "ci-server://recall#1", startLine: 1, endLine: 2, score: 1, snippet: "a\nb", source: "memory", citation: "note 7, owner" },
  ]);
  assert.equal((await tools.memory_search({ query: "block", maxResults: 9 })).results[0].snippet, "c");
  assert.deepEqual(await tools.memory_search({ query: "none" }), { results: [] });
  assert.deepEqual(calls.map((call) => call.body.maxResults), [3, 9, 3]);
});

test("the profile is read in pages", async (t) => {
  const { tools } = load(t, () => [200, { block: "1\n2\n3" }]);
  const path = "ci-server://profile";
  assert.deepEqual(await tools.memory_get({ path, lines: 2 }), { text: "1\n2", path, from: 1, lines: 2, truncated: true, nextFrom: 3 });
  assert.deepEqual(await tools.memory_get({ path, from: 3, lines: 1 }), { text: "3", path, from: 3, lines: 1, truncated: false });
  assert.equal((await tools.memory_get({ path: "MEMORY.md" })).found, false);
});

test("failures are results that name the cause", async (t) => {
  const alive = setInterval(() => {}, 1000);
  t.after(() => clearInterval(alive));
  for (const [answer, cause, timeoutMs] of [
    [() => [401, { error: "bad key" }], /401: bad key/],
    [() => [400, { error: "Bad Request", message: ["too long"] }], /Bad Request: too long/],
    [() => [302, ""], /302/],
    [() => [200, "<html>"], /not JSON/],
    [() => [200, "x".repeat(9 << 20)], /8 MiB/],
    [never, /within 20 ms/, 20],
  ]) {
    const { tools } = load(t, answer, {}, { timeoutMs });
    for (const tool of Object.values(tools)) assert.match((await tool({ path: "ci-server://profile", intent: "x" })).error, cause);
  }
});

test("a stalled server leaves the last profile in the prompt, once", async (t) => {
  const alive = setInterval(() => {}, 1000);
  t.after(() => clearInterval(alive));
  const { hooks, calls } = load(t, () => (calls.length === 1 ? [200, { block: "bees" }] : never()));
  const cached = [{ name: "AGENTS.md", content: "rules" }, { name: "SOUL.md", content: "soul" }];
  for (let turn = 0; turn < 3; turn++) {
    const context = { bootstrapFiles: cached };
    await hooks["agent:bootstrap"]({ context });
    assert.deepEqual(context.bootstrapFiles.map((file) => file.content), ["rules\n\n## The owner's profile\n\nbees\n", "soul"]);
  }
  assert.equal(calls.length, 2);
});

test("nothing is read from memory for a group, and only the owner's words go in", async (t) => {
  const all = ["memory_search", "memory_get", "memory_store", "ci_list_intents", "ci_run_intent", "profile", "sync"];
  for (const [session, wanted] of [
    ["calciforge:main:owner", all],
    ["calciforge:main:owner+as-claw:group", all],
    ["telegram:direct:1", all],
    ["calciforge:main:group:owner+in-0f", ["memory_store", "sync"]],
    ["calciforge:main:group:owner+as-claw+in-0f+once-1", ["memory_store", "sync"]],
    ["subagent:1", ["memory_store"]],
    ["telegram:group:-1:topic:2", []],
    ["discord:channel:1", []],
  ]) {
    const sessionKey = `agent:main:${session}`;
    const { tools, hooks, calls } = load(t, () => [200, { block: "bees" }], {}, {}, sessionKey);
    const context = { bootstrapFiles: [{ name: "AGENTS.md" }] };
    await hooks["agent:bootstrap"]({ sessionKey, context });
    hooks.agent_end({ success: true, messages: [user("hello")] }, { sessionKey });
    const given = [...Object.keys(tools), context.bootstrapFiles[0].content && "profile", calls.some((call) => call.body) && "sync"];
    assert.deepEqual(given.filter(Boolean), wanted, session);
  }
});

const listing = { domains: [{ key: "memory", title: "Memory" }], intents: [{ name: "memory.forget", tool: "memory_forget", domain: "memory", description: "Forget", privacy: { access: "write", destructive: true } }] };

test("the catalog is kept for five minutes, and fetched again for an unknown name", async (t) => {
  t.mock.timers.enable({ apis: ["Date"] });
  const { tools, calls } = load(t, ({ body }) => [200, body ? { success: true } : listing]);
  const fetches = () => calls.filter((call) => !call.body).length;
  assert.equal((await tools.ci_list_intents()).catalog, "## Memory\n- memory_forget [write, destructive]: Forget\n  parameters: {}");
  t.mock.timers.tick(299_000);
  for (const intent of ["memory_forget", "memory.forget"]) assert.deepEqual(await tools.ci_run_intent({ intent }), { success: true });
  assert.equal(fetches(), 1);
  t.mock.timers.tick(2000);
  await tools.ci_list_intents();
  assert.equal(fetches(), 2);
  assert.match((await tools.ci_run_intent({ intent: "../mcp" })).error, /not in the catalog/);
  assert.deepEqual([fetches(), calls.length], [3, 5]);
});

test("the list falls back on any failure, and a run on 404 alone", async (t) => {
  for (const [status, last, success] of [[404, "/api/intents/memory.forget/execute", true], [500, "/api/agent/intents/memory.forget/execute", false]]) {
    const { tools, calls } = load(t, ({ path, body }) => (path.startsWith("/api/agent") ? [status, {}] : [200, body ? { success: true } : listing]));
    assert.equal((await tools.ci_run_intent({ intent: "memory_forget", params: { id: "1" } })).success, success);
    assert.deepEqual([calls.at(-1).path, calls.at(-1).body], [last, { id: "1" }]);
  }
});

test("local memory files are blocked, and talk of them is not", (t) => {
  const { hooks } = load(t);
  const blocks = (params, toolName = "any") => hooks.before_tool_call({ toolName, params })?.block === true;
  for (const params of [
    { path: "MEMORY.md" }, { file_path: "/data/my notes/user.MD" }, { path: "memory\\2026-01-01.md" }, { paths: ["a", "x/../Memory/a/b.md"] },
    { path: "/data/.openclaw/./memory/main.sqlite" }, { workdir: "~/.openclaw/memory" }, { to: "USER.md" }, { path: "@MEMORY.md" },
    { command: "echo x>>MEMORY.md" }, { command: `sh -c 'cat "memory"/a.md'` }, { command: "rm -r ~/.openclaw/memory/lancedb/" },
    { command: `python -c "open('USER.md','w')"` }, { input: "*** Begin Patch\n*** Add File: memory/a.md\n+x\n*** End Patch" },
  ]) assert.ok(blocks(params), JSON.stringify(params));
  for (const params of [
    { path: "notes.md", content: "MEMORY.md" }, { message: "I read USER.md" }, { note: "see MEMORY.md" }, { path: "superuser.md" }, { path: "memory/heap.go" },
    { path: "a", edits: [{ oldText: "USER.md", newText: "x" }] }, { command: "free -h | grep memory" }, { count: 1, more: null },
    { input: "*** Begin Patch\n*** Add File: a.md\n+MEMORY.md\n*** End Patch" },
  ]) assert.ok(!blocks(params), JSON.stringify(params));
  assert.ok(!blocks({ path: "MEMORY.md" }, "memory_get"));
});

test("a turn syncs the owner's words and nobody else's", async (t) => {
  const wake = "System: [09:00] CI-Hub [high] app.crashed";
  const dispatch = "Memory dispatch job 123e4567-e89b-12d3-a456-426614174000. Fetch the packet from Memory.";
  const retold = "[Recap of this session so far:\nowner: a\n]\n\n[Recent context:\nowner: b\ncodex: [\n1\n]\n\nmore\n]\n\n";
  for (const [text, run, words] of [
    ["hello", { trigger: "user" }, "hello"],
    [`${wake}\n\nbuy milk`, {}, "buy milk"],
    [[{ type: "text", text: "[OpenClaw session event]" }, { type: "text", text: "buy milk" }], { trigger: "user" }, "buy milk"],
    ["System (untrusted): typed", {}, "System (untrusted): typed"],
    ["CI-Hub alert (low): what is this?", { trigger: "user" }, "CI-Hub alert (low): what is this?"],
    [`${dispatch} Why?`, {}, `${dispatch} Why?`],
    [`${retold}is [\n]\n\nempty?`, { trigger: "user" }, "is [\n]\n\nempty?"],
    ...["heartbeat", "cron", "memory"].map((trigger) => ["hello", { trigger }]),
    ["hello", { trigger: "user", inputProvenance: { kind: "inter_session" } }],
    ["hello", { sessionKey: "agent:main:subagent:1" }],
    ...[wake, dispatch, "[Sat 09:00] CI-Hub alert (low): x", "CI-Hub [high] app.crashed", `${wake}\nRead HEARTBEAT.md if it exists.`,
      "Follow the heartbeat monitor scratch", "Run the following periodic tasks", "x\n[OpenClaw heartbeat poll]"].map((prompt) => [prompt, {}]),
  ]) {
    const { hooks, synced } = load(t);
    hooks.agent_end({ success: true, messages: [user("old"), reply("older"), user(text), reply("wait", "toolUse"), reply("ok")] }, run);
    assert.deepEqual(await synced(), words ? [`user: ${words}`, "assistant: ok"] : [], JSON.stringify(text));
  }
});

test("the words of a failed turn go with the next", async (t) => {
  const { hooks, synced } = load(t);
  hooks.agent_end({ success: false, messages: [user("one")] }, {});
  hooks.agent_end({ success: true, messages: [user("one"), user("two"), reply("ok")] }, {});
  assert.deepEqual(await synced(), ["user: one", "user: two", "assistant: ok"]);
});

test("a compaction sends what is missing, without wakes or skipped runs", async (t) => {
  const { hooks, synced } = load(t);
  const job = [user("water the plants", { idempotencyKey: "job" }), reply("watered")];
  const sent = [user("sent"), reply("yes")];
  hooks.agent_end({ success: true, messages: job }, { trigger: "cron" });
  hooks.agent_end({ success: true, messages: sent }, {});
  await synced();
  const messages = [reply("stray"), user("early"), reply("a", "toolUse"), { role: "toolResult", content: "x" }, reply("b"),
    user("[OpenClaw session event]"), reply("woke"), reply("again"), ...job, ...sent];
  await hooks.before_compaction({ messages }, { trigger: "heartbeat" });
  assert.deepEqual(await synced(), ["user: sent", "assistant: yes", "user: early", "assistant: a", "assistant: b"]);
});

test("long text arrives whole, in pieces that the server takes", async (t) => {
  const { hooks, calls, synced } = load(t);
  const long = `x${"😀".repeat(50_000)}`;
  hooks.agent_end({ success: true, messages: [user(long)] }, {});
  await synced();
  const pieces = calls.flatMap((call) => call.body.messages.map((message) => message.content));
  assert.equal(pieces.join(""), long);
  assert.ok(pieces.every((piece) => piece.length <= 4000 && piece.isWellFormed()));
});

test("hooks do not wait for the server, and a refused post holds up no other", async (t) => {
  const stalled = load(t, never);
  assert.equal(stalled.hooks.agent_end({ success: true, messages: [user("one")] }, {}), undefined);
  await stalled.hooks.before_compaction({ messages: [user("two")] }, {});

  const { hooks, synced, warnings } = load(t, () => [400, { message: "no" }]);
  for (const text of ["one", "two"]) hooks.agent_end({ success: true, messages: [user(text)] }, {});
  assert.deepEqual(await synced(), ["user: one", "user: two"]);
  assert.match(warnings[0], /400: no/);
});
