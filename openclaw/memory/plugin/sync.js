import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { othersSpeak } from "./audience.js";
import { isFromPerson, lastExchange, wholeConversation } from "./conversation.js";
import { ServerError } from "./server.js";

/**
 * @import { Message, Said } from "./conversation.js"
 * @import { Server } from "./server.js"
 * @typedef {{ trigger?: string, agentId?: string, sessionKey?: string, sessionId?: string, inputProvenance?: { kind?: string } }} Run
 */

const MAX_TEXT_LENGTH = 4000;
const MESSAGES_PER_POST = 20;
const MAX_WAITING_POSTS = 1000;
const MAX_REMEMBERED = 50_000;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 60_000;

/** @param {Run} run */
const isOwners = ({ trigger = "", sessionKey = "", inputProvenance }) =>
  !["heartbeat", "cron", "memory"].includes(trigger) &&
  isFromPerson(inputProvenance) &&
  !/^agent:[^:]+:(subagent|cron|hook):/.test(sessionKey) &&
  !othersSpeak(sessionKey);

/** Cuts a long message into pieces that the server takes. @param {Said} said */
function pieces({ role, content }) {
  const parts = [];
  for (let start = 0, end = 0; start < content.length; start = end) {
    end = start + MAX_TEXT_LENGTH;
    if ((content.codePointAt(end - 1) ?? 0) > 0xffff) end--; // not through a surrogate pair
    parts.push({ role, content: content.slice(start, end) });
  }
  return parts.filter((part) => part.content.trim());
}

/** @param {string | undefined} sessionId @param {Said} said */
const fingerprint = (sessionId, said) => hash("sha256", JSON.stringify([sessionId, said]), "base64");

/** @param {Set<string | undefined>} set @param {string} item */
function remember(set, item) {
  if (set.add(item).size > MAX_REMEMBERED) set.delete(set.values().next().value);
}

/** @param {Run} run @returns {Promise<Message[]>} */
async function readTranscript({ agentId, sessionKey, sessionId }) {
  // @ts-expect-error OpenClaw documents this module, but ships no types for it.
  const { readVisibleSessionTranscriptMessageEntries: read } = await import("openclaw/plugin-sdk/session-transcript-runtime");
  /** @type {{ message: Message }[]} */
  const entries = await read({ agentId, sessionKey, sessionId });
  return entries.map((entry) => entry.message);
}

/** Sends conversations to the server, in order and in the background. */
export class TurnSync {
  #server;
  #warn;
  /** @type {{ sessionId?: string, messages: Said[] }[]} */
  #waiting = [];
  /** Fingerprints of what the server has, which a compaction need not repeat. @type {Set<string | undefined>} */
  #delivered = new Set();
  /** The prompts of skipped runs, which a transcript does not mark as such. @type {Set<string | undefined>} */
  #notOwners = new Set();

  /** @param {Server} server @param {(error: unknown) => void} warn */
  constructor(server, warn) {
    this.#server = server;
    this.#warn = warn;
  }

  /** @param {{ messages: unknown[], success: boolean }} event @param {Run} run */
  afterTurn(event, run) {
    const messages = /** @type {Message[]} */ (event.messages ?? []);
    if (!isOwners(run)) {
      const key = messages.findLast((message) => message?.role === "user")?.idempotencyKey;
      if (key) remember(this.#notOwners, key);
    } else if (event.success) {
      this.#send(run.sessionId, lastExchange(messages, this.#notOwners, run.trigger === "user").flatMap(pieces));
    }
  }

  /** @param {{ messages?: unknown[] }} event @param {Run} run */
  async beforeCompaction(event, run) {
    // Whatever set the compaction off, the history is the session's.
    if (!isOwners({ sessionKey: run.sessionKey })) return;
    const messages = /** @type {Message[] | undefined} */ (event.messages) ?? (await readTranscript(run));
    const all = wholeConversation(messages, this.#notOwners).flatMap(pieces);
    this.#send(run.sessionId, all.filter((said) => !this.#delivered.has(fingerprint(run.sessionId, said))));
  }

  /** @param {string | undefined} sessionId @param {Said[]} messages */
  #send(sessionId, messages) {
    const wasIdle = this.#waiting.length === 0;
    for (let start = 0; start < messages.length; start += MESSAGES_PER_POST) {
      if (this.#waiting.length === MAX_WAITING_POSTS) {
        this.#warn("too many turns wait for CI-Server: the newest are left for their session's next compaction");
        break;
      }
      this.#waiting.push({ sessionId, messages: messages.slice(start, start + MESSAGES_PER_POST) });
    }
    if (wasIdle) void this.#drain();
  }

  async #drain() {
    let retryMs = FIRST_RETRY_MS;
    while (this.#waiting.length > 0) {
      const { sessionId, messages } = this.#waiting[0];
      try {
        await this.#server.call("/api/memory/turn", { messages, platform: "openclaw", sessionId });
        for (const said of messages) remember(this.#delivered, fingerprint(sessionId, said));
      } catch (error) {
        if (retryMs === FIRST_RETRY_MS) this.#warn(error);
        // A post on which the server itself keeps failing must not hold up the rest for good.
        if (error instanceof ServerError && error.isTransient && !(error.status === 500 && retryMs === LAST_RETRY_MS)) {
          await sleep(retryMs, undefined, { ref: false });
          retryMs = Math.min(2 * retryMs, LAST_RETRY_MS);
          continue;
        }
      }
      this.#waiting.shift();
      retryMs = FIRST_RETRY_MS;
    }
  }
}
