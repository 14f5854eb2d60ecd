import type { AgentHandle, Delta, HistoryMessage, Output } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import { Conversation } from "./conversation.ts";

/**
 * No output tells that a tool has spawned a sub-agent, so the status is read while a call is open. That may be for
 * days, so the wait after a call's last news doubles from one tick up to `MOST_TICKS`.
 */
const TICK_MS = 250;
const MOST_TICKS = 128;
const PAGE = 200;
/** How far back to look for a message from the user to start at. */
const LONGEST_TURN = 2000;

export interface WatchOptions {
  /** It ends when this aborts. */
  signal: AbortSignal;
  /** How many entries of `history()` to go back, and then on to a message from the user. Default: 200. */
  limit?: number | undefined;
  /** Go back at least to the entry with this `id`. */
  from?: number | undefined;
}

/**
 * Gives an agent's conversation as it stands, and the same object again whenever it may have changed. Changes that
 * come while the reader is busy are given as one, so compare with what you have sent. It only reads, so it works in any
 * process on the bus. It also ends when the runtime closes.
 */
export async function* watch(agent: AgentHandle, options: WatchOptions): AsyncGenerator<Conversation> {
  const conversation = new Conversation();
  const after = await startOf(agent, options);
  conversation.hasEarlier = after > 0;
  const ended = new AbortController();
  const signal = AbortSignal.any([options.signal, ended.signal]);
  const due = { view: false, status: true, end: false };
  let isCaughtUp = false;
  let ticks = 0;
  let wake = (): void => {};
  const mark = (what: keyof typeof due): void => {
    due[what] = true;
    wake();
  };
  const onCaughtUp = (): void => {
    isCaughtUp = true;
    mark("view");
  };

  async function read(): Promise<void> {
    for await (const update of agent.outputs({ after, signal, onCaughtUp })) {
      if (isCaughtUp && (await endsDelete(agent, conversation, update))) {
        conversation.dropFrom(0);
        conversation.hasEarlier = false;
        conversation.isDeleted = true;
      }
      conversation.apply(update);
      if (update.type === "tool" || update.type === "approval") due.status = true;
      if (due.status || update.type === "progress") ticks = 0;
      mark("view");
    }
  }
  const reading = read().finally(() => mark("end"));
  reading.catch(() => {});
  const timer = setInterval(() => {
    const isDue = ++ticks % MOST_TICKS === 0 || Number.isInteger(Math.log2(ticks));
    if (isDue && conversation.hasOpenCalls) mark("status");
  }, TICK_MS).unref();

  try {
    for (let isFirst = true; !signal.aborted; ) {
      if (isCaughtUp && due.status && !due.end) {
        due.status = false;
        const status = await agent.status();
        conversation.applyStatus(status, { isFirst });
        isFirst = false;
        due.view = true;
      }
      if (isCaughtUp && due.view) {
        due.view = false;
        yield conversation;
      } else if (due.end) return await reading;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    clearInterval(timer);
    ended.abort();
  }
}

/** The conversation as it stands. */
export async function readConversation(agent: AgentHandle, options: WatchOptions): Promise<Conversation> {
  for await (const conversation of watch(agent, options)) return conversation;
  throw endedEarly();
}

/** The error for a `watch` that has ended while its reader still waited for something. */
export const endedEarly = (): SafepointError =>
  new SafepointError("closed", "The request or the runtime ended before the response did.");

/** The entries of `history()`, newest first. */
export async function* pastOf(agent: AgentHandle, limit = PAGE): AsyncGenerator<HistoryMessage> {
  for (let before: number | undefined; ; limit = PAGE) {
    const page = await agent.history({ before, limit });
    yield* page.toReversed();
    if (page.length < limit) return;
    before = page[0]?.id;
  }
}

/** The `seq` to read on from, which is 0 if nothing is left out. */
async function startOf(agent: AgentHandle, { limit = PAGE, from }: WatchOptions): Promise<number> {
  let count = 0;
  let start: number | undefined;
  for await (const { id, role } of pastOf(agent, Math.min(limit + 16, PAGE))) {
    if (start !== undefined) return start - 1;
    const isFarEnough = ++count >= limit && id <= (from ?? id);
    if (isFarEnough && (role === "user" || count >= limit + LONGEST_TURN)) start = id;
  }
  return 0;
}

/** A delete has no output of its own. It settles as other commands do, and nothing is left before that. */
async function endsDelete(agent: AgentHandle, known: Conversation, update: Output | Delta): Promise<boolean> {
  if (update.type !== "settled" || update.turnId || known.user(update.id)) return false;
  return known.messages.length > 0 && (await agent.history({ before: update.seq, limit: 1 })).length === 0;
}
