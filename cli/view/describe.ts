import type { Address } from "../../base/address.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import type { HistoryMessage } from "../../bus/history.ts";
import { type AgentEvent, isFromUser, textOf } from "../../machines/event.ts";
import type { Delta, Output } from "../../machines/output.ts";
import type { OpenQuestion } from "../../machines/relay.ts";
import { isPrompt } from "../../plugins/messaging/index.ts";
import { type Line, oneLine } from "./line.ts";

type OutputOf<Type> = Extract<Output, { type: Type }>;

const GIST_CHARS = 200;

/** What to show for each status of a call. A placeholder's own text is written for the model, so it is not shown. */
const CALL_STATUS_TEXT: Record<OutputOf<"tool">["status"], (text: string) => string> = {
  started: (text) => `started ${text === "{}" ? "" : text}`,
  ok: (text) => `returned: ${text}`,
  error: (text) => `failed: ${text.replace(/^Error: /, "")}`,
  notice: (text) => `reports: ${text}`,
  background: () => "goes on in the background",
  aborted: () => "was asked to stop",
  timeout: () => "timed out",
  skipped: () => "never started",
  unknown: () => "was lost, and may have taken effect",
};

/** The start of a text, on one line. */
export function gist(text: string, limit = GIST_CHARS): string {
  const flat = text.replace(/\s+/g, " ").trim();
  return flat.length > limit ? `${flat.slice(0, limit).toWellFormed()}…` : flat;
}

export const describeTyped = (text: string): Line => ({ label: "user", text, color: "cyan" });

export function describeSaid(said: {
  text: string;
  parallel?: boolean;
  discarded?: boolean;
  kept?: boolean;
}): Line {
  const text = said.text.trimEnd();
  if (said.discarded) return { label: said.kept ? "cut off" : "discarded", text, color: "dim" };
  if (said.parallel) return { label: "parallel", text, color: "magenta" };
  return { label: "agent", text, color: "green" };
}

function describeEvent(event: Omit<AgentEvent, "content">, text: string): Line {
  if (isFromUser(event)) return describeTyped(text);
  if (event.task && event.source.type === "user") return { ...describeTyped(text), label: "answer" };
  const channel = event.channel === undefined ? "" : ` on ${event.channel}`;
  return { label: "event", text: `${event.source.type}${channel}: ${text}`, color: "blue" };
}

function describeCall({ name, status, text }: Pick<OutputOf<"tool">, "name" | "status" | "text">): Line {
  const color = status === "error" ? "red" : "yellow";
  return { label: "tool", text: gist(`${name} ${CALL_STATUS_TEXT[status](text)}`), color };
}

export const nameOf = ({ kind, name }: Address): string => oneLine(`${kind} ${name}`);

export type Approval = Pick<OutputOf<"approval">, "callId" | "name" | "arguments" | "reason" | "agent">;

/** With all of the arguments, since a person decides by them. */
export function describeApproval(call: Approval): Line {
  const asker = call.agent ? ` in ${nameOf(call.agent)}` : "";
  const text = `${call.name} ${call.arguments}${asker}. ${call.reason}`;
  return { label: "approval", text, note: call.callId, color: "yellow" };
}

export function describeQuestion({ id, text, secret, options = [], agent }: OpenQuestion): Line {
  const unnamed = options.filter((option) => !text.includes(option)).map((option) => `- ${option}`);
  const note = [id, secret && "secret", agent && `from ${nameOf(agent)}`].filter(Boolean).join(", ");
  return { label: "question", text: [text, ...unnamed].join("\n"), note, color: "yellow" };
}

export function describeInboxItem({ question, ...item }: InboxItem): Line {
  if (question) return describeQuestion({ ...item, ...question });
  const { title, text, urgency, attachments = [] } = item;
  const files = attachments.length > 0 && `${attachments.length} attached`;
  const note = [urgency === "urgent" && urgency, files].filter(Boolean).join(", ");
  const whole = title && !text.startsWith(title) ? `${title}\n${text}` : text;
  return { label: "message", text: whole, note, color: "green" };
}

