import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { evalRouter } from "../../cli/eval/router.ts";
import { createPrinter } from "../../cli/view/printer.ts";
import { tempDir } from "../support/harness.ts";
import { oracle } from "../support/oracle-router.ts";

async function run(options, json = false) {
  const output = new PassThrough();
  const code = await evalRouter(options, createPrinter({ json, output }));
  return { code, text: String(output.read()) };
}

const missesOne = () => oracle(({ id, label }) => (id === "zh-train-2" ? "queue" : label));

test("prints the accuracy, the matrix and each missed stop", async () => {
  const { code, text } = await run({ model: missesOne(), limit: 16 });
  expect(code).toBe(0);
  expect(text).toContain("16 model-labelled cases");
  expect(text).toContain("accuracy   93.8%  [71.7%, 98.9%]  15/16");
  expect(text).toMatch(/^cancel +3 +0 +1 +0 +0 +0$/m);
  expect(text).toContain("zh-train-2: 算了算了，我搭表哥的车  (cancel, but got queue)");
});

test("writes a line for each case, and a summary for --json", async () => {
  const out = join(tempDir(), "router.jsonl");
  const { text } = await run({ model: missesOne(), limit: 4, concurrency: 1, out }, true);
  const lines = readFileSync(out, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.map(({ v, correct }) => `${v} ${correct}`)).toEqual(["1 true", "1 true", "1 true", "1 false"]);
  expect(JSON.parse(text)).toMatchObject({
    v: 1,
    labels: "model-labelled",
    languages: { en: { count: 2 }, zh: { count: 1 } },
    missedStops: { cases: [{ id: "zh-train-2" }] },
  });
});

test("fails, and says why, if the model gives no verdict at all", async () => {
  const { code, text } = await run({
    model: oracle(() => Promise.reject(new Error("Wrong key."))),
    limit: 2,
  });
  expect(code).toBe(1);
  expect(text).toContain("Wrong key.");
});

test("never writes over a file that exists", async () => {
  const out = join(tempDir(), "router.jsonl");
  writeFileSync(out, "earlier");
  await expect(run({ model: missesOne(), limit: 1, out })).rejects.toThrow("already exists");
  expect(readFileSync(out, "utf8")).toBe("earlier");
});

test("refuses a bad limit or file before any model call", async () => {
  const model = missesOne();
  for (const bad of [{ limit: 0 }, { concurrency: 1.5 }, { out: join(tempDir(), "no", "folder") }])
    await expect(run({ model, ...bad })).rejects.toMatchObject({ code: "usage" });
  expect(model.requests).toEqual([]);
});
