import { posix } from "node:path";

// These take no files, or only pass a call on to another tool, which is then checked itself.
const EXEMPT = /^(memory_(search|get|store)|tool_(call|search|describe))$/;

const PATH_KEY = /path|file|dir|cwd/i;
const COMMAND_KEY = /^(command|cmd|script|code|args|argv|data|literal)$/i;
const PROSE_KEY = /content|text|message|string|query|pattern|title|caption|task|prompt/i;
const PATCH_HEADER = /^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$/gm;

/** @param {string} name */
function isMemoryFile(name) {
  const path = posix.normalize(`/${name.trim().replace(/^@/, "").replaceAll("\\", "/").toLowerCase()}`);
  return /\/(user|memory)\.md$|\/\.openclaw\/memory(\/|$)/.test(path) || (path.includes("/memory/") && path.endsWith(".md"));
}

/** The names of files that an argument may hold. @param {string} key @param {string} text */
function namesIn(key, text) {
  if (COMMAND_KEY.test(key)) {
    const words = (/** @type {string} */ quotes) => text.replace(/["']/g, quotes).split(/[\s<>|&;(),=`{}[\]]+/);
    return [...words(""), ...words(" ")];
  }
  if (PATH_KEY.test(key)) return [text];
  if (PROSE_KEY.test(key)) return [];
  return /\s/.test(text.trim()) ? Array.from(text.matchAll(PATCH_HEADER), (match) => match[1]) : [text];
}

/** @param {string} key @param {unknown} value @returns {boolean} */
function namesMemory(key, value) {
  if (typeof value === "string") return namesIn(key, value).some(isMemoryFile);
  if (Array.isArray(value)) return value.some((item) => namesMemory(key, item));
  return Object.entries(value ?? {}).some(([inner, item]) => namesMemory(inner, item));
}

/**
 * Keeps the agent from starting a second memory in local files.
 * @param {{ toolName: string, params: Record<string, unknown> }} call
 */
export function guard({ toolName, params }) {
  if (EXEMPT.test(toolName) || !namesMemory("", params)) return undefined;
  return { block: true, blockReason: "Local memory files are closed: memory is on the Companion server. Use memory_store, memory_search or memory_get." };
}
