import { messageOf } from "./server.js";

/** @import { AnyAgentTool } from "openclaw/plugin-sdk/plugin-entry" */

/**
 * Makes a tool that never throws. OpenClaw checks its arguments against the schema.
 * @param {object} definition
 * @param {string} definition.name
 * @param {string} definition.description
 * @param {Record<string, object>} [definition.properties]
 * @param {string[]} [definition.required]
 * @param {(parameters: any) => Promise<object>} definition.run
 * @param {object} definition.failed the fields of a result that has an error
 * @returns {AnyAgentTool}
 */
export function tool({ name, description, properties = {}, required = [], run, failed }) {
  return {
    name,
    label: name,
    description,
    parameters: { type: "object", additionalProperties: false, properties, required },
    async execute(_callId, parameters) {
      const details = await run(parameters ?? {}).catch((error) => ({ ...failed, error: messageOf(error) }));
      return { content: [{ type: "text", text: JSON.stringify(details) }], details };
    },
  };
}

/** @param {string} description @param {number} maxLength */
export const textUpTo = (maxLength, description) => ({ type: "string", minLength: 1, maxLength, description });
