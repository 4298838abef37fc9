// Runs a streamed tool-calling turn with the official client, in both of its protocols, and
// prints the answers. Arguments: the directory where openai is installed, and the prompt.
import { createRequire } from "node:module";
import { join } from "node:path";
import process from "node:process";

const [installed, prompt] = process.argv.slice(2);
const { OpenAI } = createRequire(join(installed, "package.json"))("openai");
const client = new OpenAI({ maxRetries: 0 });
const model = "fast";
const tool = { name: "weather", description: "Tells the weather.", parameters: { type: "object", properties: { city: { type: "string" } } } };

const runner = client.chat.completions.runTools({
  model,
  stream: true,
  messages: [{ role: "user", content: prompt }],
  tools: [{ type: "function", function: { ...tool, function: (/** @type {string} */ input) => `chat: sunny in ${JSON.parse(input).city}` } }],
});
process.stdout.write(`${await runner.finalContent()}\n`);

/** @param {object[]} input */
async function respond(input) {
  const output = [];
  for await (const event of await client.responses.create({ model, input, stream: true, tools: [{ type: "function", ...tool }] })) {
    if (event.type === "response.output_item.done") output.push(event.item);
  }
  return output.at(-1);
}

const question = { role: "user", content: prompt };
const call = await respond([question]);
const result = { type: "function_call_output", call_id: call.call_id, output: `responses: sunny in ${JSON.parse(call.arguments).city}` };
process.stdout.write(`${(await respond([question, call, result])).content[0].text}\n`);

try {
  await client.chat.completions.stream({ model, messages: [{ role: "user", content: "BURST{3} DROP{}" }] }).finalContent();
} catch (error) {
  process.stdout.write(`${error}\n`);
}
