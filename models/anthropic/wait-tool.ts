// A request with async calls must declare Claude's `wait` tool. The runtime and other models know a call of it
// as one of `wait_tasks`, and Claude gets it back as it wrote it.
import type { ModelCall, ToolCall, ToolSpec } from "../../actors/index.ts";
import type { Json } from "../../base/json.ts";
import { asNumber, parseObject } from "../shared/json.ts";

/** `max_wait_seconds` is the most that `wait_tasks` takes. */
export const WAIT_TOOL = { type: "wait_20261101", name: "wait", max_wait_seconds: 3600 } as const;

/** The API refuses two tools of one name, and the agent's own comes first. */
export const canWait = (tools: readonly ToolSpec[]): boolean =>
  tools.length > 0 && tools.every(({ name }) => name !== WAIT_TOOL.name);

/** Leaves any other call as it is, and a half-written one too. */
export function asWaitTasks(call: ModelCall, origin: string): ModelCall {
  const input = call.name === WAIT_TOOL.name && parseObject(call.arguments);
  if (!input) return call;
  const longest = WAIT_TOOL.max_wait_seconds;
  const timeoutSeconds = Math.max(0, Math.min(asNumber(input.timeout_seconds) ?? longest, longest));
  return {
    name: "wait_tasks",
    arguments: JSON.stringify({ until: "any", timeoutSeconds }),
    native: { origin, fields: { wait: input as Json } },
  };
}

export function asWait({ native }: ToolCall, origin: string): { name: string; input: Json } | undefined {
  const input = native?.origin === origin && native.fields.wait;
  return input ? { name: WAIT_TOOL.name, input } : undefined;
}
