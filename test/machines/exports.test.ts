import { readFileSync } from "node:fs";
import { agentChart, toolCallChart } from "safepoint";
import { callChart } from "safepoint/call";
import { render } from "state-machine-cat";
import { describe, expect, onTestFinished, test } from "vitest";
import { createMachine } from "xstate";
import { EFFECTS } from "../../machines/actions.ts";
import { FORMATS } from "../../machines/export/formats.ts";
import { outlineOf } from "../../machines/export/outline.ts";
import { BROWSER, hasBrowser, launchBrowser } from "../support/browser.ts";

/** Each transition in a machine's own config, read with none of the exporters' code. */
const transitionsIn = ({ config }) =>
  [[config.id, config], ...Object.entries(config.states)].flatMap(([from, { on = {} }]) =>
    Object.entries(on).flatMap(([event, all]) =>
      [all].flat().map(({ guard, target, reenter, actions = [] }) => ({
        ...{ from, event, guard, target, reenter },
        actions: [actions].flat(),
      })),
    ),
  );

const both = [agentChart, toolCallChart, callChart].map((chart) => ({
  id: chart.id,
  chart,
  outline: outlineOf(chart),
  expected: transitionsIn(chart),
}));
const [{ outline, expected }] = both;
const withoutDots = (transitions) =>
  transitions.map((each) => ({ ...each, target: each.target?.replace(/^\./, "") }));

test("the chart has guarded, targetless and reentering transitions for the exports to lose", () => {
  const kinds = [({ guard }) => guard, ({ target }) => !target, ({ reenter }) => reenter];
  expect(kinds.map((kind) => expected.some(kind))).toEqual([true, true, true]);
});

test.each(both)("the JSON has every transition of $id, in order", ({ outline, expected }) => {
  const chart = JSON.parse(FORMATS.json(outline));
  const found = [chart, ...chart.states].flatMap(({ name, transitions }) =>
    transitions.map((each) => ({ from: name, ...each })),
  );
  expect(found).toEqual(withoutDots(expected));
});

test.each(both)(
  "createMachine makes the same machine of the Stately text of $id",
  ({ outline, expected }) => {
    const text = FORMATS.stately(outline)
      .replace(/^import .*"xstate";/, "")
      .replace("export const machine =", "return");
    const machine = new Function("createMachine", text)(createMachine);
    expect(transitionsIn(machine)).toEqual(expected);
    expect(outlineOf(machine)).toEqual(outline);
  },
);

test.each(both)(
  "state-machine-cat reads every transition from the SCXML of $id",
  async ({ id, chart, outline, expected }) => {
    const { states, transitions } = await render(FORMATS.scxml(outline), {
      inputType: "scxml",
      outputType: "json",
    });
    const inner = states.find(({ name }) => name === id).statemachine;
    expect(inner.states.map(({ name }) => name)).toEqual(["initial", ...Object.keys(chart.states)]);
    const found = [...transitions, ...(inner.transitions ?? [])].filter(({ event }) => event);
    const line = (...parts) => parts.join(" ");
    const guardIn = (cond) => cond?.match(/\w+\(\)/)?.[0];
    expect(found.map(({ from, event, cond, to }) => line(from, event, guardIn(cond), to)).sort()).toEqual(
      withoutDots(expected)
        .map(({ from, event, guard, target }) => line(from, event, guard && `${guard}()`, target ?? from))
        .sort(),
    );
  },
);

test("in SCXML, where `go` also matches `go.on`, a transition takes only its own event", () => {
  const on = { go: [{ guard: "may" }, {}], "go.on": {}, stop: {}, stopped: {} };
  const text = FORMATS.scxml(outlineOf(createMachine({ initial: "a", states: { a: { on } } })));
  expect(text.match(/(?<=<transition ).*(?=\/>)/g)).toEqual([
    `event="go" cond="_event.name === 'go' &#38;&#38; may()"`,
    `event="go" cond="_event.name === 'go'"`,
    'event="go.on"',
    'event="stop"',
    'event="stopped"',
  ]);
});

