import type { Address } from "../base/address.ts";
import type { Attachment } from "../base/attachment.ts";
import type { Json } from "../base/json.ts";
import type {
  AgentContext,
  Call,
  CancelMode,
  Note,
  Parent,
  Remote,
  StoredRecord,
  Verdict,
} from "./context.ts";
import type { DataReply } from "./data-reply.ts";
import type { AssistantEntry, Entry } from "./entry.ts";
import type { AgentEvent, CallStatus, Metadata, Route, TaskNews } from "./event.ts";
import type { Outcome, OutputBody } from "./output.ts";
import type { OpenQuestion, Relay } from "./relay.ts";

/** What the chart must know of the tool that a call names. */
export type CallTraits = Pick<
  Call,
  "readOnly" | "repeatable" | "background" | "sequence" | "waits" | "fingerprint" | "fault" | "failures"
>;

type Decided = { approved: boolean; decider: NonNullable<NonNullable<Call["approval"]>["decider"]> };

export type ChartEvent =
  // The strategies. A cancel that overtakes a backlog is sent twice: at once with `ahead`, and with
  // `again` when the inbox reaches its event.
  | {
      type: "cancel";
      mode: CancelMode;
      event?: AgentEvent;
      ahead?: Route & { id: string };
      /** Who has sent a cancel that comes ahead of its event. */
      sender?: Pick<AgentEvent, "source" | "parent"> | undefined;
      again?: boolean;
      byVerdict?: boolean;
      failure?: string;
    }
  | { type: "queue"; event: AgentEvent; awaitVerdict?: boolean; unrouted?: boolean }
  | { type: "parallel"; event: AgentEvent; byVerdict?: boolean }
  | { type: "record"; event: AgentEvent; note: Note; data?: Json | undefined }
  // As `queue`, but it wakes nobody yet.
  | { type: "hold"; event: AgentEvent; stage: "queued" | "routing" | "triage"; until: number }
  // The outcomes of jobs.
  | {
      type: "model.done";
      turn: number;
      message: AssistantEntry;
      traits: CallTraits[];
      report?: Parent["report"];
      /** What the reply gives the events that want data. */
      data?: DataReply | undefined;
      /** The events that the model's server refused, which the message therefore does not answer. */
      refused?: { ids: string[]; reason: string } | undefined;
    }
  | { type: "model.failed"; turn: number; code: string; message: string }
  | { type: "router.done"; id: string; verdict: Verdict }
  | { type: "journal.done"; calls: string[]; now: number }
  | { type: "inbox.done" }
  | { type: "grace.over" }
  | {
      type: "tool.done";
      id: string;
      status: Exclude<CallStatus, "background" | "aborted">;
      text: string;
      images?: Attachment[] | undefined;
    }
  | { type: "tool.notice"; id: string; text: string }
  | { type: "tool.progress"; id: string; text: string }
  | { type: "tool.deferred"; id: string; remote: Remote }
  | { type: "tool.spawn"; id: string; remote: Remote; input: string }
  | { type: "task.cancel"; id: string }
  | { type: "approval.needed"; id: string; reason: string; deadline: number }
  // Without `restarts`, a run that is under way goes on.
  | { type: "plugin.put"; record: StoredRecord; restarts?: boolean }
  | { type: "plugin.drop"; id: string }
  // From the inbox, beside the strategies.
  | ({ type: "task.news"; content: Json } & TaskNews)
  | { type: "adopted"; parent: Pick<Parent, "kind" | "name" | "task" | "depth" | "root" | "notifies"> }
  | { type: "alarm"; now: number }
  | ({ type: "approval.given"; id: string } & Decided)
  | { type: "relay"; news: Relay; from?: { child: Address; seq: number; now: number } }
  | { type: "inquiry.forward"; id: string; response: Decided | { text: string } }
  | { type: "withdraw"; id: string }
  | { type: "created" }
  | { type: "reset" }
  // `calls` are those of the dropped turns.
  | { type: "rewind"; calls: string[]; entries: Entry[]; outputs: OutputBody[] }
  | { type: "resume" }
  | { type: "delete"; id: string }
  // From the owner.
  | { type: "metadata"; patch: Metadata; whenRead?: string | undefined }
  | { type: "closing" }
  | { type: "recovered" }
  | { type: "cleared"; crashes: number }
  | { type: "erased"; id: string }
  // Raised by the chart itself.
  | { type: "review" }
  | { type: "queue.changed" }
  | { type: "calls.done" };

