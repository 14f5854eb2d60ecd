import { clip } from "../../base/text.ts";
import type { Message } from "../../machines/message.ts";
import { isBackground, newEventsIn } from "../../machines/open-events.ts";
import { tokensIn } from "../../machines/size.ts";
import type { CallTraits, ChartEventOf } from "../../machines/step.ts";
import type { Agent } from "../agent/agent.ts";
import { MESSAGE_CHARS } from "../calls/agent-messages.ts";
import { Interruption } from "../model.ts";
import { waitTasks } from "../tools/task-tools.ts";
import type { Tool } from "../tools/tool.ts";
import { checkAnswer, readData } from "./data.ts";
import { boundRestarts } from "./failing-tasks.ts";
import type { Generated } from "./generated.ts";
import { callModel } from "./model-call.ts";
import { buildPrompt } from "./prompt.ts";
import { callWithRepairs, type Variant } from "./repair.ts";

export type TurnResult = Pick<
  ChartEventOf<"model.done">,
  "message" | "traits" | "report" | "data" | "refused"
> & {
  tools: readonly Tool[];
};

/** One model call of the main turn. */
export async function takeTurn(agent: Agent, signal: AbortSignal): Promise<TurnResult> {
  const { definition, trajectory } = agent;
  const { tools, instructions, withEvents } = await buildPrompt(
    agent,
    newEventsIn(trajectory.entries),
    signal,
  );
  if (withEvents && !signal.aborted && trajectory.entries.at(-1)?.type === "events")
    agent.write({ entry: { type: "time", text: withEvents, verbatim: true } });
  const ahead = signal.aborted ? undefined : agent.thinking.ahead?.take();
  if (ahead) agent.write({ entry: ahead });
  const overhead = tools.reduce((sum, { tokens }) => sum + tokens, tokensIn(instructions));

  const { message, faults, refused } = await callWithRepairs(agent, {
    tools,
    overhead,
    signal,
    send: (variant) => continueTurn(agent, { ...variant, instructions, tools, signal }),
  });
  const traits = message.calls.map(({ name }, index) =>
    boundRestarts(agent, name, traitsOf(tools, name, faults[index])),
  );
  if (traits.length > 0) return { tools, message, traits, refused };
  const { text } = message;
  const report =
    agent.context().parent?.state === "working"
      ? definition.output
        ? await readData(text, definition.output)
        : { content: clip(text, MESSAGE_CHARS) }
      : undefined;
  return { tools, message, traits, report, data: await checkAnswer(agent, text), refused };
}

/** Calls the model. An agent that thinks continuously goes on from its unfinished reasoning, and keeps that at an interrupt. */
function continueTurn(
  agent: Agent,
  { trajectory, ...given }: Variant & { instructions: string; tools: readonly Tool[]; signal: AbortSignal },
): Promise<Generated> {
  const { limits, definition } = agent;
  const messages = trajectory.messages();
  const before = trajectory === agent.trajectory ? trajectory.lastReply?.prompt : undefined;
  const request = { ...given, purpose: "turn", messages, before, background: isBackground(agent) } as const;
  if (definition.thinking !== "continuous") return callModel(agent, request);
  const { signal } = request;
  const { unfinished } = trajectory;
  const resume = unfinished && {
    ...unfinished,
    notes: unfinished.notes.map((index) => messages[index] as Message),
  };
  let reasoning = "";
  const keep = (): void => {
    // Halted work is not to be resumed.
    if (signal.reason instanceof Interruption && signal.reason.mode !== "halt" && reasoning.trim())
      agent.write({
        entry: {
          type: "thought",
          when: "interrupted",
          text: clip(reasoning.trim(), limits.resultChars),
        },
      });
  };
  signal.addEventListener("abort", keep);
  const onProgress = (written: { reasoning: string }): void => {
    reasoning = written.reasoning;
  };
  return callModel(agent, { ...request, resume, onProgress }).finally(() =>
    signal.removeEventListener("abort", keep),
  );
}

function traitsOf(tools: readonly Tool[], name: string, fault: string | undefined): CallTraits {
  const tool = tools.find((each) => each.name === name);
  // A call that cannot run changes nothing, so it need not wait at the gate to be told so.
  if (!tool || fault) return { readOnly: true, repeatable: true, background: false, fault };
  const { readOnly = false, idempotent = false, background = false, fingerprint } = tool;
  return {
    readOnly,
    repeatable: readOnly || idempotent,
    background,
    fingerprint,
    ...(tool.sequence && { sequence: tool.sequence }),
    ...(tool === waitTasks && { waits: true }),
  };
}
