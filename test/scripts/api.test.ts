import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { publicNames } from "../../scripts/api/public-names.ts";
import { REFERENCE_FILE, reference } from "../../scripts/api/reference.ts";

const names = publicNames();
const named = (wanted) => names.find(({ name }) => name === wanted);

test("each public name has TSDoc", () => {
  expect(named("createRuntime")).toMatchObject({ isType: false });
  expect(names.filter(({ summary }) => !summary).map(({ name, file }) => `${name} in ${file}`)).toEqual([]);
});

test("a signature has the types that the source names, and no default value", () => {
  expect(["memoryBus", "fromAgent", "SafepointError"].flatMap((name) => named(name).signatures)).toEqual([
    "memoryBus(options?: BusOptions): Bus",
    "fromAgent(agent: AgentHandle): PromiseActorLogic<Outcome, string | Envelope>",
    "new SafepointError(code: ErrorCode, message: string, options?: ErrorOptions)",
  ]);
});

test("a handle's methods include those that plugins add, and each overload has its own summary", () => {
  const { methods } = named("AgentHandle");
  expect(methods.map(({ name }) => name)).toEqual(expect.arrayContaining(["send", "inbox"]));
  const summaries = methods.filter(({ name }) => name === "ask").map(({ summary }) => summary);
  expect(new Set(summaries).size).toBe(2);
});

test(`${REFERENCE_FILE} is what \`npm run api\` writes`, () => {
  expect(readFileSync(REFERENCE_FILE, "utf8")).toBe(reference(names));
});
