import { z } from "zod";
import type { AgentKey } from "../base/address.ts";
import { type AgentEvent, isFromUser, textOf } from "../machines/event.ts";
import type { Output, TurnStamp } from "../machines/output.ts";
import type { BusConnection } from "./bus.ts";

export const historyOptionsSchema = z.strictObject({
  before: z.coerce.number<number | string>().int().positive().optional(),
  limit: z.int().min(1).max(1000).default(50),
});

/** Which page of an agent's history to read. */
export interface HistoryOptions {
  /** Only messages older than the one with this id. */
  before?: number | undefined;
  /** 1 to 1,000. Default: 50. */
  limit?: number | undefined;
}

/** A message for people to read. */
export type HistoryMessage = {
  /** The `seq` of the output that it shows: pass it as `before`, or as `after` to `outputs()`. */
  id: number;
  /** ISO 8601. */
  at: string;
  text: string;
} & TurnStamp &
  (
    | { role: "user" | "event"; event: Omit<AgentEvent, "content"> }
    | { role: "assistant"; messageId: string; parallel?: boolean; discarded?: boolean; kept?: boolean }
    | { role: "tool"; callId: string; name: string; status: Extract<Output, { type: "tool" }>["status"] }
    | { role: "system" }
  );

/** The newest messages before a point, oldest first. They are the stored outputs, so no agent has to be loaded. */
export async function readHistory(
  bus: BusConnection,
  agent: AgentKey,
  { before = Number.POSITIVE_INFINITY, limit }: z.output<typeof historyOptionsSchema>,
): Promise<HistoryMessage[]> {
  let messages: HistoryMessage[] = [];
  let end = Math.min(before - 1, await bus.lastOutput(agent));
  while (end > 0 && messages.length < limit) {
    const after = Math.max(0, end - Math.max(2 * (limit - messages.length), 16));
    const page = (await bus.outputs(agent, { after, limit: end - after })).filter(({ seq }) => seq <= end);
    if (page.length === 0) break;
    messages = [...page.flatMap((output) => toMessage(output) ?? []), ...messages];
    end = after;
  }
  return messages.slice(-limit);
}

function toMessage(output: Output): HistoryMessage | undefined {
  const stamp = {
    id: output.seq,
    at: output.at,
    ...("turnId" in output && { turnId: output.turnId }),
    ...("answers" in output && { answers: output.answers }),
  };
  switch (output.type) {
    case "input": {
      const { content, ...event } = output.event;
      if (content !== undefined) {
        return { ...stamp, role: isFromUser(event) ? "user" : "event", text: textOf(content), event };
      }
      return output.strategy === "cancel" ? { ...stamp, role: "system", text: "Halted." } : undefined;
    }
    case "message":
    case "reply":
    case "discarded":
      return {
        ...stamp,
        role: "assistant",
        text: output.text,
        messageId: output.messageId,
        ...(output.type === "reply" && output.parallel && { parallel: true }),
        ...(output.type === "discarded" && { discarded: true, ...(output.kept && { kept: true }) }),
      };
    case "tool": {
      const { callId, name, status, text } = output;
      return { ...stamp, role: "tool", text, callId, name, status };
    }
    case "reset":
      return { ...stamp, role: "system", text: "The conversation was reset." };
    case "error":
      return { ...stamp, role: "system", text: output.message };
    default:
      return undefined;
  }
}
