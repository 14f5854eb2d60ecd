import { z } from "zod";
import type { Address, AgentKey } from "../base/address.ts";
import { type AgentEvent, isFromUser, textOf } from "../machines/event.ts";
import type { Output, TurnStamp } from "../machines/output.ts";
import type { BusConnection } from "./bus.ts";
import { outputsBetween } from "./conversation.ts";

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
    | { role: "approval"; callId: string; name: string; arguments: string; reason: string; agent?: Address }
    | { role: "system" }
  );

type Approval = Omit<Extract<Output, { type: "approval" }>, "v" | "seq" | "at" | "type">;
type ListCalls = () => Promise<
  { id: string; name: string; approval?: Pick<Approval, "arguments" | "reason">; agent?: Address }[]
>;

/** The newest messages before a point, oldest first. They are the stored outputs, so no agent has to be loaded. */
export async function readHistory(
  bus: BusConnection,
  agent: AgentKey,
  { before = Number.POSITIVE_INFINITY, limit }: z.output<typeof historyOptionsSchema>,
  listCalls: ListCalls,
): Promise<HistoryMessage[]> {
  let messages: HistoryMessage[] = [];
  const isNewest = before === Number.POSITIVE_INFINITY;
  const ended = new Set<string>();
  // A rewind closes every approval before it.
  let mayWait = isNewest;
  const isShown = (output: Output): boolean =>
    output.type !== "approval" || (mayWait && !ended.has(output.callId));
  let end = Math.min(before - 1, await bus.lastOutput(agent));
  while (end > 0 && messages.length < limit) {
    const after = Math.max(0, end - Math.max(2 * (limit - messages.length), 16));
    const page = await outputsBetween(bus, agent, { after, end });
    if (page.length === 0) break;
    for (const output of page) if (endsApproval(output)) ended.add(output.callId);
    const rewind = page.findLast((output) => output.type === "rewind");
    const standing = page.filter(
      (output) => !output.dropped && output.seq > (rewind?.seq ?? 0) && isShown(output),
    );
    messages = [...standing.flatMap((output) => toMessage(output) ?? []), ...messages];
    end = rewind ? rewind.from - 1 : after;
    if (rewind) mayWait = false;
  }
  const shown = messages.slice(-limit);
  const isWhole = end === 0 && messages.length <= limit;
  return isNewest && !isWhole ? withOlderApprovals(shown, await listCalls()) : shown;
}

/** Format 1 has no `decision`. */
const endsApproval = (output: Output): output is Extract<Output, { type: "decision" | "tool" }> =>
  output.type === "decision" || (output.type === "tool" && output.status !== "background");

/** They get the stamp of the page's first message, so that its id still leads to the page before. */
function withOlderApprovals(page: HistoryMessage[], calls: Awaited<ReturnType<ListCalls>>): HistoryMessage[] {
  const [first] = page;
  const shown = new Set(page.flatMap((message) => (message.role === "approval" ? message.callId : [])));
  const older = calls.flatMap(({ id: callId, name, approval, agent }) =>
    first && approval && !shown.has(callId)
      ? approvalMessage(first, { callId, name, ...approval, agent })
      : [],
  );
  return [...older, ...page];
}

function approvalMessage({ id, at }: { id: number; at: string }, approval: Approval): HistoryMessage {
  const { callId, name, arguments: input, reason, agent } = approval;
  const text = `${name} waits for approval. ${reason}`;
  return { id, at, role: "approval", text, callId, name, arguments: input, reason, ...(agent && { agent }) };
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
    case "approval":
      return approvalMessage(stamp, output);
    case "decision": {
      const { name, approved, cause, by, reason } = output;
      const text = `${name} was ${approved ? "approved" : "denied"}${by ? ` by ${by}` : ""}.${reason ? ` ${reason}` : ""}`;
      return cause === "decided" ? { ...stamp, role: "system", text } : undefined;
    }
    case "reset":
      return { ...stamp, role: "system", text: "The conversation was reset." };
    case "error":
      return { ...stamp, role: "system", text: output.message };
    default:
      return undefined;
  }
}
