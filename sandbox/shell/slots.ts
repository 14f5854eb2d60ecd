import { fairLimit } from "../../base/fair-queue.ts";

type Limit = ReturnType<typeof fairLimit>;

interface Request {
  agent: string;
  /** It ends the wait, with its reason. */
  signal: AbortSignal;
  /** Then the wait ends with an error. */
  waitMs: number;
  /** It is called once, if no slot is free. */
  onWait?: (() => void) | undefined;
}

/**
 * Bounds the commands that run at once. Agents that wait take turns. One agent gets at most half of the slots, since
 * taking turns does not help against commands that run for hours.
 */
export class Slots {
  readonly #size: number;
  readonly #all: Limit;
  /** Of the agents that have or want a slot. */
  readonly #shares = new Map<string, { limit: Limit; calls: number }>();

  constructor(size: number) {
    this.#size = size;
    this.#all = fairLimit(size);
  }

  async run<Result>(
    { agent, signal, waitMs, onWait }: Request,
    work: () => Promise<Result>,
  ): Promise<Result> {
    signal.throwIfAborted();
    const each = Math.ceil(this.#size / 2);
    const share = this.#shares.get(agent) ?? { limit: fairLimit(each), calls: 0 };
    this.#shares.set(agent, share);
    share.calls++;

    const wait = new AbortController();
    const giveUp = (why: string): void => wait.abort(new Error(`The command did not run, because ${why}.`));
    const cancel = (): void => giveUp("it was cancelled while it waited for others to end");
    const bound = `This machine runs ${this.#size} at once, and ${each} of one agent's`;
    const timer = setTimeout(giveUp, waitMs, `it waited ${waitMs / 1000} s for others to end. ${bound}`);
    signal.addEventListener("abort", cancel);
    let started = false;
    const start = (): Promise<Result> => {
      started = true;
      return work();
    };
    try {
      const result = share.limit(agent, () => this.#all(agent, start, wait.signal), wait.signal);
      if (!started) onWait?.();
      return await result;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", cancel);
      if (--share.calls === 0) this.#shares.delete(agent);
    }
  }
}

const pools = new Map<string, Slots>();

/** The slots of this process, which all tools with the same bound share. */
export function slotsFor(kind: "commands" | "monitors", size: number): Slots {
  const key = `${kind} ${size}`;
  const slots = pools.get(key) ?? new Slots(size);
  pools.set(key, slots);
  return slots;
}
