import { z } from "zod";
import { addressSchema } from "../base/address.ts";
import { jsonValue } from "../base/json.ts";
import { eventSchema, metadataSchema, routeSchema, strategySchema } from "./event.ts";
import { deciderSchema, inquirySchema } from "./relay.ts";
import { waitsForEarlier } from "./sequence.ts";

export const stateSchema = z.enum(["idle", "thinking", "tool-running", "interrupted"]);
/** One of the chart's four states. */
export type AgentState = z.infer<typeof stateSchema>;

/** From the mildest to the most drastic. */
export const cancelModeSchema = z.enum(["preempt", "cancel", "halt"]);
export type CancelMode = z.infer<typeof cancelModeSchema>;

/** Why an event enters the trajectory with nothing left to do about it. */
export const noteSchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("answered"),
    answer: z.string(),
    messageId: z.string().optional(),
    heard: z.int().optional(),
  }),
  z.object({ type: z.literal("expired") }),
  z.object({ type: z.literal("quiet") }),
  z.object({ type: z.literal("parked") }),
  z.object({ type: z.literal("recorded") }),
  // The runtime wrote it, and the model reads it as it is.
  z.object({ type: z.literal("own") }),
]);
export type Note = z.infer<typeof noteSchema>;

const waitingSchema = z.object({
  id: z.string(),
  event: eventSchema,
  stage: z.enum([
    "queued",
    "routing", // its verdict has not been applied, so the gate is closed
    "unrouted", // it can get no verdict, so nothing may change until the model has read it
    "aside", // a side session has it
    "triage", // a third party's, which the router weighs while all else goes on
  ]),
  /** A verdict that waits for those of earlier messages. */
  verdict: z.enum([...strategySchema.options, "failed"]).optional(),
  note: noteSchema.optional(),
  /** It wakes nobody until then, but joins any turn that comes sooner. */
  wakeAt: z.number().optional(),
});
/** An event in the queue. */
export type Waiting = z.infer<typeof waitingSchema>;
export type Verdict = NonNullable<Waiting["verdict"]>;

const openSchema = z.object({
  id: z.string(),
  /** The first model call that reads it. */
  turn: z.int(),
  /** The preempted calls of its own turn, whose results the model has yet to read. */
  awaits: z.array(z.string()),
  /** The JSON Schema that its answer must match. */
  output: eventSchema.shape.output,
  /** How often the model has been asked again for its answer. */
  reminders: z.int().optional(),
});

export type Open = z.infer<typeof openSchema>;

const taskStateSchema = z.enum(["running", "completed", "failed", "cancelled"]);
export type TaskState = z.infer<typeof taskStateSchema>;

const remoteSchema = z.object({
  /** Milliseconds since the Unix epoch. */
  deadline: z.number(),
  /** What is left of its time, while that stands still because its sub-agent waits for an approval. */
  timeLeft: z.number().optional(),
  /** The sub-agent that does the work. The call is `held` while it waits for its turn to start. */
  child: addressSchema.extend({ task: z.string(), context: eventSchema.shape.context }).optional(),
  /** The call whose tool awaits this child, and so gets its outcome in the model's place. */
  owner: z.string().optional(),
  outcome: z.object({ ok: z.boolean(), content: jsonValue }).optional(),
});
export type Remote = z.infer<typeof remoteSchema>;

const parentSchema = addressSchema.extend({
  /** The id of the parent's task, which this agent carries out. */
  task: z.string(),
  depth: z.int(),
  /** The top of the tree, unless that is the parent. */
  root: addressSchema.optional(),
  state: z.enum(["working", "stopping", "reported", "cancelled"]),
  /** What it will report if nothing follows its last reply. */
  report: z.union([z.object({ content: jsonValue }), z.object({ problem: z.string() })]).optional(),
  corrections: z.int(),
  /** Why it is stopping, unless it was told to. */
  failure: z.string().optional(),
  /** Some work that it has stopped did not confirm that. */
  unconfirmed: z.boolean().optional(),
  /** Its ancestors have been told that it has other work, after its task. */
  busy: z.boolean().optional(),
  /** An ancestor tells the person of its approvals and questions. */
  notifies: z.boolean().optional(),
});
export type Parent = z.infer<typeof parentSchema>;

