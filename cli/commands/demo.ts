import { messageOf } from "../../base/error.ts";
import { memoryBus } from "../../bus/local/local-bus.ts";
import { type Choice, choose, isModelNamed, isServerNamed } from "../../models/env/choice.ts";
import { connect } from "../../models/env/connect.ts";
import { createRuntime } from "../../runtime.ts";
import { converse } from "../chat/converse.ts";
import { playScenes } from "../demo/play.ts";
import { SCENES } from "../demo/scenes.ts";
import type { ExitCode } from "../failure.ts";
import { type InspectFlags, offerInspector } from "../inspector.ts";
import { logger, type Printer, warn } from "../view/printer.ts";

const SUGGESTION = 'Try "Wait 30 seconds, then tell me a joke", and ask for the time while it waits.';

export async function demo(
  flags: InspectFlags & { scripted?: boolean },
  printer: Printer,
): Promise<ExitCode> {
  const { scripted, inspect, inspectPort: port } = flags;
  const play = async (): Promise<ExitCode> =>
    inspect ? (await import("../demo/tour.ts")).tour(port, printer) : playScenes(SCENES, printer);
  const choice = scripted ? undefined : chosenModel();
  if (!choice) return play();

  const { realAssistant } = await import("../demo/assistant.ts");
  const assistant = realAssistant(await connect(choice));
  const bus = memoryBus();
  // Nothing outlives this process, so no tool is worth waiting for.
  const runtime = await createRuntime({
    agents: [assistant],
    bus,
    limits: { closeMs: 0 },
    logger,
  });
  printer.print(undefined, {
    text: `This is ${choice.model}, with a clock, a slow wait and a countdown.\n${SUGGESTION}`,
  });
  let closeInspector: (() => Promise<void>) | undefined;
  try {
    if (inspect) closeInspector = await offerInspector({ bus, port }, printer);
    return await converse(runtime.agent(assistant.name, "me"), printer);
  } finally {
    await runtime.close();
    await closeInspector?.();
  }
}

/** Variables that were set for other programs must not stop the demo, so a fault in them is only a warning. */
function chosenModel(): Choice | undefined {
  try {
    return choose();
  } catch (error) {
    if (isModelNamed() || isServerNamed()) warn(messageOf(error));
    return undefined;
  }
}
