import { z } from "zod";
import type { AgentKey, Lane } from "../base/address.ts";
import type { Clock } from "../base/clock.ts";
import type { SafepointError } from "../base/error.ts";
import type { Json } from "../base/json.ts";
import type { TraceHeaders } from "../base/trace.ts";
import type { JournalEntry } from "../machines/journal/commit.ts";
import type { Delta, Output } from "../machines/output.ts";
import type { Catalog } from "./catalog.ts";
import type { HealthReason } from "./health.ts";

/** Where agents' events, journals and outputs live: `memoryBus()`, `embeddedBus()` or `natsBus()`. */
export interface Bus {
  /** Called once by each runtime. */
  connect(host: Host): Promise<BusConnection>;
  /** Where its data lives, so that a reloaded module finds its earlier runtime. An `exclusive` place opens only once. */
  readonly place?: { name: string; exclusive?: boolean };
}

export interface Host {
  readonly clock: Clock;
  /** The kinds that it is about to serve, so that the bus can tell at once whether all of them fit. */
  readonly kinds?: readonly string[];
  /** Takes the errors that no caller would see. */
  report(error: unknown): void;
  /** Takes the news that a reported fault is over. */
  inform?(message: string): void;
}

export interface BusMessage {
  lane: Lane;
  body: Uint8Array;
  /** The event's id, if its body names none. */
  id?: string | undefined;
  trace?: TraceHeaders | undefined;
  /** When the bus took it, on the host's clock, if the bus can tell. */
  sentAt?: number | undefined;
}

/** A message in an inbox. `seq` rises with each one, though not always by 1. */
export type StoredMessage = BusMessage & { seq: number };

/** A message that was sent with no id is known by its place in the inbox. */
export const idOf = ({ id, seq }: Pick<StoredMessage, "id" | "seq">): string => id ?? `inbox:${seq}`;

/** Tells a listener that live updates may have been lost. */
export const GAP = "gap";
export type Listener = (update: Output | Delta | typeof GAP) => void;

/** Hears a whole bus. On a bus within the process it runs in the agents' own time, so it must be quick, and never throw. */
export interface BusObserver {
  hear(agent: AgentKey, update: Output | Delta | typeof GAP): void;
  /** The bus has gone out of reach, or is back. What was emitted meanwhile is not heard. */
  link(up: boolean): void;
}

export interface JournalTail {
  entries: JournalEntry[];
  position: number;
}

/** One runtime's use of a bus. Each method rejects with a `SafepointError`. */
export interface BusConnection {
  /**
   * Resolves with its `seq` once the message is stored. Messages to one agent are stored in the order of these calls. A bus within
   * one process refuses a kind that only an earlier process has served, unless the message `mayWait` for its worker.
   * Only an agent's outbox gives `options`. Its messages wait while the store is full, and keep their order only among themselves.
   */
  publish(
    agent: AgentKey,
    message: BusMessage,
    options?: { from?: AgentKey; mayWait: boolean },
  ): Promise<number>;
  /** Some of the inbox's messages after `after`, as `Lease.read` gives them. Those that the agent has read may be gone. */
  messages(agent: AgentKey, after: number): Promise<StoredMessage[]>;
  /** Stores a message for the inbox at a time on the host's clock. It may come late, or more than once. */
  schedule(agent: AgentKey, message: BusMessage, at: number): Promise<void>;
  /** The agents of a kind whose newest entry is `listed`, in any order. */
  list(kind: string): Promise<AgentKey[]>;
  /** The agents of a kind with a message in their inbox, read or not, in any order. */
  addressed(kind: string): Promise<AgentKey[]>;
  readonly catalog: Catalog;
  /** The kinds that a worker has ever served, in any order. */
  kinds(): Promise<string[]>;
  /** Whether a worker, in any process, is taking the kind's events now. */
  isServed(kind: string): Promise<boolean>;
  /** What keeps this connection from working now. It may reject with the one cause, and may not end. */
  problems(): Promise<HealthReason[]>;
  /** Where a caller's use of the bus fails quickly in an outage, agents and plugins use these, which wait longer. */
  readonly forAgents?: Partial<BusConnection>;
  /** As `listen`, for every agent of every kind. */
  observe(observer: BusObserver): () => void;
  /** Passes on what the owner emits from now on, in order. Returns a function that stops it. */
  listen(agent: AgentKey, listener: Listener): () => void;
  /** The stored outputs with a `seq` above `after`, oldest first. It waits for any that a listener may have heard. */
  outputs(agent: AgentKey, range: { after: number; limit: number }): Promise<Output[]>;
  /** The `seq` of the newest stored output, or 0. It waits as `outputs` does, unless it `mayLag`. */
  lastOutput(agent: AgentKey, options?: { mayLag: boolean }): Promise<number>;
  /** The entries from the last snapshot on. */
  journal(agent: AgentKey): Promise<JournalEntry[]>;
  /**
   * The entries since the `position` that an earlier call gave, or since 0. If a snapshot is among them,
   * they start at the last one.
   */
  journalAfter(agent: AgentKey, position: number): Promise<JournalTail>;
  /** The answer of the agent's owner, or `undefined` if it has none. */
  askOwner(agent: AgentKey, question: unknown): Promise<unknown>;
  /** Blobs belong to one agent, and are named by the SHA-256 of their bytes. One that `waits` outlasts a full store. */
  putBlob(agent: AgentKey, bytes: Uint8Array, options?: { waits: boolean }): Promise<string>;
  getBlob(agent: AgentKey, name: string): Promise<Uint8Array | undefined>;
  /** The names of the agent's blobs, in any order. */
  blobs(agent: AgentKey): Promise<string[]>;
  /**
   * Takes an agent that is not listed from any owner, and gives its lease to `own`. It rejects with `fenced` if the
   * agent is listed. The kind needs no worker, and can receive messages that `mayWait` from then on.
   */
  claim(agent: AgentKey, own: Worker["own"]): Promise<void>;
  readonly shared: SharedValues;
  /** Changes a shared value atomically, and resolves with the new one. If another writer comes first, `change` runs again. */
  updateShared(group: string, key: string, change: (value: Json | undefined) => Json): Promise<Json>;
  /** As `shared`, for what matters only while its writer runs. A bus within one process forgets these when that ends. */
  readonly notes: SharedValues;
  readonly groups: Groups;
  /**
   * For an agent whose delete was refused as `bus_full`: removes its outputs, attachments and read messages, and
   * `also` its unread events, or all of its journal but the last entry. After that it can only be deleted.
   */
  makeRoom?(agent: AgentKey, options: { also: "unread" | "journal" | undefined }): Promise<void>;
  /** Resolves once the kind can receive events. From then on `worker` is given agents that have work. */
  serve(kind: string, worker: Worker): Promise<void>;
  /** Gives this connection's workers no more agents and no more requests. */
  drain(): Promise<void>;
  /** Called after `drain`, once every lease has been released. */
  close(): Promise<void>;
}