export type ChartEventOf<Type extends ChartEvent["type"]> = Extract<ChartEvent, { type: Type }>;

/** All that the chart asks of the world, by name and parameters. The agent actor provides them. */
export interface Effects {
  /** Adds to the trajectory. */
  append: Entry;
  /** Sends an output once the journal has it. */
  publish: OutputBody;
  callModel: { turn: number };
  abortModel: { mode: CancelMode };
  askRouter: AgentEvent;
  abortRouter: { id: string };
  startSide: AgentEvent;
  abortSide: { id: string };
  /** Answers with `journal.done` once these calls are durable and the inbox has been read. */
  prepareCalls: Call[];
  startTool: Call;
  abortTool: { id: string };
  /** Answers with `inbox.done` once the stored events up to the interrupt have been read. */
  readInbox: undefined;
  /** Answers with `record` when the event expires. */
  watchExpiry: AgentEvent;
  forgetExpiry: { id: string };
  /** Answers with `grace.over` after the grace period. */
  startGrace: undefined;
  endGrace: undefined;
  /** Answers with `plugin.put` or `plugin.drop`. */
  runRecord: { id: string };
  abortRecord: { id: string };
  /** Tells the plugins and telemetry. */
  notify: Lifecycle;
  /** A call has its result, or was closed without one. `call` is its state before that. */
  callEnded: { call: Call; status: CallStatus; text: string };
  startChild: { call: Call; metadata: Metadata };
  /** Halts a child, or runs a tool's `cancel`. A `task.news` confirms it. */
  stopRemote: Call;
  /** Gives a tool the outcome of the child that it awaits. */
  childEnded: { id: string; ok: boolean; content: Json };
  report: { parent: Parent; status: TaskNews["status"]; content: Json };
  /** Tells the parent, if there is one. */
  relay: Relay;
  /** Gives a child the person's response to an inquiry that came through it. */
  respond: { to: Address } & Omit<ChartEventOf<"inquiry.forward">, "type">;
  haltDescendant: Address;
  /** Answers with `alarm`, through the inbox, so that the agent need not stay in memory. */
  setAlarm: { at: number };
  /** Answers with `erased` once all that came before the request to delete has been sent. */
  erase: { id: string };
  /** Removes all that is stored of the agent, and has its children do the same. */
  forget: { id: string };
}

/** What a rule gets: the context to change, and ways to ask for effects and to raise events. */
export interface Step {
  /** A shallow copy: assign to its fields, and never change what they hold. */
  readonly context: AgentContext;
  do<Name extends keyof Effects>(
    effect: Name,
    ...params: Effects[Name] extends undefined ? [] : [Effects[Name]]
  ): void;
  /** Handled after the current event, and before any from outside. */
  raise(event: ChartEvent): void;
}

/** The list with `item` in place of the one that has its id, or at the end if none has. */
export function upsert<Item extends { id: string }>(list: readonly Item[], item: Item): Item[] {
  const index = list.findIndex(({ id }) => id === item.id);
  return index < 0 ? [...list, item] : list.with(index, item);
}

/** A step in an agent's life that has no output of its own. */
export type Lifecycle =
  // `loaded`: a worker has read it from the journal, as after a restart or a rest.
  | { type: "created" | "loaded" | "metadataChanged" | "turnStarted" | "deleting" }
  | ({ type: "turnEnded" } & Outcome)
  | { type: "interrupted"; mode: CancelMode }
  // A descendant's question.
  | { type: "questionAsked" | "questionEnded"; question: OpenQuestion }
  // `taskStartedAt` is set for a task whose result goes to the model.
  | {
      type: "callEnded";
      callId: string;
      name: string;
      status: CallStatus;
      text: string;
      taskStartedAt?: number;
    };
