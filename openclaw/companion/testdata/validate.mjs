// Reads each data directory's config as the gateway does at its start, and prints the issues by
// directory. One process does them all, since `openclaw config validate` takes seconds to load.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [program, ...dirs] = process.argv.slice(2);
const { readConfigFileSnapshotForWrite } = await import(pathToFileURL(createRequire(program).resolve("openclaw/plugin-sdk/config-mutation")));

const issues = {};
for (const dir of dirs) {
  process.env.OPENCLAW_STATE_DIR = dir;
  const { snapshot } = await readConfigFileSnapshotForWrite();
  if (!snapshot.exists || !snapshot.path.startsWith(dir)) throw new Error(`read ${snapshot.path}, and not the config in ${dir}`);
  issues[dir] = snapshot.issues.map(({ path, message }) => `${path}: ${message}`);
}
console.log(JSON.stringify(issues));
process.exit();
