import { ServerError } from "./server.js";
import { tool } from "./tool.js";

/**
 * @import { Server } from "./server.js"
 * @typedef {{ key: string, title?: string, description?: string }} Domain
 * @typedef {{ access?: string, sensitivity?: string, destructive?: boolean, external?: boolean }} Privacy
 * @typedef {{ name: string, tool: string, domain: string, title?: string, description?: string, parameters?: object, privacy?: Privacy }} Intent
 * @typedef {{ domains: Domain[], intents: Intent[] }} Listing
 */

const CACHE_MS = 5 * 60_000;

/** The intents that the server offers to this key. */
export class Catalog {
  /** @type {{ listing: Listing, until: number } | undefined} */
  #cached;

  /** @param {Server} server */
  constructor(server) {
    this.server = server;
  }

  get #fresh() {
    return this.#cached && Date.now() < this.#cached.until ? this.#cached.listing : undefined;
  }

  async list() {
    return this.#fresh ?? this.#fetch();
  }

  /** A name that the cache lacks may be new, so the server is asked again. @param {string} name */
  async find(name) {
    const named = (/** @type {Intent} */ intent) => intent.tool === name || intent.name === name;
    return this.#fresh?.intents.find(named) ?? (await this.#fetch()).intents.find(named);
  }

  async #fetch() {
    const listing = await this.#get("/api/agent/intents").catch(() => this.#get("/api/intents"));
    this.#cached = { listing, until: Date.now() + CACHE_MS };
    return listing;
  }

  /** @param {string} path @returns {Promise<Listing>} */
  async #get(path) {
    const answer = await this.server.call(path);
    if (!Array.isArray(answer?.intents)) throw new Error("CI-Server's answer holds no list of intents");
    return { domains: answer.domains ?? [], intents: answer.intents };
  }
}

/** @param {Catalog} catalog */
export const listTool = (catalog) =>
  tool({
    name: "ci_list_intents",
    description: "List what the owner's Companion server can do, with each intent's parameters and privacy labels.",
    failed: { available: false, domains: [], catalog: "" },
    async run() {
      const { domains, intents } = await catalog.list();
      const sections = [...Map.groupBy(intents, (intent) => intent.domain)].map(([key, members]) => {
        const { title = key, description = "" } = domains.find((domain) => domain.key === key) ?? {};
        return [`## ${title}`, description, ...members.map(describe)].filter(Boolean).join("\n");
      });
      return { available: true, domains, catalog: sections.join("\n\n") };
    },
  });

/** @param {Intent} intent */
function describe({ tool: name, title, description, parameters, privacy }) {
  const labels = [privacy?.access, privacy?.sensitivity, privacy?.destructive && "destructive", privacy?.external && "external"];
  return `- ${name} [${labels.filter(Boolean).join(", ")}]: ${description ?? title ?? ""}\n  parameters: ${JSON.stringify(parameters ?? {})}`;
}

/** @param {Catalog} catalog */
export const runTool = (catalog) =>
  tool({
    name: "ci_run_intent",
    description: "Run an intent from ci_list_intents. A destructive or external one is not run at once: the owner gets a card to approve.",
    properties: {
      intent: { type: "string", description: "Its name, such as memory_forget" },
      params: { type: "object", additionalProperties: true, description: "Its parameters" },
    },
    required: ["intent"],
    failed: { success: false },
    async run({ intent: name, params = {} }) {
      const intent = await catalog.find(name);
      if (!intent) throw new Error(`${JSON.stringify(name)} is not in the catalog. Call ci_list_intents for the names.`);
      const result = await execute(catalog.server, intent, params);
      if (result?.error?.code !== "TOOL_QUEUED") return result ?? { success: false, error: "CI-Server's answer is empty" };
      const { pendingActionId, expiresAt } = result.error.details ?? {};
      const message = "This has not run. The owner has an approval card for it: tell them so, and do not ask again.";
      return { status: "awaiting_owner_approval", intent: intent.tool, pendingActionId, expiresAt, retry: false, message };
    },
  });

/** @param {Server} server @param {Intent} intent @param {object} parameters */
async function execute(server, intent, parameters) {
  const path = `/intents/${encodeURIComponent(intent.name)}/execute`;
  return server.call(`/api/agent${path}`, parameters).catch((error) => {
    // After any other failure the intent may have run.
    if (error instanceof ServerError && error.status === 404) return server.call(`/api${path}`, parameters);
    throw error;
  });
}
