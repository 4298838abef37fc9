// The server files a user message as the owner's own words, so all that OpenClaw, the Hub and
// Calciforge say in the user's place must be taken out.

/**
 * @typedef {{ role?: string, content?: unknown, stopReason?: string, idempotencyKey?: string, provenance?: { kind?: string } }} Message
 * @typedef {{ role: "user" | "assistant", content: string }} Said
 * @typedef {{ words: string, replies: string[], isOwners: boolean, isAnswered: boolean }} Exchange
 */

const STAMP = /^\[[^\]\n]{1,80}\] */;
const WAKE = /^(CI-Hub \[\w+\] |CI-Hub alert \(\w+\):|Memory dispatch job [0-9a-f-]{36}\. Fetch the packet from Memory\.$)/;
const OWN_PROMPT =
  /^(Follow the heartbeat monitor scratch|Run the following periodic tasks|Read HEARTBEAT\.md if it exists|Pre-compaction memory flush|Continue the OpenClaw runtime event|\[cron:)/;
const OWN_LINE = /^\[OpenClaw (heartbeat poll|session event|room event|cron wake|exec completion)\]$/m;
const RETOLD = /^\[(Recent context|Recap of this session so far):\n/;

/** OpenClaw joins an unanswered message to the next, as a part of its own. @param {Message} message @returns {string[]} */
function textsOf({ content }) {
  const texts = Array.isArray(content) ? content.map((part) => part?.type === "text" && part.text) : [content];
  return texts.flatMap((text) => (typeof text === "string" && text.trim() ? [text.trim()] : []));
}

/** @param {string} text */
function withoutSystemLines(text) {
  const lines = text.split("\n");
  const first = lines.findIndex((line) => line.trim() !== "" && !/^System:( |\r?$)/.test(line));
  return first < 0 ? "" : lines.slice(first).join("\n").trim();
}

/**
 * Drops the bracketed blocks in which Calciforge retells earlier exchanges. A reply in one may
 * have a lone "]" line of its own, so the block ends at the first that closes every bracket.
 * @param {string} text @returns {string}
 */
function withoutRetelling(text) {
  if (!RETOLD.test(text)) return text;
  let [depth, end] = [0, 0];
  for (const { 0: mark, index } of text.matchAll(/\n\]\n(?=\n)|[[\]]/g)) {
    depth += mark === "[" ? 1 : -1;
    if (mark.length === 1) continue;
    end = index + mark.length;
    if (depth <= 0) break;
  }
  return end === 0 ? text : withoutRetelling(text.slice(end).trim());
}

/** @param {string} text */
const isWake = (text) => OWN_LINE.test(text) || [text, text.replace(STAMP, "")].some((rest) => WAKE.test(rest) || OWN_PROMPT.test(rest));

/** Whether a person, and not another session or OpenClaw itself, is the source. @param {{ kind?: string }} [provenance] */
export const isFromPerson = (provenance) => (provenance?.kind ?? "external_user") === "external_user";

/**
 * Groups each user message with its replies.
 * @param {Message[]} messages
 * @param {Set<string | undefined>} notOwners the keys of messages known to be OpenClaw's
 * @param {boolean} lastWasTyped whether a person is known to have sent the last one
 */
function exchangesOf(messages, notOwners, lastWasTyped) {
  const typed = lastWasTyped ? messages.findLast((message) => message?.role === "user") : undefined;
  /** @type {Exchange[]} */
  const exchanges = [];
  for (const message of messages) {
    const current = exchanges.at(-1);
    const texts = textsOf(message ?? {});
    if (message?.role === "user") {
      const isTyped = (/** @type {number} */ index) => message === typed && index === texts.length - 1;
      const kept = texts.map((text) => withoutRetelling(withoutSystemLines(text))).filter((rest, i) => isTyped(i) || (rest && !isWake(rest)));
      const isWakeAlone = kept.length === 0 && texts.length > 0; // a picture alone has no text
      const isOwners = !isWakeAlone && isFromPerson(message.provenance) && !notOwners.has(message.idempotencyKey);
      exchanges.push({ words: kept.join("\n").trim(), replies: [], isOwners, isAnswered: false });
    } else if (message?.role === "assistant" && current && texts.length > 0) {
      current.replies.push(texts.join("\n"));
      current.isAnswered = message.stopReason !== "toolUse";
    }
  }
  return exchanges;
}

/** @param {string} words @param {string[]} replies @returns {Said[]} */
function said(words, replies) {
  /** @type {Said[]} */
  const answers = replies.map((content) => ({ role: "assistant", content }));
  return words ? [{ role: "user", content: words }, ...answers] : answers;
}

/** All that the owner said and was told. @param {Message[]} messages @param {Set<string | undefined>} notOwners */
export const wholeConversation = (messages, notOwners) =>
  exchangesOf(messages, notOwners, false).flatMap(({ isOwners, words, replies }) => (isOwners ? said(words, replies) : []));

/**
 * The last message and its final reply, after any messages that it overtook.
 * @param {Message[]} messages @param {Set<string | undefined>} notOwners @param {boolean} wasTyped
 */
export function lastExchange(messages, notOwners, wasTyped) {
  const exchanges = exchangesOf(messages, notOwners, wasTyped);
  const first = exchanges.slice(0, -1).findLastIndex((exchange) => exchange.isAnswered) + 1;
  return exchanges.slice(first).flatMap(({ isOwners, words, replies }) => (isOwners ? said(words, replies.slice(-1)) : []));
}
