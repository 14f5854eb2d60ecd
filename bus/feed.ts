import type { AgentKey } from "../base/address.ts";
import type { AgentState } from "../machines/context.ts";
import type { Draft } from "../machines/output.ts";
import { type Delta, isOutput, type Output } from "../machines/output.ts";
import { bytesIn } from "../machines/size.ts";
import { type BusConnection, GAP } from "./bus.ts";

/** An output may hold an event of a megabyte. */
const PAGE = 32;

/** A reader that falls this far behind loses its buffer, and reads the outputs from the store. */
const LONGEST_BUFFER = 10_000;
const LARGEST_BUFFER_BYTES = 32 * 2 ** 20;

/** No output ends a message that has only reasoning and calls, so the offsets that were used longest ago are dropped. */
const MOST_OFFSETS = 256;

type Streamed = Extract<Delta, { offset: number }>;

const deltasOf = ({ reasoning = "", text, ...about }: Draft): Streamed[] => [
  { type: "reasoning", ...about, offset: 0, text: reasoning },
  { type: "text", ...about, offset: 0, text },
];

interface Options {
  bus: BusConnection;
  agent: AgentKey;
  /** Default: the newest output now. */
  after?: number | undefined;
  /** Asks for the agent's state and the text so far. Without it, the feed has outputs and no deltas. */
  inspect?: (() => Promise<{ status: { state: AgentState }; drafts: readonly Draft[] }>) | undefined;
  /** With `after`: the reader has had the stored outputs and the text so far, and asks for more. */
  onCaughtUp?: (() => void) | undefined;
  onEnd(): void;
}

/**
 * One agent's outputs, each once and in order, with its deltas among them. It listens from the moment that
 * it is made. Live updates are only a short cut: whatever is missed is read from the store.
 */
export class Feed implements AsyncIterableIterator<Output | Delta> {
  readonly #options: Options;
  readonly #updates: AsyncGenerator<Output | Delta, undefined>;
  readonly #stopListening: () => void;
  /** How much of each unfinished message has been passed on. */
  readonly #offsets = new Map<string, number>();
  #buffer: (Output | Delta)[] = [];
  /** Of the events that it has heard since the buffer was last empty. */
  #bufferedBytes = 0;
  #last: number | undefined;
  #stale: boolean;
  #ended = false;
  #wake: (() => void) | undefined;

  constructor(options: Options) {
    const { bus, agent, after, inspect } = options;
    this.#options = options;
    this.#last = after;
    this.#stale = after !== undefined;
    this.#stopListening = bus.listen(agent, (update) => this.#hear(update));
    // Only a reader from now on must get no earlier output. One with no deltas looks for an id, and skips the rest.
    const newest = bus.lastOutput(agent, { mayLag: after !== undefined || !inspect });
    newest.catch(() => {}); // The reader gets the error, if there ever is one.
    this.#updates = this.#read(newest);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<Output | Delta, undefined>> {
    return this.#updates.next();
  }

  return(): Promise<IteratorResult<Output | Delta, undefined>> {
    this.abort();
    return this.#updates.return(undefined);
  }