const callSchema = z.object({
  id: z.string(),
  name: z.string(),
  arguments: z.string(),
  /** The turn that made it, and the number of the model call. */
  turnId: z.string().optional(),
  modelCall: z.int().optional(),
  readOnly: z.boolean(),
  /** It may run again after a crash. */
  repeatable: z.boolean(),
  background: z.boolean(),
  /** It starts after its message's earlier calls in this sequence. */
  sequence: z.string().optional(),
  /** It only waits, so an interrupt simply ends it. */
  waits: z.boolean().optional(),
  /** Of the tool as it was when the model called it. A call never runs on a tool that has changed since. */
  fingerprint: z.string().optional(),
  /** Why it must not run, if that was known when the model wrote it. */
  fault: z.string().optional(),
  phase: z.enum([
    "held", // at the gate; the only phase that proves, after a crash, that this attempt has not begun
    "starting", // waiting for the journal
    "running",
    "stopping", // aborted, and has not returned
    "over",
  ]),
  /** Set once the transcript no longer waits for its result. Any value but `running` is final. */
  task: taskStateSchema.optional(),
  /** An earlier owner may have started it. */
  attempted: z.boolean().optional(),
  /** Nothing that it does may wake the agent. */
  halted: z.boolean().optional(),
  /** The model has forgotten it, and may learn only that it took effect. */
  dropped: z.enum(["reset", "rewind"]).optional(),
  progress: z.string().optional(),
  startedAt: z.number().optional(),
  /** How many tasks of this tool have failed in a row before it, with no new event in between. */
  failures: z.int().optional(),
  /** A person must decide on it, by the deadline. It has a `decider` from their approval until it starts. */
  approval: z
    .object({
      reason: z.string(),
      deadline: z.number(),
      granted: z.boolean(),
      decider: deciderSchema.optional(),
    })
    .optional(),
  /** Its work is done elsewhere, and no job waits for it. */
  remote: remoteSchema.optional(),
});
/** A tool call, from the model's request to some time after its end. */
export type Call = z.infer<typeof callSchema>;

const storedRecordSchema = z.object({
  id: z.string(),
  /** The name of its plugin. */
  type: z.string(),
  /** The id that its plugin knows it by, if another plugin had taken that. */
  key: z.string().optional(),
  data: jsonValue,
  /** When it runs: at this time, or `now` while it does. With `never` it is only a record. */
  when: z.union([z.number(), z.enum(["now", "never"])]),
  /** The time that this run was set for. */
  due: z.number().optional(),
  /** This run is its last, and only undoes what it has set up. */
  ending: z.boolean().optional(),
  /** It was running when the agent was parked. */
  suspended: z.boolean().optional(),
  /** A worker could not read it, and has reported that. It keeps its `due` until another runs it. */
  unreadable: z.boolean().optional(),
  /** Runs in a row that have failed. */
  failures: z.int().optional(),
  outlivesTask: z.boolean().optional(),
  holdsTask: z.boolean().optional(),
});
/** A plugin's record, as the journal has it. */
export type StoredRecord = z.infer<typeof storedRecordSchema>;

/** The part of the context that the journal keeps. None of it grows with the history. */
export const storedContextSchema = z.object({
  /** It has had an event, and has not been deleted since. */
  created: z.boolean(),
  metadata: metadataSchema,
  /** The changes that events bring, by their ids, until those take effect. */
  unreadMetadata: z.array(z.object({ id: z.string(), patch: metadataSchema })),
  /** Earlier metadata that calls still run with, oldest first. Each held `through` that model call. */
  pastMetadata: z.array(z.object({ id: z.string(), through: z.int(), metadata: metadataSchema })),
  /** A turn has started, and has not ended in a reply, a failure or an interrupt. */
  turning: z.boolean(),
  /** Counts model calls, and so fences the outcome of one that was aborted. */
  turn: z.int(),
  /** The first model call of the newest turn, which gives the turn its id. */
  firstCall: z.int(),
  /** Model calls since the last reply or inbound event. It is 0 when none is due. */
  steps: z.int(),
  /** A preempt started the current model call, and that call's tools have not started. */
  preempted: z.boolean(),
  /** The owner is handing the agent over. */
  closing: z.boolean(),
  /** Owners in a row that have died with the agent at work. */
  crashes: z.int(),
  parked: z.boolean(),
  /** The id of the request to delete the agent, while that is under way. */
  deleting: z.string().nullable(),
  parent: parentSchema.nullable(),
  /** How many messages between agents have led to the current work. */
  hops: z.int(),
  /** When the earliest alarm that has been set is due. */
  alarm: z.number().nullable(),
  queue: z.array(waitingSchema),
  /** Inbound events that are in the trajectory and have not settled. */
  open: z.array(openSchema),
  calls: z.array(callSchema),
  inquiries: z.array(inquirySchema),
  /** The descendants whose tasks are over, and that have other work. */
  working: z.array(addressSchema.extend({ id: z.string() })),
  /** The place in the inbox of the last news from a descendant. */
  relayed: z.int(),
  /** The plugins' records. The key is part of the stored format. */
  chores: z.array(storedRecordSchema),
  /** Cancels that have overtaken a backlog, by their place in the inbox. Each keeps its route until it is read. */
  ahead: z.array(routeSchema.extend({ id: z.string(), mode: cancelModeSchema })),
  /** The digest of the export that it was imported from, so that another import of that changes nothing. */
  imported: z.string().nullable(),
  /** The `stopped` output in the making. */
  stop: z.object({ confirmed: z.array(z.string()), unconfirmed: z.array(z.string()) }).nullable(),
});
export type StoredContext = z.infer<typeof storedContextSchema>;

