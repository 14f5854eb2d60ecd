// Usage: npm run test:samples DIR. Checks each file in DIR's subfolders, by the kind that the subfolder names.
import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { checkMessage } from "./eml.ts";
import { checkStream } from "./streams.ts";
import { checkWebhook } from "./webhooks.ts";

/** Each subfolder's check takes the path of one file, and throws if the file gives the wrong result. */
const kinds = {
  eml: checkMessage,
  streams: checkStream,
  webhooks: checkWebhook,
};

// npm runs scripts from the package's root, and says in INIT_CWD where the user was.
const dir = process.argv[2] && resolve(process.env.INIT_CWD ?? "", process.argv[2]);
if (!dir || !statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
  console.error(`Usage: npm run test:samples DIR, where DIR holds any of: ${Object.keys(kinds).join(", ")}.`);
  process.exit(2);
}
const found = Object.entries(kinds)
  .map(([kind, check]) => ({ folder: join(dir, kind), check }))
  .filter(({ folder }) => existsSync(folder));
// A folder with none of these subfolders is itself a folder of streams.
if (found.length === 0) found.push({ folder: dir, check: checkStream });

let passed = 0;
let failed = 0;
for (const { folder, check } of found) {
  for (const name of readdirSync(folder).sort()) {
    try {
      await check(join(folder, name));
      passed++;
      console.log(`ok    ${name}`);
    } catch (error) {
      failed++;
      console.log(`FAIL  ${name}\n${error.message}`);
    }
  }
}
if (passed + failed === 0) console.log(`There are no samples in ${dir}.`);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
