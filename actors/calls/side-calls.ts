// Read-only calls that are made beside the main turn, and so are in no journal entry of its.

import { clip } from "../../base/text.ts";
import type { AssistantEntry } from "../../machines/entry.ts";
import type { CallStatus } from "../../machines/event.ts";
import { PLACEHOLDERS } from "../../machines/markers.ts";
import type { ToolCall } from "../../machines/message.ts";
import type { OutputBody } from "../../machines/output.ts";
import { imagesOf, resultOf, type TrajectoryMessage } from "../../machines/projection.ts";
import { objectionTo } from "../../plugins/hooks/index.ts";
import type { Agent } from "../agent/agent.ts";
import { checkCall, execute, type Result, refusal } from "../tools/execute.ts";
import { waitTasks } from "../tools/task-tools.ts";
import type { Tool } from "../tools/tool.ts";
import { toolContext } from "./tool-context.ts";

export const onlyReads = (tool: Tool): boolean =>
  tool.readOnly === true && !tool.background && tool !== waitTasks;

export type Reading = Pick<Result, "text" | "images"> & { callId: string; status: CallStatus };

/** A message and its results, as the next request has them. */
export const exchangeOf = (
  { text, calls, native }: AssistantEntry,
  results: readonly Reading[],
): TrajectoryMessage[] => [
  { role: "assistant", text, calls, native },
  ...results.map(resultOf),
  ...results.flatMap(({ callId, images }) => (images ? imagesOf(callId, images) : [])),
];

/** Runs one call, on the same terms as in the main turn. It rejects only if the signal has aborted. */
export async function read(
  agent: Agent,
  options: {
    call: ToolCall;
    fault: string | undefined;
    tools: readonly Tool[];
    signal: AbortSignal;
    publish(output: OutputBody): unknown;
  },
): Promise<Reading> {
  const { call, fault, tools, signal, publish } = options;
  const { jobs, limits } = agent;
  const about = { type: "tool", callId: call.id, name: call.name, parallel: true } as const;
  let checked = fault ? { fault } : await checkCall(call, tools);
  const objection = "tool" in checked && (await objectionTo(agent, { callId: call.id, ...checked }));
  if (objection)
    checked = {
      fault: "deny" in objection ? `Not allowed: ${objection.deny}` : "It needs approval, so call hand_back.",
    };
  signal.throwIfAborted();

  const result = await new Promise<Omit<Result, "status"> & { status: CallStatus }>((resolve) => {
    if ("fault" in checked) return resolve(refusal(checked.fault));
    const key = `tool ${call.id}`;
    const ms = checked.tool.timeoutMs ?? limits.toolMs;
    publish({ ...about, status: "started", text: call.arguments });
    jobs.start(key, async (own) => {
      const stop = (): void => jobs.abort(key);
      signal.addEventListener("abort", stop, { once: true, signal: own });
      own.addEventListener("abort", () =>
        resolve({ status: "aborted", text: PLACEHOLDERS.aborted(call.id) }),
      );
      jobs.after(`deadline ${call.id}`, ms, () => {
        resolve({ status: "timeout", text: PLACEHOLDERS.timeout(ms) });
        jobs.expire(key);
      });
      const { tool, input } = checked;
      const run = (): Promise<Result> =>
        execute(tool, input, toolContext(agent, { callId: call.id, signal: own }));
      resolve(await (agent.observer?.tool({ call, signal: own, session: signal }, run) ?? run()));
    });
  });
  jobs.abort(`deadline ${call.id}`);
  const text = clip(agent.secrets.mask(result.text), limits.resultChars);
  publish({ ...about, status: result.status, text });
  return { callId: call.id, status: result.status, text, images: result.images };
}
