import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { resolveActiveEmbeddedRunSessionId } from "openclaw/plugin-sdk/agent-harness-runtime";
import { listAgentIds } from "openclaw/plugin-sdk/agent-scope-runtime";
import { getAgentScopedMediaLocalRoots } from "openclaw/plugin-sdk/media-local-roots";
import { loadWebMediaRaw } from "openclaw/plugin-sdk/web-media";

/**
 * @import { OpenClawConfig, OpenClawPluginApi } from "openclaw/plugin-sdk/plugin-entry"
 * @import { ReplyPayload } from "openclaw/plugin-sdk/reply-payload"
 * @typedef {{ name?: string, mimeType?: string, dataBase64: string }} Attachment
 * @typedef {{ message: string, attachments: Attachment[] } | { error: string }} Outcome
 *
 * @typedef {object} Turn
 * @property {string} id
 * @property {{ sessionKey: string, requestId?: string }} address how the reply names this turn
 * @property {string} agentId
 * @property {string} sessionKey as OpenClaw spells it
 * @property {string} sender
 * @property {string} message
 * @property {boolean} isCommand whether OpenClaw may read the message as a slash command
 * @property {boolean} isGroup whether others read the answer
 * @property {Attachment[]} attachments
 * @property {number} timeoutMs how long Calciforge waits, or 0
 */

export const PLUGIN_ID = "calciforge-channel";

// What Calciforge takes in one reply. It cuts the text shorter still, and says so.
const MAX_FILES = 8;
const MAX_FILE_BYTES = 25 << 20;
const MAX_TEXT_LENGTH = (1 << 20) + 1024;

// In a group, OpenClaw keeps MEMORY.md from the model. It also tells the model to lurk, and to
// send files with a tool that cannot reach Calciforge.
const GROUP_CHAT = {
  ChatType: "group",
  WasMentioned: true,
  GroupSystemPrompt: "Every message here is addressed to you, so answer it. To send a file, put MEDIA:<path> on a line of its own in your reply.",
};

const IDLE_POLL_MS = 250;
const RESUME_WAIT_MS = 60_000;

/** @param {unknown} value */
const text = (value) => (typeof value === "string" ? value : "");

/** @param {unknown} body @returns {Turn | string} the turn, or what is wrong with the body */
export function parseTurn(body) {
  const sent = /** @type {Record<string, unknown>} */ (body ?? {});
  const attachments = sent.attachments ?? [];
  if (!Array.isArray(attachments) || !attachments.every((file) => typeof file?.dataBase64 === "string")) {
    return "attachments must be a list of {name, mimeType, dataBase64}";
  }
  const [sessionKey, message] = [text(sent.sessionKey), text(sent.message)];
  if (!sessionKey || (!message.trim() && attachments.length === 0)) return "message and sessionKey are required";
  const requestId = text(sent.requestId) || undefined;
  const agentId = (text(sent.agentId) || sessionKey.split(":")[1] || "main").toLowerCase();
  return {
    id: requestId ?? randomUUID(),
    address: { sessionKey, requestId },
    agentId,
    sessionKey: `agent:${agentId}:${sessionKey.toLowerCase()}`,
    sender: text(sent.sender) || "calciforge",
    message,
    isCommand: sent.isCommand === true,
    isGroup: sent.isGroup === true,
    attachments,
    timeoutMs: Number(sent.timeoutMs) || 0,
  };
}

/**
 * @param {OpenClawPluginApi} api @param {Turn} turn @param {AbortSignal} stopped @param {number} limitMs
 * @returns {Promise<Outcome>}
 */
