import type { AgentKey } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import type { BusConnection } from "../../bus/bus.ts";
import { Feed } from "../../bus/feed.ts";
import { RepeatChecker } from "../../bus/repeat-checker.ts";
import { upload } from "../../bus/uploads.ts";
import { replayOrSalvage } from "../../machines/journal/salvage.ts";
import type { Outcome } from "../../machines/output.ts";
import { type Answer, answerQuestion, type Question } from "../../machines/status.ts";
import type { Telemetry } from "../observer.ts";
import type { MessageWithBlobs } from "./envelope.ts";

export interface OutputsOptions {
  after?: number | undefined;
  signal?: AbortSignal | undefined;
  /** With `after`, it is called once you have read all that was stored, and the reply so far. */
  onCaughtUp?: (() => void) | undefined;
}

interface Asker {
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

/** All who wait for one agent's events to settle share one feed. */
interface Watch {
  feed: Feed;
  askers: Map<string, Set<Asker>>;
}

const closedError = (more = "Make a new one."): SafepointError =>
  new SafepointError("closed", `The runtime is closed. ${more}`);

const outcomeIn = ({ status, text, data }: Outcome): Outcome =>
  data === undefined ? { status, text } : { status, text, data: structuredClone(data) };

/** Talks to agents through the bus alone, so it is the same whichever worker has them. */
export class Client {
  readonly telemetry: Telemetry;
  readonly clock: Clock;
  readonly repeats: RepeatChecker;
  readonly #bus: BusConnection;
  readonly #feeds = new Set<Feed>();
  readonly #watches = new Map<AgentKey, Watch>();
  readonly #lines = new Map<AgentKey, Promise<unknown>>();
  readonly #posts = new Set<Promise<unknown>>();
  readonly #rewinds = new Map<AgentKey, Promise<unknown>>();
  #closed = false;

  constructor(bus: BusConnection, { telemetry, clock }: { telemetry: Telemetry; clock: Clock }) {
    this.clock = clock;
    this.telemetry = telemetry;
    this.#bus = bus;
    this.repeats = new RepeatChecker(
      bus,
      async (agent, ids) => (await this.inspect(agent, { taken: ids })).taken,
    );
  }

  get isClosed(): boolean {
    return this.#closed;
  }

