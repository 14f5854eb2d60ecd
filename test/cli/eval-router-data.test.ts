// The formats are InterruptBench's and SwDA's. The lines are our own.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PassThrough } from "node:stream";
import { scriptedModel } from "safepoint/simulator";
import { expect, test } from "vitest";
import { evalRouter } from "../../cli/eval/router.ts";
import { createPrinter } from "../../cli/view/printer.ts";
import { loadCases } from "../../simulator/router/outside/folder.ts";
import { tempDir } from "../support/harness.ts";

function folderOf(files) {
  const folder = tempDir();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

const casesIn = (files) => loadCases(folderOf(files), 1).cases.sort((a, b) => a.id.localeCompare(b.id));
const asOnWindows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;

const task = (updates, more) =>
  JSON.stringify(
    [{ task_id: 7, transformed_initial_intent: "Find a red kettle", updates, ...more }],
    null,
    2,
  );
const MIXED = task(["Under $40", "Blue, sorry", "Any colour"], {
  updates_type: ["addition", "Modification", "retraction"],
});

const HEADER = "transcript_index,act_tag,caller,text,pos,trees\n";
const talk = (rows) =>
  HEADER + rows.map(([act, caller, text], index) => `${index},"${act}",${caller},"${text}",\n`).join("");
const TALK = talk([
  ["b", "B", "Okay. /"],
  ["sd", "A", "{D Well, } [ we, + we ] keep ((bees)) <laughter> -- *[[listen]]"],
  ["b^r", "B", "<<very faint>> # Uh-huh. # /"],
  ["x", "A", "<Noise>."],
  ["b@", "B", "Yeah. /"],
  ["+", "A", "-- on the roof. /"],
  ["b^m", "B", "The roof. /"],
  ["qy", "A", "Do you like honey? /"],
  ["ny^r", "B", "Yeah, /"],
  ["sd", "B", "{F uh, } on toast. -/"],
  ["sv", "A", "It sells well. /"],
  ["b", "B", "Right, /"],
  ["qw", "B", "where? /"],
]);
const LONG_TALK = talk(
  Array.from({ length: 300 }, (_, index) => [
    ["sd", "A", "We keep bees. /"],
    [index % 10 ? "b" : "ny", "B", "Yeah. /"],
  ]).flat(),
);

async function run(options, json = false) {
  const output = new PassThrough();
  const model = scriptedModel({ router: () => "record" });
  await evalRouter({ model, ...options }, createPrinter({ json, output }));
  return String(output.read());
}

test("reads a clone of InterruptBench, where a message follows the earlier ones of its task", () => {
  const cases = casesIn({
    "Eval/interrupt_config/raw/1update.json": task(["Steel"], { updates_type: null }),
    "Eval/interrupt_config/raw/1retraction.json": task(["Red or not"]),
    "Eval/interrupt_config/raw/3mixed.json": MIXED,
    "Eval/interrupt_config/process/interrupt_spec_1update.json": "{}",
  });
  expect(cases.map(({ id, message, label, alsoAccepted }) => [id, message, label, ...alsoAccepted])).toEqual([
    ["1retraction-7-1-retraction", "Red or not", "preempt"],
    ["1update-7-1-addition", "Steel", "preempt", "queue"],
    ["3mixed-7-1-addition", "Under $40", "preempt", "queue"],
    ["3mixed-7-2-modification", "Blue, sorry", "preempt"],
    ["3mixed-7-3-retraction", "Any colour", "preempt"],
  ]);
  expect(cases[4].work.requests).toEqual(["Find a red kettle", "Under $40", "Blue, sorry"]);
});

test("reads SwDA's back-channels and answers as whole turns, without the transcribers' marks", () => {
  const cases = casesIn({ "sw00utt/sw_1.utt.csv": TALK, "__MACOSX/._sw_1.utt.csv": "\0" });
  expect(cases.map(({ id, work, message, label }) => [id, work.said, message, label])).toEqual([
    ["sw_1-2", "Well, we, we keep bees", "Uh-huh. Yeah.", "record"],
    ["sw_1-8", "Do you like honey?", "Yeah, uh, on toast.", "queue"],
  ]);
});

test.each([
  ["3mixed.json", MIXED],
  ["sw_1.utt.csv", TALK],
])("reads %s the same with CRLF and a byte order mark", (name, text) => {
  expect(casesIn({ [name]: asOnWindows(text) })).toEqual(casesIn({ [name]: text }));
});

test.each([
  ["mixed line ends", TALK.replace("\n", "\r\n")],
  ["a line of spaces", TALK.replace("\n", "\n  \n")],
  ["a header in capitals, with spaces", TALK.replace(HEADER, HEADER.toUpperCase().replaceAll(",", ", "))],
  ["semicolons", TALK.replace(/"[^"]*"|,/g, (match) => (match === "," ? ";" : match))],
  ["tabs", TALK.replace(/"[^"]*"|,/g, (match) => (match === "," ? "\t" : match))],
])("reads SwDA the same with %s", (_, text) => {
  expect(casesIn({ "sw_1.utt.csv": text })).toEqual(casesIn({ "sw_1.utt.csv": TALK }));
});

test("a seed fixes the sample, which has as many of each label", () => {
  const folder = folderOf({ "sw_1.utt.csv": LONG_TALK });
  const sample = (seed) => loadCases(folder, seed).cases.slice(0, 20);
  expect(sample(1)).toEqual(sample(1));
  expect(sample(1)).not.toEqual(sample(2));
  expect(sample(2).filter(({ label }) => label === "queue")).toHaveLength(10);
});

test("reports a sample as it does the built-in cases, and names its source", async () => {
  const data = folderOf({ "sw_1.utt.csv": LONG_TALK });
  const text = await run({ data, seed: 3, limit: 10 });
  expect(text).toContain("10 of 300 SwDA cases (seed 3; their labels, our mapping to verdicts)");
  expect(text).toMatch(/^accuracy +50\.0% .* 5\/10$/m);
  expect(text).not.toContain("NaN");
  expect(JSON.parse(await run({ data }, true))).toMatchObject({
    labels: "mapped",
    data: { name: "SwDA", total: 300, seed: 1 },
    accuracy: { total: 200 },
  });
});

test("refuses a seed for the built-in cases, which are not sampled", async () => {
  await expect(run({ seed: 3 })).rejects.toThrow("--seed needs --data");
});

test.each([
  [{ "swda.zip": "" }, /has no files of InterruptBench .* or SwDA/],
  [{ "3mixed.json": MIXED, "sw_1.utt.csv": TALK }, /holds both InterruptBench and SwDA/],
  [{ "a/3mixed.json": MIXED, "b/3mixed.json": MIXED }, /holds 3mixed.json twice/],
  [{ "1update.json": "[]" }, /have no message to score/],
  [{ "1update.json": "[{" }, /1update.json: .*JSON/],
  [{ "1update.json": task("Steel") }, /1update.json: 0.updates: /],
  [{ "3mixed.json": task(["Steel"]) }, /3mixed.json: Task 7 has no updates_type/],
  [{ "sw_1.utt.csv": "" }, /sw_1.utt.csv: It has no utterances/],
  [{ "sw_1.utt.csv": "caller,text\nA,Hi" }, /sw_1.utt.csv: .* columns: transcript_index, act_tag/],
  [{ "sw_1.utt.csv": `${HEADER}0,b,A\n` }, /sw_1.utt.csv: There is no text on line 2/],
  [{ "sw_1.utt.csv": `${HEADER}0,b,A,"Yeah` }, /sw_1.utt.csv: Quote Not Closed.*line 2/],
])("names the folder or the file at fault: %#", (files, problem) => {
  const folder = folderOf(files);
  expect(() => loadCases(folder, 1)).toThrow(problem);
  expect(() => loadCases(folder, 1)).toThrow(folder);
});
