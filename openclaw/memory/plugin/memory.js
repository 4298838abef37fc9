import { setTimeout as sleep } from "node:timers/promises";
import { textUpTo, tool } from "./tool.js";

/**
 * @import { Server } from "./server.js"
 * @typedef {{ text: string, voice?: string, ref?: { type: string, id: string, at?: string } }} Line
 */

const PROFILE_PATH = "ci-server://profile";
const FIRST_WAIT_MS = 5000;
const LATER_WAIT_MS = 100;

/** @param {Server} server @param {number} defaultCount */
export const searchTool = (server, defaultCount) =>
  tool({
    name: "memory_search",
    description: "Search the owner's long-term memory: past conversations, notes, people, places and preferences.",
    properties: { query: textUpTo(2000, "What to look for"), maxResults: { type: "integer", minimum: 1, maximum: 20 } },
    required: ["query"],
    failed: { results: [] },
    async run({ query, maxResults = defaultCount }) {
      const { lines, block, resultCount } = (await server.call("/api/memory/recall", { query, maxResults })) ?? {};
      /** @type {Line[]} */
      const found = lines?.length ? lines.slice(0, maxResults) : resultCount !== 0 && block?.trim() ? [{ text: block }] : [];
      return { results: found.map(toResult) };
    },
  });

/** @param {Line} line @param {number} index */
function toResult({ text, voice, ref }, index) {
  const path = `ci-server://recall#${index + 1}`;
  const citation = [ref && `${ref.type} ${ref.id}`, voice, ref?.at].filter(Boolean).join(", ") || path;
  // The server ranks its results, and does not score them.
  return { path, startLine: 1, endLine: text.split("\n").length, score: 1 - index / 20, snippet: text, source: "memory", citation };
}

/** @param {Server} server @returns {Promise<string>} */
const fetchProfile = async (server) => String((await server.call("/api/memory/context"))?.block ?? "").trim();

/** @param {Server} server */
export const getTool = (server) =>
  tool({
    name: "memory_get",
    description: `Read the owner's profile, whose path is ${PROFILE_PATH}.`,
    properties: { path: { type: "string" }, from: { type: "integer", minimum: 1 }, lines: { type: "integer", minimum: 1 } },
    required: ["path"],
    failed: { path: PROFILE_PATH, found: false },
    async run({ path, from = 1, lines = 120 }) {
      if (path !== PROFILE_PATH) return { path, found: false, error: `Only ${PROFILE_PATH} can be read. Search results are already whole.` };
      const profile = await fetchProfile(server);
      const all = profile ? profile.split("\n") : [];
      const page = all.slice(from - 1, from - 1 + lines);
      const truncated = from + lines <= all.length;
      return { text: page.join("\n"), path, from, lines: page.length, truncated, ...(truncated && { nextFrom: from + lines }) };
    },
  });

/** @param {Server} server @param {string} [sessionId] */
export const storeTool = (server, sessionId) =>
  tool({
    name: "memory_store",
    description: "Keep a fact, decision or preference in the owner's long-term memory.",
    properties: { content: textUpTo(10_000, "What to remember"), title: textUpTo(500, "A short heading"), source: textUpTo(50, "Where it came from") },
    required: ["content"],
    failed: { ok: false },
    async run({ content, title, source = "openclaw" }) {
      return { ok: true, response: await server.call("/api/memory/write", { content, title, source, sessionId: sessionId?.slice(0, 255) }) };
    },
  });

/** What the system prompt says of memory. @param {{ availableTools: Set<string> }} run */
export function guidance({ availableTools }) {
  const uses = Object.entries({
    memory_search: "Call memory_search before you answer about the owner's past, people or preferences.",
    memory_get: `Call memory_get with ${PROFILE_PATH} for their profile.`,
    memory_store: "Call memory_store to remember something.",
  }).flatMap(([name, use]) => (availableTools.has(name) ? [use] : []));
  return ["## Memory", "Long-term memory is on the owner's Companion server. USER.md, MEMORY.md and memory/*.md are closed to you.", ...uses, ""];
}

/** The profile for each turn's prompt. A slow server gets its last answer used. */
export class Profile {
  #server;
  #warn;
  #block = "";
  #waitMs = FIRST_WAIT_MS;
  /** @type {Promise<void> | undefined} */
  #asking;

  /** @param {Server} server @param {(error: unknown) => void} warn */
  constructor(server, warn) {
    this.#server = server;
    this.#warn = warn;
  }

  /** @param {{ bootstrapFiles?: { name: string, content?: string, missing: boolean }[] }} context */
  async addTo(context) {
    if (!this.#asking) {
      this.#asking = this.#refresh();
      const patience = sleep(this.#waitMs, undefined, { ref: false });
      this.#waitMs = LATER_WAIT_MS;
      await Promise.race([this.#asking, patience]);
    }
    if (!this.#block) return;
    // OpenClaw caches the records, so they are replaced and never edited.
    context.bootstrapFiles = context.bootstrapFiles?.map((file) =>
      file.name === "AGENTS.md" ? { ...file, missing: false, content: `${file.content ?? ""}\n\n## The owner's profile\n\n${this.#block}\n` } : file,
    );
  }

  async #refresh() {
    await fetchProfile(this.#server).then((block) => (this.#block = block), this.#warn);
    this.#asking = undefined;
  }
}