describe.skipIf(!hasBrowser)(BROWSER, { tags: "integration" }, () => {
  test.each(both)(
    "Mermaid draws every transition of $id, and the brief form too",
    async ({ outline, expected }) => {
      const browser = await launchBrowser();
      onTestFinished(() => browser.close());
      const page = await browser.newPage();
      await page.addScriptTag({ path: "node_modules/mermaid/dist/mermaid.min.js" });
      const draw = (text) =>
        page.evaluate(async (source) => {
          document.body.innerHTML = (await mermaid.render("chart", source)).svg;
          return [...document.querySelectorAll("tspan, text:not(:has(tspan))")]
            .map(({ textContent }) => textContent)
            .join(" ");
        }, text);
      const trigger = ({ event, guard }) => (guard ? `${event} [${guard}]` : event);
      const label = (each) => [trigger(each), each.actions.join(", ")].filter(Boolean).join(" / ");
      // Mermaid wraps lines, so each label is sought in the whole text, and can be found only once.
      const missing = (text, labels) =>
        labels
          .sort((a, b) => b.length - a.length)
          .filter((each) => {
            const found = text.includes(each);
            text = text.replace(each, "");
            return !found;
          });

      expect(missing(await draw(FORMATS.mermaid(outline)), expected.map(label))).toEqual([]);
      const brief = await draw(FORMATS.mermaid(outline, { brief: true }));
      const all = [...expected.filter(({ target }) => target).map(trigger), "tool.done"];
      expect(missing(brief, all)).toEqual(["tool.done"]);
    },
  );
});

test.each([
  ["mermaid", "think → callModel, notify, relay, raises model.failed"],
  ["scxml", "<!-- think: callModel, notify, relay, raises model.failed -->"],
  ["stately", "think: callModel, notify, relay, raises model.failed"],
  ["json", '"think":{"effects":["callModel","notify","relay"],"raises":["model.failed"]}'],
])("%s shows what an action causes, and names every effect", (format, line) => {
  const text = FORMATS[format](outline);
  expect(text.replace(/\n\s*|(?<=":) /g, "")).toContain(line);
  expect(Object.keys(EFFECTS).filter((name) => !new RegExp(`\\b${name}\\b`).test(text))).toEqual([]);
});

test.each([false, true])("Mermaid has an arrow for each action that interrupts (brief: %s)", (brief) => {
  const lines = FORMATS.mermaid(outline, { brief }).split("\n");
  expect(lines.filter((line) => line.includes("-->") && line.includes("raises"))).toEqual([
    "  thinking --> interrupted: haltFailedChild raises cancel",
    "  agent --> interrupted: storeVerdict raises cancel<br>interruptOnVerdict raises cancel<br>preemptForChildren raises cancel<br>recover raises cancel",
  ]);
});

test("the call's diagram in docs/internals/architecture.md is current; `safepoint chart --chart call --brief` prints it", () => {
  const [, diagram] = /^```mermaid\n(.*?)\n```/ms.exec(
    readFileSync("docs/internals/architecture.md", "utf8"),
  );
  expect(diagram).toBe(FORMATS.mermaid(outlineOf(toolCallChart), { brief: true }));
});

test("the README's diagram is current; `safepoint chart --brief` prints it", () => {
  const [, diagram] = /^```mermaid\n(.*?)\n```/ms.exec(readFileSync("README.md", "utf8"));
  expect(diagram).toBe(FORMATS.mermaid(outline, { brief: true }));
});

test.each([
  ["an inline guard", { on: { go: { guard: () => true } } }],
  ["an eventless transition", { always: { guard: "never", target: "a" } }],
  ["a nested state", { initial: "b", states: { b: {} } }],
])("a chart with %s is refused, and not exported without it", (_, a) => {
  expect(() => outlineOf(createMachine({ initial: "a", states: { a } }))).toThrow("cannot be exported");
});