/** The limits that the chart enforces. */
export interface ChartLimits {
  batchSize: number;
  queueSize: number;
  queueBytes: number;
  stepsPerTurn: number;
  sideSessions: number;
  resultChars: number;
  contextTokens: number;
  children: number;
  recoveries: number;
  approvalMs: number;
}

export type AgentContext = StoredContext & { limits: ChartLimits };

export const newContext = (): StoredContext => ({
  created: false,
  metadata: {},
  unreadMetadata: [],
  pastMetadata: [],
  turning: false,
  turn: 0,
  firstCall: 0,
  steps: 0,
  preempted: false,
  closing: false,
  crashes: 0,
  parked: false,
  deleting: null,
  parent: null,
  hops: 0,
  alarm: null,
  queue: [],
  open: [],
  calls: [],
  inquiries: [],
  working: [],
  relayed: 0,
  chores: [],
  ahead: [],
  imported: null,
  stop: null,
});

/** Whether the model has to be called for it. */
export const wakes = (item: Waiting): boolean =>
  item.stage !== "aside" && item.stage !== "triage" && item.note === undefined && item.wakeAt === undefined;

/** Its answer is data, so it waits for a turn of its own. An unrouted message holds calls back, and cannot wait. */
export const wantsOwnTurn = (item: Waiting): boolean =>
  item.event.output !== undefined && !item.note && item.stage !== "unrouted";

/** An event belongs to the current turn if the model has read it and it waits for no preempted call. */
export const isInTurn = (open: Open, context: StoredContext): boolean =>
  open.turn <= context.turn && open.awaits.length === 0;

export const isForeground = (call: Call): boolean => call.task === undefined;

/** Whether anyone still wants its result. */
export const isWanted = (call: Call): boolean => isForeground(call) || call.task === "running";

/** Whether a halt would stop anything. */
export const hasWork = (context: StoredContext): boolean =>
  context.steps > 0 ||
  context.open.length > 0 ||
  context.calls.some(isWanted) ||
  context.queue.some((item) => item.note === undefined);

/** Whether the end of a call can matter to anything but the turn. */
export const needsReview = (context: StoredContext): boolean =>
  context.parent !== null ||
  context.deleting !== null ||
  context.inquiries.length > 0 ||
  context.calls.some(
    ({ remote, approval, sequence, phase }) => remote || approval || (sequence && phase === "held"),
  );

export const awaitsApproval = ({ phase, approval }: Call): boolean =>
  phase === "held" && approval?.granted === false;

/** None of the calls has a job in this worker, or is about to get one. */
export const needNoWorker = (calls: readonly Call[]): boolean =>
  calls.every(
    (call) => call.phase === "over" || call.remote || awaitsApproval(call) || waitsForEarlier(call, calls),
  );

const needsNoJob = ({ stage, note, event }: Waiting): boolean =>
  (stage === "queued" || stage === "unrouted") && (note !== undefined || event.expiresAt === undefined);

/** Whether nothing can happen to the agent until its inbox gets a message. It may be waiting for an approval. */
export const isAtRest = (state: AgentState, context: StoredContext): boolean =>
  (state === "idle" || state === "tool-running") &&
  context.stop === null &&
  context.deleting === null &&
  needNoWorker(context.calls) &&
  context.queue.every(needsNoJob) &&
  context.chores.every(({ when }) => when !== "now");
