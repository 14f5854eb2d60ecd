import { parseArgs } from "node:util";
import { CASES, type Case } from "./bank.ts";

const USAGE = `Usage: npm run example:phone -- [code] [offer] [three-way] [options]
  With no case named, the bank goes through all three.
  --play-bank   play the bank yourself
  --real-model  use the model that OPENAI_MODEL, ANTHROPIC_MODEL or GEMINI_MODEL names
  --wpm N       words spoken in a minute (default 160)`;

const isCase = (name: string): name is Case => Object.hasOwn(CASES, name);

export function refuse(error: unknown): never {
  console.error(`${error instanceof Error ? error.message : error}\n\n${USAGE}`);
  process.exit(2);
}

export async function readOptions() {
  const flag = { type: "boolean" } as const;
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { "play-bank": flag, "real-model": flag, help: flag, wpm: { type: "string", default: "160" } },
  });
  if (values.help) {
    console.log(USAGE);
    process.exit(0);
  }
  const names = positionals.length > 0 ? positionals.map((name) => name.toLowerCase()) : Object.keys(CASES);
  const unknown = names.find((name) => !isCase(name));
  if (unknown !== undefined) throw new Error(`There is no case "${unknown}".`);
  if (values["play-bank"] && positionals.length > 0) throw new Error("With --play-bank, name no case.");
  const wordsPerMinute = Number(values.wpm);
  if (!(wordsPerMinute >= 60)) throw new Error("--wpm takes a number, 60 or more.");
  return {
    cases: [...new Set(names.filter(isCase))],
    playsBank: values["play-bank"],
    usesRealModel: values["real-model"],
    wordsPerMinute,
  };
}
