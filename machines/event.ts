import { z } from "zod";
import { addressSchema } from "../base/address.ts";
import { attachmentSchema } from "../base/attachment.ts";
import { jsonValue } from "../base/json.ts";
import { traceSchema } from "../base/trace.ts";

export const strategySchema = z.enum(["cancel", "preempt", "queue", "parallel", "record"]);
/** What an event does to the work in progress. */
export type Strategy = z.infer<typeof strategySchema>;

/** What to do with an event, and the rule that says so. The `router` and `triage` rules queue it until its verdict. */
export const routeSchema = z.object({
  strategy: z.enum([...strategySchema.options, "ignore"]),
  rule: z.enum([
    "expired",
    "stale-halt",
    "withdraw",
    "metadata",
    "task",
    "parked",
    "explicit",
    "interrupt",
    "stop-word",
    "urgent",
    "router",
    "triage",
    "default",
  ]),
});
export type Route = z.infer<typeof routeSchema>;

export const eventTypeSchema = z.enum([
  "user.input",
  "user.interrupt",
  "supervisor.instruction",
  "agent.input",
  "agent.interrupt",
  "tool.result",
  "timer.trigger",
  "external.trigger",
]);
export type EventType = z.infer<typeof eventTypeSchema>;

/** Stored with an agent for its tools to read. The model never sees it. */
export const metadataSchema = z.record(z.string(), jsonValue);
/** Your own data, stored with an agent. Tools and hooks see it, and the model does not. */
export type Metadata = z.infer<typeof metadataSchema>;

/** What is known of a tool call. All but `ok` and `error` stand in for a result that is not there. */
export const callStatusSchema = z.enum([
  "ok",
  "error",
  "background", // still running, as a task
  "aborted", // told to stop, and perhaps already effective
  "timeout", // the same, because its time ran out
  "skipped", // never started
  "unknown", // its process died
]);
export type CallStatus = z.infer<typeof callStatusSchema>;

/** With `unknown`, the work was told to stop, and some of it has not confirmed that. */
export const taskNewsSchema = z.object({
  id: z.string(),
  status: z.enum(["running", "completed", "failed", "cancelled", "unknown"]),
});
export type TaskNews = z.infer<typeof taskNewsSchema>;

export const eventSchema = z.object({
  id: z.string(),
  type: eventTypeSchema,
  source: z.object({ type: z.string() }).catchall(jsonValue),
  channel: z.string().optional(),
  /** Absent in a halt, and in an event that only sets metadata. */
  content: jsonValue.optional(),
  context: z.record(z.string(), jsonValue).optional(),
  strategy: strategySchema.optional(),
  /** Milliseconds since the Unix epoch. */
  expiresAt: z.number().optional(),
  /** When the bus stored it, likewise. Only an event from the world has it, and no envelope can set it. */
  sentAt: z.number().optional(),
  /** It wakes nobody for this long. */
  waitMs: z.number().optional(),
  /** It takes the place of its sender's unread event with this key. */
  replaces: z.string().optional(),
  /** In a halt: the id of the one event that it is to end. */
  withdraws: z.string().optional(),
  attachments: z.array(attachmentSchema).optional(),
  /** The JSON Schema that the answer must match. */
  output: z.record(z.string(), jsonValue).optional(),
  /** It reports on this task of the agent's. */
  task: taskNewsSchema
    .extend({
      name: z.string().optional(),
      arguments: z.string().optional(),
      answered: z.boolean().optional(),
    })
    .optional(),
  /** Its sender is the agent's parent, and this is the parent's task. `depth` marks a spawn or a halt. */
  parent: z
    .object({ task: z.string(), depth: z.int().optional(), root: addressSchema.optional() })
    .optional(),
  /** How many messages between agents have led to it. */
  hops: z.int().optional(),
  /** It comes by a subscription that the agent made itself, and is refused once that has ended. */
  subscribed: z.boolean().optional(),
  /** It comes by this declared address, and is refused if that is no longer the agent's. */
  addressedTo: z.string().optional(),
  /** The sender's span, from the message's headers, if the worker records traces. No envelope can set it. */
  trace: traceSchema.optional(),
  /** The agent's timer that fired. No envelope can set it. */
  timer: z.string().optional(),
  /** The runtime wrote it, for the model. No envelope can set it. */
  own: z.boolean().optional(),
  /** Marks news of the agent's own call. No envelope can set it. */
  call: z
    .object({
      id: z.string(),
      name: z.string(),
      arguments: z.string().optional(),
      status: z.enum([...callStatusSchema.options, "notice"]),
      afterAbort: z.boolean().optional(),
    })
    .optional(),
});
/** Anything that happens to an agent: a message, an alert, a late result. */
export type AgentEvent = z.infer<typeof eventSchema>;

/** Whether it came through the inbox, so that a sender waits for it to settle. */
export const isInbound = (event: AgentEvent): boolean => !event.call && !event.own;

export const isFromUser = (event: AgentEvent): boolean => event.source.type === "user" && !event.task;

/** Whether it is the user's, and says nothing of who sent it or by which way. */
export const isPlainMessage = (event: AgentEvent): boolean =>
  isFromUser(event) && event.channel === undefined && Object.keys(event.source).length === 1;

/** Whether the model is told its time. A timer's event has its own. */
export const isFromWorld = (event: AgentEvent): boolean =>
  event.content !== undefined && !isPlainMessage(event) && !event.parent && !event.timer;

const FIRST_PARTIES = new Set(["user", "supervisor", "system"]);

/** Whether its sender may instruct the agent. What anyone else says is data. */
export const isFirstParty = (event: AgentEvent): boolean =>
  (!event.task || event.task.answered === true) &&
  (FIRST_PARTIES.has(event.source.type) || event.parent !== undefined);

/** Whether it is from the world: not from a first party, another agent, or a timer or task of this one. */
export const isThirdParty = (event: AgentEvent): boolean =>
  !isFirstParty(event) && !event.task && event.source.type !== "agent" && event.source.type !== "timer";

/** Content as text: itself if it is a string, or else its JSON. */
export const textOf = (content: AgentEvent["content"]): string =>
  typeof content === "string" ? content : (JSON.stringify(content) ?? "");

/** An instruction to the model from the runtime itself. */
export const ownEvent = (id: string, content: string): AgentEvent => ({
  id,
  type: "external.trigger",
  source: { type: "system" },
  content,
  own: true,
});
