import { createHash } from "node:crypto";
import { join } from "node:path";
import { definePluginEntry } from "openclaw/plugin-sdk/plugin-entry";
import { safeEqualSecret } from "openclaw/plugin-sdk/security-runtime";
import { readJsonBodyWithLimit, runDetachedWebhookWork } from "openclaw/plugin-sdk/webhook-request-guards";
import { Outbox } from "./outbox.js";
import { parseTurn, PLUGIN_ID, runTurn } from "./turn.js";

/**
 * @import { IncomingMessage } from "node:http"
 * @import { OpenClawPluginApi } from "openclaw/plugin-sdk/plugin-entry"
 * @import { Turn } from "./turn.js"
 * @typedef {{ authToken: string, replyWebhook: string, replyAuthToken: string, runTimeoutMs?: number }} Settings
 * @typedef {[status: number, body: object]} Answer
 */

const MAX_BODY_BYTES = 150 << 20; // 100 MiB of files, in base64
const BODY_TIMEOUT_MS = 600_000;
const MIN_RUN_TIMEOUT_MS = 300_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const REMEMBER_MS = 3_600_000;
const INTERRUPTED = "it restarted during this turn. It may finish the work by itself, so ask it for the result before you retry.";

class Bridge {
  /** Turns that are under way or have lately ended, by request id. @type {Map<string, { sessionKey?: string, stop: AbortController }>} */
  #turns = new Map();
  /** The end of the last turn in each session's queue. @type {Map<string, Promise<unknown>>} */
  #lanes = new Map();

  /** @param {OpenClawPluginApi} api */
  constructor(api) {
    this.api = api;
    this.outbox = new Outbox(join(api.runtime.state.resolveStateDir(), PLUGIN_ID), this);
  }

  get settings() {
    return /** @type {Settings} */ (this.api.pluginConfig);
  }

  /** @param {string} message */
  warn(message) {
    this.api.logger.warn(`${PLUGIN_ID}: ${message}`);
  }

  /** @param {IncomingMessage} request @returns {Promise<Answer>} */
  async answer(request) {
    const { authToken, replyWebhook, replyAuthToken } = this.settings;
    if (!safeEqualSecret(request.headers.authorization?.replace(/^Bearer +/i, ""), authToken)) {
      return [401, { error: "the token is missing or is not the plugin's authToken" }];
    }
    switch (request.method) {
      case "GET": {
        const replyAuthTokenSha256 = createHash("sha256").update(replyAuthToken).digest("hex").slice(0, 16);
        return [200, { ok: true, plugin: PLUGIN_ID, replyWebhook, replyAuthTokenSha256, idempotent: true }];
      }
      case "POST":
        return this.#accept(request);
      case "DELETE":
        return this.#stop(new URL(request.url ?? "", "http://localhost").searchParams.get("requestId"));
      default:
        return [405, { error: "use GET, POST or DELETE" }];
    }
  }

  /** @param {IncomingMessage} request @returns {Promise<Answer>} */
  async #accept(request) {
    const body = await readJsonBodyWithLimit(request, { maxBytes: MAX_BODY_BYTES, timeoutMs: BODY_TIMEOUT_MS });
    if (!body.ok) return [body.code === "PAYLOAD_TOO_LARGE" ? 413 : 400, { error: body.error }];
    const turn = parseTurn(body.value);
    if (typeof turn === "string") return [400, { error: turn }];
    if (this.#turns.has(turn.id) || this.outbox.has(turn.id)) return [200, { ok: true }];

    // Should OpenClaw die during the turn, this is what it finds and sends at its next start.
    this.outbox.store(turn.id, { ...turn.address, error: INTERRUPTED });
    const stop = new AbortController();
    this.#turns.set(turn.id, { sessionKey: turn.sessionKey, stop });
    this.#finish(turn, stop.signal).catch((error) => this.warn(`could not keep a reply: ${error}`));
    return [200, { ok: true }];
  }

  /** @param {Turn} turn @param {AbortSignal} stopped */
  async #finish(turn, stopped) {
    const limitMs = this.settings.runTimeoutMs ?? Math.max(MIN_RUN_TIMEOUT_MS, 2 * turn.timeoutMs);
    const outcome = await runDetachedWebhookWork(() =>
      this.#inLane(turn.sessionKey, () => runTurn(this.api, turn, stopped, Math.min(limitMs, MAX_TIMER_MS))),
    ).catch((error) => ({ error: String(error?.message || error) }));
    this.#forgetLater(turn.id);
    // Calciforge has told the person of their stop.
    if (stopped.aborted && "error" in outcome) return this.outbox.remove(turn.id);
    this.outbox.store(turn.id, { ...turn.address, ...outcome });
    return this.outbox.send(turn.id);
  }

  /**
   * Runs one turn of a session at a time, since OpenClaw merges turns that overlap.
   * @template T @param {string} sessionKey @param {() => Promise<T>} work
   */
  async #inLane(sessionKey, work) {
    const done = (this.#lanes.get(sessionKey) ?? Promise.resolve()).then(work, work);
    this.#lanes.set(sessionKey, done);
    try {
      return await done;
    } finally {
      if (this.#lanes.get(sessionKey) === done) this.#lanes.delete(sessionKey);
    }
  }

  /**
   * Halts a turn, and any of its session that Calciforge has stopped waiting for.
   * @param {string | null} id @returns {Answer}
   */
  #stop(id) {
    if (!id) return [400, { error: "requestId is required" }];
    const target = this.#turns.get(id);
    if (!target) {
      this.#turns.set(id, { stop: new AbortController() }); // the stop may have overtaken its turn
      this.#forgetLater(id);
    }
    for (const [otherId, { sessionKey, stop }] of this.#turns) {
      if (sessionKey === target?.sessionKey) stop.abort();
      if (otherId === id) break; // later turns were not stopped
    }
    return [200, { ok: true }];
  }

  /** @param {string} id */
  #forgetLater(id) {
    setTimeout(() => this.#turns.delete(id), REMEMBER_MS).unref();
  }
}

// OpenClaw loads a plugin anew when its config changes, while the old copy's turns still run.
const shared = /** @type {{ calciforgeBridge?: Bridge }} */ (globalThis);

export default definePluginEntry({
  id: PLUGIN_ID,
  name: "Calciforge",
  description: "Lets Calciforge hand chat messages to OpenClaw",
  register(api) {
    const current = () => {
      shared.calciforgeBridge ??= new Bridge(api);
      shared.calciforgeBridge.api = api;
      return shared.calciforgeBridge;
    };
    api.registerService({ id: PLUGIN_ID, start: () => void current() });
    api.registerHttpRoute({
      path: "/calciforge/inbound",
      auth: "plugin",
      match: "exact",
      async handler(request, response) {
        const [status, body] = await current().answer(request);
        response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
        return true;
      },
    });
  },
});