  get bus(): BusConnection {
    if (this.#closed) throw closedError();
    return this.#bus;
  }

  /**
   * Stores a message, and resolves with its `seq`. Messages keep the order of these calls, however long each takes to write.
   * One with no trace context gets that of the caller's active span.
   */
  async post(
    agent: AgentKey,
    write: (bus: BusConnection) => MessageWithBlobs | Promise<MessageWithBlobs>,
  ): Promise<number> {
    const { bus } = this;
    const trace = this.telemetry.activeTrace();
    const sent = Promise.resolve(this.#lines.get(agent)).then(async () => {
      const { blobs, ...message } = await write(bus);
      const endUpload = blobs?.length ? await upload(bus, agent, blobs) : undefined;
      // An embedded bus loads the agent from within this call.
      const stored = trace
        ? this.telemetry.untraced(() => bus.publish(agent, { ...message, trace: message.trace ?? trace }))
        : bus.publish(agent, message);
      // A delete that is next in line must not find the note of this event's upload.
      if (endUpload) await stored.finally(endUpload);
      return { stored };
    });
    const line = sent.catch(() => {});
    const stored = sent.then((message) => message.stored);
    this.#lines.set(agent, line);
    this.#posts.add(stored);
    try {
      return await stored;
    } finally {
      this.#posts.delete(stored);
      if (this.#lines.get(agent) === line) this.#lines.delete(agent);
    }
  }

  /** Stores a message with `post`, and waits for its event to settle. */
  ask(
    agent: AgentKey,
    options: { id: string; mayRepeat: boolean; signal?: AbortSignal | undefined; post(): Promise<unknown> },
  ): Promise<Outcome> {
    const { id, mayRepeat, signal, post } = options;
    signal?.throwIfAborted();
    const { feed, askers } = this.#watch(agent);
    let asker: Asker;
    const outcome = new Promise<Outcome>((resolve, reject) => {
      // Until a rewind has ended, the id is that of the event that it drops.
      let rewind = mayRepeat ? this.#rewinds.get(agent) : undefined;
      asker = { resolve: (outcome) => rewind ?? resolve(outcome), reject };
      askers.set(id, (askers.get(id) ?? new Set()).add(asker));
      post()
        .then(async () => {
          if (rewind) await rewind;
          rewind = undefined;
          return mayRepeat ? this.#earlierOutcome(agent, id) : undefined;
        })
        .then((earlier) => earlier && resolve(earlier), reject);
    });
    const abort = (): void => asker.reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    return outcome.finally(() => {
      signal?.removeEventListener("abort", abort);
      askers.get(id)?.delete(asker);
      if (askers.get(id)?.size === 0) askers.delete(id);
      if (askers.size === 0) feed.abort();
    });
  }

  /** An `ask` from now on takes no outcome from before the end of this rewind. */
  reusesIdsAfter(agent: AgentKey, rewind: Promise<void>): void {
    const ended: Promise<unknown> = rewind
      .catch(() => {})
      .then(() => this.#rewinds.get(agent) === ended && this.#rewinds.delete(agent));
    this.#rewinds.set(agent, ended);
  }

  /** Resolves once the rewinds so far have ended. */
  rewindsOf(agent: AgentKey): Promise<unknown> | undefined {
    return this.#rewinds.get(agent);
  }

  /** Whether a call here waits for an event or a command to the agent. */
  awaits(agent: AgentKey): boolean {
    return this.#watches.has(agent);
  }

  /** Resolves once the messages so far have gone to the bus, and the rewinds among them have ended. */
  async sentTo(agent: AgentKey): Promise<void> {
    await Promise.all([this.#lines.get(agent), this.#rewinds.get(agent)]);
  }

  follow(
    agent: AgentKey,
    options: Omit<OutputsOptions, "signal"> & { deltas: boolean; onEnd?(): void },
  ): Feed {
    const feed: Feed = new Feed({
      bus: this.bus,
      agent,
      after: options.after,
      onCaughtUp: options.onCaughtUp,
      inspect: options.deltas ? () => this.inspect(agent, { drafts: true }) : undefined,
      onEnd: () => {
        this.#feeds.delete(feed);
        options.onEnd?.();
      },
    });
    this.#feeds.add(feed);
    return feed;
  }

  async inspect(agent: AgentKey, question: Question = {}): Promise<Answer> {
    const answer = (await this.bus.askOwner(agent, question)) as Answer | undefined;
    return (
      answer ??
      answerQuestion(question, replayOrSalvage(await this.bus.journal(agent), Number.POSITIVE_INFINITY))
    );
  }

  /** As `inspect`, for a caller who must not take what was saved of a damaged journal for the whole. */
  async inspectWhole(agent: AgentKey, question: Question = {}): Promise<Answer> {
    const answer = await this.inspect(agent, question);
    if (answer.damage) throw new SafepointError("unreadable_journal", answer.damage);
    return answer;
  }

  /** Resolves once the messages under way have been stored, or have failed. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#posts);
  }

  close(): void {
    this.#closed = true;
    for (const feed of this.#feeds) feed.end();
  }

  #watch(agent: AgentKey): Watch {
    const known = this.#watches.get(agent);
    if (known) return known;
    const watch: Watch = {
      feed: this.follow(agent, { deltas: false, onEnd: () => this.#watches.delete(agent) }),
      askers: new Map(),
    };
    this.#watches.set(agent, watch);
    const rejectAll = (error: () => unknown): void => {
      for (const askers of watch.askers.values()) for (const { reject } of askers) reject(error());
    };
    const read = async (): Promise<void> => {
      for await (const update of watch.feed) {
        if (update.type !== "settled") continue;
        for (const { resolve } of watch.askers.get(update.id) ?? []) resolve(outcomeIn(update));
      }
    };
    read().then(
      () =>
        rejectAll(() => closedError("The event may be stored: ask again with its id to get its outcome.")),
      (error: unknown) => rejectAll(() => error),
    );
    return watch;
  }

  /** The outcome of an event that settled before anyone here was listening. */
  async #earlierOutcome(agent: AgentKey, id: string): Promise<Outcome | undefined> {
    const { settledAt } = await this.inspect(agent, { event: id });
    if (settledAt === undefined) return undefined;
    const [output] = await this.bus.outputs(agent, { after: settledAt - 1, limit: 1 });
    // It is not stored yet, so the feed will bring it.
    if (!output) return undefined;
    if (output.type === "settled" && output.id === id) return outcomeIn(output);
    const problem = `Event ${id} settled so long ago that its outcome is no longer kept (retainOutputs).`;
    throw new SafepointError("invalid_request", problem);
  }
}
