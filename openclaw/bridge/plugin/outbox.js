import { createHash } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {{ settings: { replyWebhook: string, replyAuthToken: string }, warn(message: string): void }} Owner */

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5_000;
const GIVE_UP_MS = 7 * 24 * 3_600_000;
const IDLE_TIMEOUT_MS = 60_000;

/** Keeps each reply in a file until Calciforge has it, so that either side may restart. */
export class Outbox {
  #dir;
  #owner;

  /** Starts sending what an earlier process left in dir. @param {string} dir @param {Owner} owner */
  constructor(dir, owner) {
    this.#dir = dir;
    this.#owner = owner;
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    for (const name of fs.readdirSync(dir)) {
      const path = join(dir, name);
      if (name.endsWith(".json")) this.#deliver(path).catch((error) => owner.warn(`could not send ${name}: ${error}`));
      else fs.rmSync(path);
    }
  }

  /** @param {string} id */
  has(id) {
    return fs.existsSync(this.#path(id));
  }

  /** @param {string} id @param {object} reply */
  store(id, reply) {
    writeWhole(this.#path(id), reply);
  }

  /** @param {string} id */
  remove(id) {
    fs.rmSync(this.#path(id), { force: true });
  }

  /** @param {string} id */
  send(id) {
    return this.#deliver(this.#path(id));
  }

  /** @param {string} id */
  #path(id) {
    return join(this.#dir, `${createHash("sha256").update(id).digest("hex")}.json`);
  }

  /** @param {string} path */
  async #deliver(path) {
    const deadline = Date.now() + GIVE_UP_MS;
    let lastProblem;
    for (let delay = FIRST_RETRY_MS; Date.now() < deadline; delay = Math.min(2 * delay, LONGEST_RETRY_MS)) {
      const status = await this.#post(path).catch((error) => String(error));
      // 400 is how Calciforge acknowledges a turn that has failed.
      if (status === 200 || status === 202 || status === 400) break;
      if (status === 413) {
        const { sessionKey, requestId } = JSON.parse(fs.readFileSync(path, "utf8"));
        writeWhole(path, { sessionKey, requestId, error: "its reply was too large for the way back" });
      }
      if (status !== lastProblem) this.#owner.warn(`replyWebhook gave ${status}; the reply is kept and will be sent again`);
      lastProblem = status;
      await sleep(delay, undefined, { ref: false });
    }
    fs.rmSync(path, { force: true });
  }

  /** Unlike fetch, this follows no redirect and uses no proxy. @param {string} path @returns {Promise<number | undefined>} */
  #post(path) {
    const { replyWebhook, replyAuthToken } = this.#owner.settings;
    return new Promise((resolve, reject) => {
      const headers = {
        Authorization: `Bearer ${replyAuthToken}`,
        "Content-Type": "application/json",
        "Content-Length": fs.statSync(path).size,
      };
      const client = replyWebhook.startsWith("https:") ? https : http;
      const request = client.request(replyWebhook, { method: "POST", headers, agent: false, timeout: IDLE_TIMEOUT_MS });
      request.on("response", (response) => resolve(response.on("error", reject).resume().statusCode));
      request.on("timeout", () => request.destroy(new Error("no response")));
      request.on("error", reject);
      pipeline(fs.createReadStream(path), request, (error) => error && reject(error));
    });
  }
}

/** @param {string} path @param {object} reply */
function writeWhole(path, reply) {
  fs.writeFileSync(`${path}.new`, JSON.stringify(reply), { mode: 0o600, flush: true });
  fs.renameSync(`${path}.new`, path);
}
