// The tools' `sequence` orders the calls of one message. This keeps those of different messages and of side sessions
// apart: a click must not land in the typing of a call that has become a task.
import { once } from "node:events";

const lastOf = new Map<string, Promise<unknown>>();

interface Place {
  /** Resolves once all earlier calls have ended or called `stepAside`, or rejects when the signal aborts. */
  turn: Promise<void>;
  stepAside(): void;
}

/** Queues a call behind the others of the sandbox in this folder. */
export function joinQueue(folder: string, signal: AbortSignal): Place {
  const before = lastOf.get(folder);
  const left = new AbortController();
  const mine = Promise.all([before, once(left.signal, "abort")]).then(() => {
    if (lastOf.get(folder) === mine) lastOf.delete(folder);
  });
  lastOf.set(folder, mine);
  const aborted = once(signal, "abort", { signal: left.signal }).catch(() => {});
  return {
    turn: Promise.race([before, aborted]).then(() => {
      if (signal.aborted) throw new Error("The call was stopped while it waited for another. It never ran.");
    }),
    stepAside: () => left.abort(),
  };
}
