import { othersRead, othersSpeak } from "./audience.js";
import { guard } from "./guard.js";
import { Catalog, listTool, runTool } from "./intents.js";
import { getTool, guidance, Profile, searchTool, storeTool } from "./memory.js";
import { messageOf, Server } from "./server.js";
import { TurnSync } from "./sync.js";

/**
 * @import { AnyAgentTool, OpenClawPluginApi } from "openclaw/plugin-sdk/plugin-entry"
 * @typedef {{ url?: string, token?: string, maxResults?: number, timeoutMs?: number }} Settings
 */

const ID = "companionintelligence";

/** @param {string} flag */
const isOn = (flag) => !/^(0|false|no|off)$/i.test(process.env[flag]?.trim() ?? "");

/** @param {OpenClawPluginApi} api @param {Settings} settings */
function connect(api, { url, token, timeoutMs = 10_000 }) {
  const server = new Server(url || process.env.CI_SERVER_URL || "", token || process.env.CI_SERVER_TOKEN || "", timeoutMs);
  const warn = (/** @type {unknown} */ error) => api.logger.warn(`${ID}: ${messageOf(error)}`);
  return { server, warn, catalog: new Catalog(server), profile: new Profile(server, warn), sync: new TurnSync(server, warn) };
}

/**
 * OpenClaw registers a plugin many times in one process, and the copies must share their caches
 * and their queue.
 * @type {Map<string, ReturnType<typeof connect>>}
 */
const connections = (/** @type {any} */ (globalThis)[Symbol.for(ID)] ??= new Map());

export default {
  id: ID,
  name: "Companion memory",
  description: "Makes a Companion Intelligence server OpenClaw's memory",
  kind: "memory",

  /** @param {OpenClawPluginApi} api */
  register(api) {
    if (!isOn("CI_SERVER_ENABLED")) return;
    const settings = /** @type {Settings} */ (api.pluginConfig ?? {});
    const key = JSON.stringify(settings);
    const connection = connections.get(key) ?? connect(api, settings);
    connections.set(key, connection);
    const { server, warn, catalog, profile, sync } = connection;

    /** @param {AnyAgentTool} tool */
    const registerPrivate = (tool) => api.registerTool(({ sessionKey }) => (othersRead(sessionKey) ? null : tool), { name: tool.name });
    if (isOn("CI_MEMORY_RECALL_ENABLED")) registerPrivate(searchTool(server, settings.maxResults ?? 5));
    if (isOn("CI_MEMORY_CONTEXT_ENABLED")) registerPrivate(getTool(server));
    if (isOn("CI_MEMORY_WRITE_ENABLED")) {
      api.registerTool(({ sessionKey, sessionId }) => (othersSpeak(sessionKey) ? null : storeTool(server, sessionId)), { name: "memory_store" });
    }
    if (isOn("CI_INTENTS_ENABLED")) {
      registerPrivate(listTool(catalog));
      if (isOn("CI_INTENT_TOOLS_ENABLED")) registerPrivate(runTool(catalog));
    }

    // With no server, the tools say what is missing, and local files are all the memory there is.
    if (!server.isConfigured) return;
    api.registerMemoryCapability({ promptBuilder: guidance });
    api.registerService({ id: ID, start: () => void server.call("/api/health").catch(warn) });
    api.on("before_tool_call", guard);
    if (isOn("CI_MEMORY_CONTEXT_ENABLED")) {
      api.registerHook("agent:bootstrap", ({ sessionKey, context }) => (othersRead(sessionKey) ? undefined : profile.addTo(context)), { name: `${ID}-profile` });
    }
    if (isOn("CI_MEMORY_TURN_ENABLED")) {
      api.on("agent_end", (event, run) => sync.afterTurn(event, run));
      api.on("before_compaction", (event, run) => sync.beforeCompaction(event, run).catch(warn));
    }
  },
};
