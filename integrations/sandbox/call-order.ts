// The calls of one message start together. But a click must come before the typing that follows it, and a file
// must be written before the command that runs it.
import { once } from "node:events";

const lastOf = new Map<string, Promise<unknown>>();

interface Place {
  /** Resolves once all earlier calls have ended or called `stepAside`, or rejects when the signal aborts. */
  turn: Promise<void>;
  stepAside(): void;
}

/** Takes the last place in a line. */
export function joinLine(line: string, signal: AbortSignal): Place {
  const before = lastOf.get(line);
  const left = new AbortController();
  const mine = Promise.all([before, once(left.signal, "abort")]).then(() => {
    if (lastOf.get(line) === mine) lastOf.delete(line);
  });
  lastOf.set(line, mine);
  const aborted = once(signal, "abort", { signal: left.signal }).catch(() => {});
  return {
    turn: Promise.race([before, aborted]).then(() => signal.throwIfAborted()),
    stepAside: () => left.abort(),
  };
}
