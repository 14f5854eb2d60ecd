import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Address } from "../../base/address.ts";
import type { Attachment } from "../../base/attachment.ts";
import type { Clock } from "../../base/clock.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import type { Json } from "../../base/json.ts";
import type { Groups, SharedValues } from "../../bus/bus.ts";
import type { AgentEvent } from "../../machines/event.ts";
import type { Output } from "../../machines/output.ts";
import type { AgentStatus } from "../../machines/status.ts";
import type { Lifecycle } from "../../machines/step.ts";
import type { Envelope } from "../client/envelope.ts";
import type { AgentHandle } from "../client/handle.ts";
import type { AgentRef } from "../definition.ts";
import type { Limits } from "../limits.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";

type MaybePromise<Value> = Value | Promise<Value>;

/** A value that a plugin stores with an agent. */
export interface PluginRecord<Data = Json> {
  /** Unique among this plugin's records of this agent. */
  id: string;
  data: Data;
  /** When the plugin's `alarm` gets the record, in milliseconds since the Unix epoch. Default: never. */
  at?: number | undefined;
}

/** What `alarm` returns. All of it is stored in one journal entry. */
export interface AlarmResult<Data = Json> {
  /** The record's next time. With `keep` it stays, and has no time. */
  next: number | "keep" | "delete";
  /** Default: the record keeps its data. */
  data?: Data;
  event?: PluginEvent | undefined;
}

/** An event from a plugin. Without a `source`, the model reads it as data from that plugin, and not as an instruction. */
export interface PluginEvent extends Envelope {
  /** Store bytes with `attach` first. */
  attachments?: readonly Attachment[];
  /** The id of the timer that has fired. */
  timer?: string;
}

/** What `beforeTool` has against a call. `deny` gives the model its reason, and `ask` waits for a person's approval. */
export type ToolDecision = { deny: string } | { ask: string };

/** The call whose tool reads a member of its context. */
export interface PluginCall {
  id: string;
  background: boolean;
  /** Throws unless the call is running in the main turn. Call it before you change anything. */
  checkLive(): void;
}

/** A method and not a function type, so that a plugin for any data is still a `Plugin<unknown>`. */
type Method<Arguments extends unknown[], Result = void> = { call(...args: Arguments): Result }["call"];

/**
 * Adds a feature to a kind of agent: tools, prompt text, stored records, alarms and checks. The built-in timers,
 * schedules, hooks and messaging are plugins too. Only the members that it defines are ever called.
 *
 * The built-in plugins are called first, and then a definition's own, in order.
 *
 * @example
 * const reminder: Plugin<string> = {
 *   name: "reminder",
 *   on: { created: (_, agent) => agent.records.put({ id: "tip", data: "Offer a tip.", at: agent.now() + 60_000 }) },
 *   alarm: ({ data }) => ({ next: "delete", event: { source: { type: "system" }, content: data } }),
 * };
 */
export interface Plugin<Data = Json> {
  /**
   * Letters, digits, `_` and `-`. Its records are stored under this name, so never change it. `createRuntime` refuses
   * the name of a built-in plugin, such as `timer`, `hook` or `message`.
   */
  readonly name: string;
  /** Checks each record's data, synchronously. A stored record that fails is kept, and hidden from the plugin. */
  readonly schema?: StandardSchemaV1<unknown, Data>;
  /** Runs once for each kind and worker, before any agent is loaded. If it rejects, so does `createRuntime`. */
  start?(host: PluginHost): MaybePromise<void>;

  /**
   * Each model call waits for this, before the definition's functions are asked. It shares the call's `limits.modelMs`
   * with `tools` and `prompt`. If it throws, the turn fails.
   */
  beforeModel?(agent: PluginAgent<Data>, signal: AbortSignal): MaybePromise<void>;
  /**
   * Asked before each model call. A tool of the definition wins over one with the same name. If two plugins give one
   * name, the turn fails.
   */
  tools?(agent: PluginAgent<Data>): MaybePromise<readonly Tool[]>;
  /**
   * Asked before each model call, with the events that are new to the model. `system` follows the instructions.
   * `withEvents` is stored behind those events, so the prompt cache holds. It is clipped to `limits.resultChars`, and
   * ignored when there are no new events. If it throws, the turn fails.
   */
  prompt?(
    agent: PluginAgent<Data>,
    events: readonly AgentEvent[],
    signal: AbortSignal,
  ): MaybePromise<{ system?: string | undefined; withEvents?: string | undefined } | undefined>;
  /**
   * Members that it adds to `ToolContext`. Each is made when a tool first reads it.
   *
   * @example
   * declare module "safepoint" {
   *   interface ToolContext { readonly audit: (line: string) => void }
   * }
   * const toolContext: Plugin<string>["toolContext"] = {
   *   audit: (agent, call) => (line) => {
   *     call.checkLive();
   *     agent.records.put({ id: call.id, data: agent.mask(line) });
   *   },
   * };
   */
  readonly toolContext?: {
    [Name in keyof ToolContext]?: Method<[agent: PluginAgent<Data>, call: PluginCall], ToolContext[Name]>;
  };