/** Each change of a message is an output too, and one that asks for approval only repeats the `approval` output. */
export const isNewMessage = (item: InboxItem): boolean =>
  item.state === "sent" &&
  item.deliveries.length === 0 &&
  !item.ended &&
  (!!item.question || !isPrompt(item));

function describeDecision({ name, approved, cause, by, reason }: OutputOf<"decision">): Line {
  const outcome = cause === "decided" ? (approved ? "approved" : "denied") : cause;
  const note = cause === "decided" ? reason : undefined;
  return { label: "decision", text: `${name} ${outcome}${by ? ` by ${by}` : ""}`, note, color: "yellow" };
}

function describeInput({ event, strategy, rule }: OutputOf<"input">): Line {
  if (rule === "metadata") return { label: "metadata", text: `set by ${event.source.type}`, color: "dim" };
  if (event.content === undefined) {
    const narrowed = rule === "withdraw" ? `only for ${event.withdraws}` : `ignored: ${rule}`;
    const note = strategy === "cancel" ? undefined : narrowed;
    return { label: "halt", text: `from ${event.source.type}`, note, color: "red" };
  }
  const note = rule === "router" || rule === "triage" ? "to the router" : `${strategy}: ${rule}`;
  return { ...describeEvent(event, textOf(event.content)), note: rule === "default" ? undefined : note };
}

function describeStop({ confirmed, unconfirmed }: OutputOf<"stopped">): Line {
  const text = unconfirmed.length > 0 ? `still running: ${unconfirmed.join(", ")}` : "all work has ended";
  const note = confirmed.length > 0 ? `confirmed: ${confirmed.join(", ")}` : undefined;
  return { label: "stopped", text, note, color: unconfirmed.length > 0 ? "red" : "dim" };
}

/**
 * Returns nothing for streamed text, which is shown later as a whole message, nor for usage or a type that a later
 * release adds.
 */
export function describeUpdate(update: Output | Delta): Line | undefined {
  switch (update.type) {
    case "input":
      return describeInput(update);
    case "verdict":
      return { label: "router", text: update.verdict, color: "blue" };
    case "message":
      return describeSaid(update);
    case "reply":
      return { ...describeSaid(update), note: update.truncated ? "cut off at the output limit" : undefined };
    case "discarded":
      return describeSaid({ ...update, discarded: true });
    case "tool":
      return describeCall(update);
    case "approval":
      return describeApproval(update);
    case "decision":
      return describeDecision(update);
    case "outgoing":
      return isNewMessage(update.message) ? describeInboxItem(update.message) : undefined;
    case "reset":
      return { label: "reset", text: "The model has forgotten all before this.", color: "red" };
    case "rewind":
      return { label: "rewind", text: `back to before ${update.before}`, color: "red" };
    case "stopped":
      return describeStop(update);
    case "error":
      if (update.waiting) return { label: "waiting", text: update.message, color: "yellow" };
      return { label: "error", text: update.message, color: "red" };
    case "settled": {
      const reason = update.status === "rejected" || update.status === "expired" ? `. ${update.text}` : "";
      return {
        label: "settled",
        text: `${update.id}: ${update.status}${reason}`,
        color: reason ? "red" : "dim",
      };
    }
    case "state":
      return { label: "state", text: update.state, color: "dim" };
    case "progress":
      return { label: "progress", text: gist(update.text), note: update.callId, color: "dim" };
    default:
      return undefined;
  }
}

export function describeMessage(message: HistoryMessage): Line {
  switch (message.role) {
    case "user":
    case "event":
      return describeEvent(message.event, message.text);
    case "assistant":
      return describeSaid(message);
    case "tool":
      return describeCall(message);
    case "approval":
      return describeApproval(message);
    default:
      return { label: "system", text: message.text, color: "red" };
  }
}

/** An output's `seq`, and its local day and time. */
export function stampOf(seq: number, at: string): string {
  const time = new Date(at);
  return `${String(seq).padStart(4)}  ${time.toDateString().slice(4, 10)} ${time.toTimeString().slice(0, 8)}`;
}
