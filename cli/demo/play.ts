import { within } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import { memoryBus } from "../../bus/local/local-bus.ts";
import { HOW_TO_CHOOSE } from "../../models/env/choice.ts";
import { createRuntime } from "../../runtime.ts";
import { EXIT, type ExitCode } from "../failure.ts";
import { describeUpdate } from "../view/describe.ts";
import type { Line } from "../view/line.ts";
import { logger, type Printer } from "../view/printer.ts";
import { type Scene, Stage } from "./stage.ts";

const INTRODUCTION = `The runtime below is real. The model is scripted, so this needs no key and no server.
To chat with a real model, ${HOW_TO_CHOOSE}.`;

/** A scene whose cue never comes fails after this long. */
const PATIENCE_MS = 20_000;

export async function playScenes(
  scenes: readonly Scene[],
  printer: Printer,
  patienceMs = PATIENCE_MS,
): Promise<ExitCode> {
  printer.print({ type: "demo", model: "scripted" }, { text: INTRODUCTION });
  let passed = 0;
  for (const [index, scene] of scenes.entries()) {
    const { title, claim } = scene;
    const print: Printer["print"] = (value, line) => printer.print({ scene: index + 1, ...value }, line);
    print({ type: "scene", title }, { text: `\nScene ${index + 1}: ${title}`, color: "bold" });
    const problem = await perform(scene, { print, patienceMs }).then(() => undefined, messageOf);
    const verdict: Line = problem
      ? { text: `FAILED: ${problem}`, color: "red" }
      : { text: `Checked: ${claim}`, color: "green" };
    print({ type: "check", claim, passed: !problem, problem }, verdict);
    if (!problem) passed++;
  }
  const summary = { type: "summary", passed, failed: scenes.length - passed };
  printer.print(summary, { text: `\n${passed} of ${scenes.length} scenes passed.`, color: "bold" });
  return passed === scenes.length ? EXIT.ok : EXIT.failed;
}

async function perform(
  scene: Scene,
  options: { print: Printer["print"]; patienceMs: number },
): Promise<void> {
  let start: number | undefined;
  function show(value: object, line: Line): void {
    start ??= performance.now();
    options.print(value, {
      ...line,
      stamp: `${((performance.now() - start) / 1000).toFixed(2)}s`.padStart(7),
    });
  }

  const stage = new Stage((label, text) =>
    show({ type: "note", label, text }, { label, text, color: "bold" }),
  );
  const { model, tools, play } = scene.setUp(stage);
  const agents = [{ name: "assistant", model, tools }];
  const runtime = await createRuntime({ agents, bus: memoryBus(), limits: { closeMs: 0 }, logger });
  const agent = runtime.agent("assistant", "alice");

  async function narrate(): Promise<void> {
    for await (const update of agent.outputs()) {
      const line = describeUpdate(update);
      if (line) show(update, line);
      stage.hear(update);
    }
  }

  try {
    if (!(await within(options.patienceMs, Promise.race([narrate(), play(agent)]))))
      throw new Error(`The scene did not end within ${options.patienceMs / 1000} s.`);
    model.assertDone();
  } finally {
    await runtime.close();
  }
}