export async function runTurn(api, turn, stopped, limitMs) {
  stopped.throwIfAborted();
  const { channel, config } = api.runtime;
  const cfg = /** @type {OpenClawConfig} */ (config.current());
  const agents = listAgentIds(cfg);
  if (!agents.includes(turn.agentId)) {
    return { error: `it has no agent "${turn.agentId}". Set openclaw_agent_id to one of: ${agents.join(", ")}` };
  }
  const media = await Promise.all(
    turn.attachments.splice(0).map(async ({ name, mimeType, dataBase64 }) => {
      const data = Buffer.from(dataBase64, "base64");
      const { path, contentType } = await channel.media.saveMediaBuffer(data, mimeType, "inbound", MAX_FILE_BYTES, name);
      return { path, contentType };
    }),
  );

  const timeout = AbortSignal.timeout(limitMs);
  const abortSignal = AbortSignal.any([stopped, timeout]);
  await untilIdle(api, turn, abortSignal);

  /** @type {ReplyPayload[]} */
  const payloads = [];
  const dispatch = channel.inbound.dispatch({
    cfg,
    channel: PLUGIN_ID,
    accountId: "default",
    route: { agentId: turn.agentId, sessionKey: turn.sessionKey },
    ctxPayload: channel.reply.finalizeInboundContext({
      Body: turn.message,
      SessionKey: turn.sessionKey,
      MessageSid: turn.id,
      From: turn.sender,
      SenderId: turn.sender,
      To: PLUGIN_ID,
      Provider: PLUGIN_ID,
      Surface: PLUGIN_ID,
      ...(turn.isGroup ? GROUP_CHAT : { ChatType: "direct" }),
      // Otherwise "/exec security=full", anywhere in a message, would lift the agent's limits.
      CommandAuthorized: turn.isCommand,
      CommandInterpretationSuppressed: !turn.isCommand,
      media,
    }),
    replyOptions: { abortSignal, sourceReplyDeliveryMode: "automatic" },
    delivery: {
      async deliver(payload, { kind }) {
        if (!payload.isReasoning && (kind !== "tool" || mediaOf(payload).length > 0)) payloads.push(payload);
      },
    },
  });
  await dispatch.catch((error) => {
    if (!timeout.aborted) throw error;
  });
  stopped.throwIfAborted();
  if (timeout.aborted) return { error: `the run was ended after ${Math.round(limitMs / 1000)} s` };
  return outcomeOf(payloads, getAgentScopedMediaLocalRoots(cfg, turn.agentId));
}

/**
 * Waits out a run that OpenClaw began by itself, which would absorb the message. After its
 * own restart, a session that it is about to resume is marked as running.
 * @param {OpenClawPluginApi} api @param {Turn} turn @param {AbortSignal} signal
 */
async function untilIdle(api, { agentId, sessionKey }, signal) {
  const giveUp = Date.now() + RESUME_WAIT_MS;
  const resuming = () => Date.now() < giveUp && api.runtime.agent.session.getSessionEntry({ agentId, sessionKey })?.status === "running";
  while (resolveActiveEmbeddedRunSessionId(sessionKey) || resuming()) await sleep(IDLE_POLL_MS, undefined, { signal });
}

/** @param {ReplyPayload} payload */
const mediaOf = ({ mediaUrls, mediaUrl }) => (mediaUrls?.length ? mediaUrls : mediaUrl ? [mediaUrl] : []);

/** @param {ReplyPayload[]} payloads @param {readonly string[]} localRoots @returns {Promise<Outcome>} */
async function outcomeOf(payloads, localRoots) {
  const parts = payloads.map((payload) => payload.text?.trim() ?? "").filter(Boolean);
  const sources = new Set(payloads.flatMap(mediaOf));
  const answered = sources.size > 0 || payloads.some((payload) => !payload.isError && payload.text?.trim());
  if (!answered) return { error: parts.join("\n") || "the run ended with nothing to show" };

  /** @type {Attachment[]} */
  const attachments = [];
  for (const source of sources) {
    // OpenClaw stages a file as NAME---UUID.EXT.
    const name = basename(source).replace(/---[0-9a-f-]{36}/, "");
    if (/^https?:\/\//i.test(source)) {
      parts.push(source);
    } else if (attachments.length === MAX_FILES) {
      parts.push(`${name} was not sent: a reply carries ${MAX_FILES} files at most.`);
    } else {
      const file = await loadWebMediaRaw(source, { localRoots, maxBytes: MAX_FILE_BYTES }).catch(() => undefined);
      if (file?.buffer.length) attachments.push({ name, mimeType: file.contentType, dataBase64: file.buffer.toString("base64") });
      else parts.push(`${name} was not sent: it is empty, larger than 25 MiB, or not the agent's to read.`);
    }
  }
  return { message: parts.join("\n\n").slice(0, MAX_TEXT_LENGTH), attachments };
}
