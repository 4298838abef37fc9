const MAX_ANSWER_BYTES = 8 << 20;

/** A failed call. Its status is 0 if no answer came. */
export class ServerError extends Error {
  /** @param {string} message @param {number} status @param {any} [body] */
  constructor(message, status, body) {
    super(message);
    this.status = status;
    this.body = body;
  }

  get isTransient() {
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** The client of CI-Server. */
export class Server {
  #url;
  #token;
  #timeoutMs;

  /** @param {string} url @param {string} token @param {number} timeoutMs */
  constructor(url, token, timeoutMs) {
    this.#url = url.trim().replace(/(\/api\/mcp)?\/*$/, "");
    this.#token = token.trim();
    this.#timeoutMs = timeoutMs;
  }

  get isConfigured() {
    return this.#url !== "" && this.#token !== "";
  }

  /**
   * Posts body, or gets path if there is none.
   * @param {string} path @param {object} [body] @returns {Promise<any>} the answer, or null if it is empty
   */
  async call(path, body) {
    if (!this.isConfigured) throw new ServerError("CI-Server is not set up: it needs CI_SERVER_URL and CI_SERVER_TOKEN", 0);
    const { status, text } = await this.#exchange(path, body).catch((error) => {
      const why = error.name === "TimeoutError" ? `no answer within ${this.#timeoutMs} ms` : messageOf(error.cause ?? error);
      throw new ServerError(`CI-Server is unavailable: ${why.replaceAll(this.#token, "[key]")}`, 0);
    });
    const answer = text.trim() ? parse(text) : null;
    if (status >= 300) {
      const said = new Set([answer?.error?.message ?? answer?.error, answer?.message].flat().filter((part) => typeof part === "string"));
      throw new ServerError([`CI-Server answered ${status}`, ...said].join(": "), status, answer);
    }
    if (answer === undefined) throw new ServerError("CI-Server's answer is not JSON: check its address", status);
    return answer;
  }

  /** @param {string} path @param {object} [body] */
  async #exchange(path, body) {
    const headers = { "x-api-key": this.#token, accept: "application/json" };
    const response = await fetch(this.#url + path, {
      headers,
      redirect: "manual", // the key would follow to any host
      signal: AbortSignal.timeout(this.#timeoutMs),
      ...(body && { method: "POST", headers: { ...headers, "content-type": "application/json" }, body: JSON.stringify(body) }),
    });
    const chunks = [];
    let size = 0;
    for await (const chunk of response.body ?? []) {
      size += chunk.length;
      if (size > MAX_ANSWER_BYTES) throw new Error("its answer is larger than 8 MiB");
      chunks.push(chunk);
    }
    return { status: response.status, text: Buffer.concat(chunks).toString() };
  }
}

/** @param {string} text @returns {any} undefined unless text is JSON */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
