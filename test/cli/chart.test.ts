import { agentChart, toolCallChart } from "safepoint";
import { expect, test } from "vitest";
import { FORMATS } from "../../machines/export/formats.ts";
import { outlineOf } from "../../machines/export/outline.ts";
import { useBuild } from "./project.ts";

const project = useBuild();

test.each([
  ["chart", "mermaid"],
  ["chart --format SCXML", "scxml"],
  ["chart --format stately", "stately"],
  ["chart --format json", "json"],
])("%s prints just the export", async (args, format) => {
  const { stdout, code } = await project().run(args);
  expect([stdout, code]).toEqual([`${FORMATS[format](outlineOf(agentChart))}\n`, 0]);
});

test.each(Object.keys(FORMATS))("--chart call prints a tool call's chart as %s", async (format) => {
  const { stdout, code } = await project().run(`chart --chart call --format ${format}`);
  expect([stdout, code]).toEqual([`${FORMATS[format](outlineOf(toolCallChart))}\n`, 0]);
});

test("an unknown chart is a usage error that lists both", async () => {
  const { stderr, code } = await project().run("chart --chart tool");
  expect([stderr, code]).toEqual([expect.stringContaining("agent, call"), 2]);
});

test("an unknown format is a usage error that lists them all", async () => {
  const { stderr, code } = await project().run("chart --format dot");
  expect([stderr, code]).toEqual([expect.stringContaining(Object.keys(FORMATS).join(", ")), 2]);
});