  /** Ends the feed after what it has already heard. */
  end(): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#stopListening();
    this.#options.onEnd();
    this.#wake?.();
  }

  abort(): void {
    this.#buffer.length = 0;
    this.end();
  }

  #hear(update: Output | Delta | typeof GAP): void {
    if (this.#buffer.length === 0) this.#bufferedBytes = 0;
    if (update !== GAP && update.type === "input") this.#bufferedBytes += bytesIn(update.event);
    const isFull =
      this.#buffer.length >= LONGEST_BUFFER ||
      (this.#buffer.length > 0 && this.#bufferedBytes > LARGEST_BUFFER_BYTES);
    if (update === GAP || isFull) {
      this.#stale = true;
      if (update !== GAP) this.#buffer.length = 0;
    } else if (isOutput(update)) {
      this.#last ??= update.seq - 1;
      this.#buffer.push(update);
    } else if (this.#options.inspect) this.#buffer.push(update);
    else return;
    this.#wake?.();
  }

  async *#read(newest: Promise<number>): AsyncGenerator<Output | Delta, undefined> {
    try {
      const stored = await newest;
      this.#last ??= stored;
      if (!this.#stale) yield* this.#present({ evenIdle: false });
      for (let opening = this.#stale; ; opening = false) {
        if (this.#stale && !this.#ended) {
          yield* this.#catchUp();
          yield* this.#present({ evenIdle: !opening });
          if (opening) this.#options.onCaughtUp?.();
          continue;
        }
        const update = this.#buffer.shift();
        if (!update && this.#ended) return;
        if (!update) await new Promise<void>((resolve) => (this.#wake = resolve));
        else {
          if (isOutput(update) && update.seq > (this.#last ?? 0) + 1) yield* this.#catchUp(update.seq - 1);
          const fresh = this.#fresh(update);
          if (fresh) yield fresh;
        }
      }
    } catch (error) {
      if (!this.#ended) throw error;
    } finally {
      this.abort();
    }
  }

  /** Reads the stored outputs that have not been passed on. */
  async *#catchUp(through = Number.POSITIVE_INFINITY): AsyncGenerator<Output | Delta> {
    const { bus, agent } = this.#options;
    if (through === Number.POSITIVE_INFINITY) this.#stale = false;
    for (let limit = PAGE; limit === PAGE && !this.#ended; ) {
      const after = this.#last ?? 0;
      limit = Math.min(PAGE, through - after);
      // A reader who is already following waits through an outage for as long as an agent does.
      const page = limit > 0 ? await (bus.forAgents?.outputs ?? bus.outputs)(agent, { after, limit }) : [];
      for (const output of page) if (!this.#ended && this.#fresh(output)) yield output;
      if (page.length < limit) break;
    }
    // Live updates come in order, so all that came before an output which has been passed on is past.
    const past = this.#buffer.findLastIndex((update) => isOutput(update) && update.seq <= (this.#last ?? 0));
    this.#buffer.splice(0, past + 1);
  }

  /** The text so far and the state, unless the buffer is about to tell them. */
  async *#present({ evenIdle }: { evenIdle: boolean }): AsyncGenerator<Output | Delta> {
    const { inspect } = this.#options;
    if (!inspect || this.#ended) return;
    const { status, drafts } = await inspect();
    const starts = ({ type, messageId }: Streamed): boolean =>
      this.#buffer.some((each) => each.type === type && each.messageId === messageId && each.offset === 0);
    for (const delta of drafts.flatMap(deltasOf)) {
      const fresh = !starts(delta) && this.#fresh(delta);
      if (fresh) yield fresh;
    }
    const told = this.#buffer.some(({ type }) => type === "state");
    if (!told && (evenIdle || status.state !== "idle")) yield { type: "state", state: status.state };
  }

  /** The part of an update that has not been passed on: all of it, the end of its text, or nothing. */
  #fresh(update: Output | Delta): Output | Delta | undefined {
    if (isOutput(update)) {
      if (update.seq <= (this.#last ?? 0)) return undefined;
      this.#last = update.seq;
      if ("messageId" in update) this.#offsets.delete(`text ${update.messageId}`);
    } else if (update.type === "text" || (update.type === "reasoning" && !update.discarded)) {
      const key = `${update.type} ${update.messageId}`;
      const offset = this.#offsets.get(key) ?? 0;
      const end = update.offset + update.text.length;
      if (update.offset > offset || end <= offset) return undefined;
      this.#offsets.delete(key);
      this.#offsets.set(key, end);
      if (this.#offsets.size > MOST_OFFSETS) this.#offsets.delete(this.#offsets.keys().next().value ?? key);
      if (update.offset < offset)
        return { ...update, offset, text: update.text.slice(offset - update.offset) };
    }
    return update;
  }
}