  /**
   * Decides on an event from the inbox, perhaps more than once. Later events wait for the answer, but an interrupt
   * stops the work at once. If it throws or outlasts `limits.hookMs`, the event is rejected. It is not asked about a
   * halt, or about a sub-agent's task and report.
   */
  admit?(event: AgentEvent, agent: PluginAgent<Data>): MaybePromise<{ reject: string } | undefined>;
  /** `admit` gets only the events that have this field. */
  readonly admitField?: keyof AgentEvent;
  /**
   * Decides on a call with valid input, perhaps more than once. Plugins are asked in turn, and any `deny` wins over an
   * `ask`. If it throws or outlasts `limits.hookMs`, the call does not run.
   */
  beforeTool?(
    call: { callId: string; name: string; input: unknown; signal: AbortSignal },
    agent: PluginAgent<Data>,
  ): MaybePromise<ToolDecision | undefined>;
  /** It tells the person of approvals and questions outside the app, the sub-agents' too. Those then need not. */
  readonly notifies?: boolean;
  /** Synchronous listeners, by the type of a lifecycle event or an output. What they change is stored in the same journal entry. */
  readonly on?: {
    [Event in Lifecycle | Output as Event["type"]]?: Method<[event: Event, agent: PluginAgent<Data>]>;
  };

  /**
   * A record is due, and is in the journal. If the worker dies first, it runs again. It has `limits.toolMs`. A result
   * that is not valid counts as a failure, and none of it is stored.
   */
  alarm?(
    record: PluginRecord<Data> & { at: number },
    agent: PluginAgent<Data>,
    signal: AbortSignal,
  ): MaybePromise<AlarmResult<Data>>;
  /** The record's next time after `alarm` has failed. Default: a retry, after 5 s at first and six hours at most. */
  afterFailure?(record: PluginRecord<Data>, agent: PluginAgent<Data>): AlarmResult["next"] | undefined;
  /**
   * Undoes what a record has set up elsewhere, when it or its agent is deleted. It runs at least once, and has
   * `limits.toolMs`. If the record is put again before this has started, it is not called.
   */
  cleanup?(record: PluginRecord<Data>, agent: PluginAgent<Data>): MaybePromise<void>;
  /** Its records stay when a sub-agent's task ends, and a delete waits for an alarm that is running. */
  readonly outlivesTask?: boolean;
  /** While it has a record, a sub-agent that is idle does not report: its task is not over. A halt still ends it. */
  readonly holdsTask?: boolean;

  /**
   * Synchronous handlers for the handle's `command()`. Commands are stored, and run in order with the agent's events.
   * If one throws, there is an `error` output, and its changes so far stay.
   */
  readonly commands?: Record<string, Method<[body: Json, agent: PluginAgent<Data>]>>;
  /** These commands do no harm when they run twice, so they may also run ahead of a backlog. */
  readonly idempotentCommands?: readonly string[];
  /** Handlers for the handle's `query()`. They get a copy of the records, so no agent is loaded. */
  readonly queries?: Record<string, Method<[body: Json, records: PluginRecord<Data>[]], Json>>;
}

/**
 * One agent, as a plugin sees it. Use it while one of the plugin's members or tools runs. Later the agent may be
 * at rest or deleted, and a change then throws.
 */
