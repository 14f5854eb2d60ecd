import { readFileSync } from "node:fs";
import dotenv from "dotenv";
import { messageOf } from "../base/error.ts";
import { whyNotText } from "../base/file-content.ts";
import { warn } from "./view/printer.ts";

export const ENV_FILE = ".env";

let original: NodeJS.ProcessEnv | undefined;
let loaded = "";

/** Sets the variables of `.env` that the real environment lacks. A later call takes a changed file in place of the old. */
export function loadEnvFile(): void {
  original ??= { ...process.env };
  const text = readEnvFile();
  if (text === loaded) return;
  loaded = text;
  const variables = { ...dotenv.parse(text), ...original };
  for (const name of Object.keys(process.env)) if (!(name in variables)) delete process.env[name];
  for (const [name, value = ""] of Object.entries(variables)) {
    if (name in original || !/[\0\ufffd]/.test(value)) process.env[name] = value;
    else warn(`${name} in ${ENV_FILE} is not UTF-8 text, and is left out. Save the file as UTF-8.`);
  }
}

function readEnvFile(): string {
  try {
    const bytes = readFileSync(ENV_FILE);
    // `echo KEY=value > .env` writes UTF-16 in Windows PowerShell, and dotenv would find no variable in that.
    const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
    if (encoding || !bytes.includes(0)) return new TextDecoder(encoding).decode(bytes);
    warn(`${ENV_FILE} ${whyNotText(bytes)} It is left out. Save it as UTF-8.`);
  } catch (error) {
    // A folder of that name is usually Python's.
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ENOENT" && code !== "EISDIR") warn(`Cannot read ${ENV_FILE}: ${messageOf(error)}`);
  }
  return "";
}
