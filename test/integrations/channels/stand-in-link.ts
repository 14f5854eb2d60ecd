import { onTestFinished } from "vitest";
import { systemClock } from "../../../base/clock.ts";
import { deferred, until } from "../../support/harness.ts";

/** Runs a channel against a link that keeps what it is given. `store` may hold up or fail a delivery. */
export async function runChannel(channel, { clock = systemClock, state = new Map(), store } = {}) {
  const stopping = new AbortController();
  const ready = deferred();
  const events = [];
  const reports = [];
  const ended = channel.run({
    signal: stopping.signal,
    clock,
    ready: ready.resolve,
    report: (error) => reports.push(error),
    async deliver(event) {
      await store?.(event);
      events.push(event);
    },
    state: {
      get: async (key) => state.get(key),
      set: async (key, value) => void (value === undefined ? state.delete(key) : state.set(key, value)),
    },
  });
  const stop = () => {
    stopping.abort();
    return ended;
  };
  onTestFinished(() => stop().catch(() => {}));
  await Promise.race([ready.promise, ended]);
  return { events, reports, state, ended, stop, event: (index = 0) => until(() => events[index]) };
}

/** A `store` that fails its first calls, one for each error. */
export const failing =
  (...errors) =>
  () => {
    if (errors.length > 0) throw errors.shift();
  };