export interface PluginAgent<Data = Json> extends AgentRef {
  /** Reads show all earlier writes. A reset keeps the records, and a delete removes them. */
  readonly records: {
    /** In the order in which they were first put. */
    list(): PluginRecord<Data>[];
    get(id: string): PluginRecord<Data> | undefined;
    /** Replaces the record with that id. A new `at` wins over the `next` and `data` of an alarm that is running for it. */
    put(record: PluginRecord<Data>): void;
    /**
     * It aborts the record's running `alarm` and drops the result, so an alarm should return `next: "delete"` instead.
     */
    delete(id: string): void;
  };
  /** `new` until its first event, and `finished` once a sub-agent's task is over. */
  readonly stage: "new" | "active" | "finished" | "deleting";
  /** It has no turn, is not parked, and its worker is not closing. */
  readonly isIdle: boolean;
  /** An ancestor has a plugin that `notifies`, so the person hears of this agent's approvals and questions from there. */
  readonly ancestorNotifies: boolean;
  readonly limits: Readonly<Limits>;
  /** Values on the bus, which all agents and workers see. */
  readonly shared: SharedValues;
  now(): number;
  status(): AgentStatus;
  /** The events that the model has not read yet. */
  waitingEvents(): AgentEvent[];
  /** The same agent, as another of its plugins sees it. */
  for<Other>(plugin: Plugin<Other>): PluginAgent<Other>;

  /** Gives the agent an event, as if it had come through the inbox, but without asking `admit`. */
  send(event: PluginEvent): void;
  /** Adds an output: one of the plugin's own, an error, or a message to the person. A question has the id of its task. */
  emit(
    output:
      | { type: "plugin"; name: string; data: Json }
      | { type: "error"; code: string; message: string }
      | { type: "outgoing"; message: InboxItem },
  ): void;
  /** As the handle's `heard`, but at once. It returns whether the model has that message. */
  heard(part: { messageId: string; chars: number }): boolean;
  /** Tells a sub-agent's parent how its task is going. The parent reads that in its next turn, and is not woken. */
  progress(text: string): void;
  /** As the tool `cancel_task`. It also withdraws a task's question, or its request for approval. */
  cancelTask(id: string): void;
  /** For an `alarm`: deletes the agent if its tree has been idle for `ms`, and gives 0. Otherwise gives the time left. */
  deleteIfIdle(ms: number): Promise<number>;
  /** Resolves once all changes so far are in the journal. Await it before a side effect that must not happen twice. */
  commit(): Promise<void>;
  /** Has the model answer an event with read-only tools, leaving no trace but `usage`. It gives nothing if the model must act. */
  sideSession(options: {
    event: PluginEvent;
    /** What the model is told about the session. */
    briefing?: string;
    purpose?: "heartbeat" | "plugin";
    signal: AbortSignal;
  }): Promise<string | undefined>;

  /** Resolves once `test` passes, the signal aborts or the agent leaves this worker. It is tried after each change. */
  until(test: () => boolean, signal?: AbortSignal): Promise<void>;
  /** Runs work on the runtime's clock. It rejects as soon as the time is up or the signal aborts, and aborts the work. */
  withTimeout<Result>(
    options: { ms: number; signal?: AbortSignal },
    work: (signal: AbortSignal) => MaybePromise<Result>,
  ): Promise<Result>;
  /** Stores a file with the agent. */
  attach(file: { name: string; mediaType: string; data: Uint8Array }): Promise<Attachment>;
  /** The bytes of a stored file, if there is one. */
  open(attachment: { blob: string }): Promise<Uint8Array | undefined>;
  /** A copy with references in place of the person's secret answers. Use it on a tool's text before you store that. */
  mask<Value>(value: Value): Value;
}

/** One kind on one worker, as a plugin's `start` sees it. */
export interface PluginHost {
  readonly kind: string;
  readonly clock: Clock;
  /** Aborts when the runtime closes. */
  readonly signal: AbortSignal;
  readonly shared: SharedValues;
  /** Groups that a worker belongs to while it runs. */
  readonly groups: Groups;
  /**
   * Runs `callback` once the worker's kinds can receive events. `createRuntime` waits for it. Send events and create
   * agents from there, and not from `start` itself.
   */
  onServing(callback: () => Promise<void>): void;
  agent(kind: string, name: string): AgentHandle;
  list(options: { kind: string }): Promise<Address[]>;
  limitsOf(kind: string): Readonly<Limits>;
  /** Creates an agent of the kind without an event, unless it exists. */
  create(name: string): Promise<void>;
  /** The kind's agents that are at work on this worker. */
  activeAgents<Data>(plugin: Plugin<Data>): PluginAgent<Data>[];
  /** Logs an error that no caller would see. */
  report(error: unknown): void;
}