/** Small values that belong to no agent. The last write wins. */
export interface SharedValues {
  get(group: string, key: string): Promise<Json | undefined>;
  /** `undefined` removes the key. */
  set(group: string, key: string, value: Json | undefined): Promise<void>;
  values(group: string): Promise<Json[]>;
}

/** A kind, and a name of letters and digits. */
export type Group = `${string}.${string}`;

/** How workers learn which others are running. Nothing is stored. */
export interface Groups {
  /** The connection is a member until it drains. `onCall` also runs when a call may have been missed, and never throws. */
  join(group: Group, onCall: () => void): void;
  /** Calls each member, and resolves with whether any has answered. */
  call(group: Group): Promise<boolean>;
}

export interface Worker {
  /** The worker owns this agent until it releases the lease or is evicted. */
  own(lease: Lease): Owner;
  /** Throws if the agent must wait for a newer worker, unless it is to be deleted. */
  check(agent: AgentKey, journal: readonly JournalEntry[]): void;
  /** The requests that it answers, each by the word in its subject. */
  readonly verbs: readonly string[];
  /** Answers a plain client's request with JSON. It never rejects. */
  request(verb: string, agent: AgentKey, body: Uint8Array, trace?: TraceHeaders): Promise<unknown>;
}

/** The bus's view of a running agent. No method throws. */
export interface Owner {
  /** The inbox has this message. A notice may repeat, or be for a message that has been read. */
  notify(seq: number, lane: Lane): void;
  answer(question: unknown): Promise<unknown>;
  /** The agent has a new owner. The lease is already void. */
  evict(reason: SafepointError): void;
}

/**
 * The right to run one agent. Its methods outlast passing faults by themselves, so after a rejection
 * the owner must abort its jobs and release it. Whoever owns the agent next resumes from the journal.
 */
export interface Lease {
  readonly agent: AgentKey;
  /** An earlier owner may have died with the agent, so the agent may be what killed it. */
  readonly inherited: boolean;
  /** The entries from the last snapshot on. Before it resolves, it notifies the owner of the newest message of each lane. */
  load(): Promise<JournalEntry[]>;
  /** Some of the messages after `after`, in order with none skipped, and a few MB at most. Empty only if there are none. */
  read(after: number, lane?: "interrupt"): Promise<StoredMessage[]>;
  /** Resolves once the entry is durable, or rejects with `fenced` if another owner has written. One at a time. */
  append(entry: JournalEntry): Promise<void>;
  /** Stores the outputs, and passes everything to the listeners in order. One at a time. */
  emit(updates: readonly (Output | Delta)[]): Promise<void>;
  /** Passes a delta to the listeners at once. */
  emitDelta(delta: Delta): void;
  /**
   * Removes all that the last snapshot does not hold: older entries, blobs, read messages, outputs up to `seq`.
   * It spares the blobs that `keep` names, and any that is put once `keep` has been called.
   */
  erase(seq: number, keep?: () => Promise<ReadonlySet<string>>): Promise<void>;
  /** If the agent has work or unread messages, the bus gives it to a worker again. */
  release(): void;
}

/** Options that every bus takes. */
export interface BusOptions {
  /** How many outputs are kept for each agent. `history()` reads them too. Default: all. */
  retainOutputs?: number;
}

export const busSchema = z.custom<Bus>(
  (bus) => typeof (bus as Partial<Bus> | undefined)?.connect === "function",
  "expected memoryBus(), embeddedBus({ dir }) or natsBus({ servers })",
);

/** Looks through the messages after `cursor`, a page at a time, and leaves them unread. */
export async function* unreadMessages(
  lease: Pick<Lease, "read">,
  cursor: number,
): AsyncGenerator<StoredMessage> {
  for (let page = await lease.read(cursor); page.length > 0; ) {
    yield* page;
    page = await lease.read(page.at(-1)?.seq ?? cursor);
  }
}
