// Read-only calls that are made beside the main turn, and so are not in its trajectory.

import type { AssistantEntry } from "../../machines/entry.ts";
import type { CallStatus } from "../../machines/event.ts";
import type { ToolCall } from "../../machines/message.ts";
import type { OutputBody } from "../../machines/output.ts";
import { PLACEHOLDERS } from "../../machines/placeholders.ts";
import type { TrajectoryMessage } from "../../machines/projection.ts";
import { imagesOf, resultOf } from "../../machines/projection.ts";
import type { Agent } from "../agent/agent.ts";
import { handBack, waitTasks } from "../tools/task-tools.ts";
import type { Tool } from "../tools/tool.ts";
import type { ToolResult } from "./run-tool.ts";
import { prepareCall, refuseCall, runTool } from "./run-tool.ts";

export const onlyReads = (tool: Tool): boolean =>
  tool.readOnly === true && !tool.background && tool !== waitTasks && tool !== handBack;

export type SideResult = Pick<ToolResult, "text" | "images"> & { callId: string; status: CallStatus };

/** A message and its results, as the next request has them. */
export const exchangeOf = (
  { text, calls, native }: AssistantEntry,
  results: readonly SideResult[],
): TrajectoryMessage[] => [
  { role: "assistant", text, calls, native },
  ...results.map(resultOf),
  ...results.flatMap(({ callId, images }) => (images ? imagesOf(callId, images) : [])),
];

interface Options {
  call: ToolCall;
  fault: string | undefined;
  tools: readonly Tool[];
  signal: AbortSignal;
  publish(output: OutputBody): unknown;
}

/** Runs one call, on the same terms as in the main turn. It rejects only if the signal has aborted. */
export async function runSideCall(
  agent: Agent,
  { call, fault, tools, signal, publish }: Options,
): Promise<SideResult> {
  const about = { type: "tool", callId: call.id, name: call.name, parallel: true } as const;
  const ready = await prepareCall(agent, { ...call, fault }, tools);
  signal.throwIfAborted();
  const { status, text, images } = await new Promise<Omit<SideResult, "callId">>((ended) => {
    if ("fault" in ready) return ended(refuseCall(agent, ready.fault));
    const { decision } = ready;
    if (decision)
      return ended(
        refuseCall(
          agent,
          "deny" in decision ? `Not allowed: ${decision.deny}` : "It needs approval, so call hand_back.",
        ),
      );
    publish({ ...about, status: "started", text: call.arguments });
    const aborted = (): void => ended({ status: "aborted", text: PLACEHOLDERS.aborted(call.id) });
    runTool(agent, ready, { session: signal, ended, aborted });
  });
  publish({ ...about, status, text });
  return { callId: call.id, status, text, images };
}
