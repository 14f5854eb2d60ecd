import type { AgentHandle, Envelope, Plugin } from "../../actors/index.ts";
import type { Address } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import type { Json } from "../../base/json.ts";

/** Something that happened in the world. It has no strategy: nothing in a payload may raise its own urgency. */
export interface ChannelEvent<Content = unknown> {
  /** The same each time that the source gives this event, to any worker, so that a repeat is dropped. Any length. */
  id: string;
  /** `type` is the channel's to choose, and never the payload's. Details, such as `sender`, are shown to the model. */
  source: { type: string; [detail: string]: unknown };
  content: Content;
  /** Shown to the model. The runtime removes `priority` and `target` from it. */
  context?: Record<string, unknown>;
  attachments?: Envelope["attachments"];
  /**
   * Mail addresses, which stand for the agents whose `identity` declares them. If the channel's `to` names no
   * agent, those of `to` get the event. That of `from` never gets it. The model is not shown these.
   */
  parties?: { from?: string; to: readonly string[] };
  /**
   * The tenant that the sender has proved to be. A `to` function and subscriptions then reach only an agent whose
   * name is the tenant's, or starts with it and `/`.
   */
  tenant?: string;
}

/** A method and not a function type, so that a channel of any content is still a `Channel`. */
type Router<Content> = {
  route(event: ChannelEvent<Content>): Address | undefined | Promise<Address | undefined>;
}["route"];

/** A value, or a function that gives it, or none, for each event. */
type PerEvent<Value, Content> =
  Value | { of(event: ChannelEvent<Content>): Value | undefined | Promise<Value | undefined> }["of"];

/** The options that every channel takes. */
export interface ChannelOptions<Content = unknown> {
  /** Letters, digits, `_` and `-`. It is unique in a runtime, and the same on every worker. */
  name?: string;
  /** The agent that gets each event, or a function that picks one, or none. */
  to?: Address | Router<Content>;
  /** Merged into an agent's metadata when its model reads the event. A payload's own `metadata` key is only content. */
  metadata?: PerEvent<Record<string, unknown>, Content>;
  /** An event that fails it is acknowledged, and wakes nobody. */
  filter?(event: ChannelEvent<Content>): boolean | Promise<boolean>;
  /** An event that passes it preempts, whatever `record` and `waitMs` say. */
  urgent?(event: ChannelEvent<Content>): boolean | Promise<boolean>;
  /** The event wakes nobody, and the model reads it in its next turn. */
  record?: PerEvent<boolean, Content>;
  /** The event wakes nobody for this long, so that later ones join it in one turn. At most 24 hours. */
  waitMs?: PerEvent<number, Content>;
  /** A key. The event takes the place of an unread one from this channel with the same key and `source`. */
  replaces?: PerEvent<string | number, Content>;
  /** Says what the channel carries, for the model of an agent that may subscribe to it. */
  description?: string;
}

/** Parts the options that every channel takes, but for `name`, from a channel's own. */
export function splitOptions<Content, Options>(options: Options & ChannelOptions<Content>) {
  const { to, metadata, filter, urgent, record, waitMs, replaces, description, ...own } = { ...options };
  const common: ChannelOptions<Content> = {
    to,
    metadata,
    filter,
    urgent,
    record,
    waitMs,
    replaces,
    description,
  };
  return [common, own] as const;
}

/** A source of events. Every worker runs every channel that it is given. */
export interface Channel<Content = unknown> extends ChannelOptions<Content> {
  name: string;
  /** Added to each kind of the runtime, for what must happen where the agent runs, such as sending its replies back. */
  readonly plugins?: readonly Plugin<unknown>[];
  /**
   * Listens until `link.signal` aborts, and resolves when it has let go of everything. If it ends
   * sooner, that is reported, and it is run again with backoff. But if it rejects with `invalid_config`
   * before it has ever been ready, `createRuntime` rejects.
   */
  run(link: ChannelLink<Content>): Promise<void>;
}

/** What the runtime gives a channel, anew for each run. */
export interface ChannelLink<Content = unknown> {
  readonly signal: AbortSignal;
  readonly clock: Clock;
  /** Says that the channel is listening. `createRuntime` waits for this, or for the first failure. */
  ready(): void;
  /** For a channel that reconnects by itself: `runtime.health()` shows it as down until the next `ready()`. */
  down?(cause: unknown): void;
  /**
   * Filters and routes the event, and resolves once it is stored for each of its agents: acknowledge the
   * source only then. Content that is too large for one event is clipped. After a rejection, have the
   * source give it again, unless the code is `invalid_event`, which no retry would mend.
   */
  deliver(event: ChannelEvent<Content>): Promise<void>;
  /** Whether any agent's `identity` declares this mail address. */
  isDeclared(email: string): Promise<boolean>;
  /** A handle, for what is no event, such as a decision on an approval. */
  agent(kind: string, name: string): AgentHandle;
  /** Reports a failure that the channel gets over by itself. */
  report(error: unknown): void;
  /** Small values that outlive the process, such as a cursor. All workers share them, and the last write wins. */
  readonly state: {
    get(key: string): Promise<Json | undefined>;
    /** `undefined` removes the key. */
    set(key: string, value: Json | undefined): Promise<void>;
    values(): Promise<Json[]>;
  };
}
