import { manualClock } from "safepoint/simulator";
import { expect, test, vi } from "vitest";
import { isoTime, withDeadline } from "../../base/clock.ts";
import { deferred } from "../support/deferred.ts";

test("withDeadline calls back when the work is late, and still gives its result", async () => {
  const [clock, work, onDeadline] = [manualClock(), deferred(), vi.fn()];
  const result = withDeadline(work.promise, { ms: 100, onDeadline, clock });
  await clock.advance(99);
  expect(onDeadline).not.toHaveBeenCalled();
  await clock.advance(1);
  expect(onDeadline).toHaveBeenCalledOnce();
  work.resolve("late");
  expect(await result).toBe("late");
});

test("work that succeeds or fails in time cancels its deadline", async () => {
  const options = { ms: 100, onDeadline: vi.fn(), clock: manualClock() };
  await withDeadline(Promise.resolve(), options);
  await expect(withDeadline(Promise.reject(new Error("no")), options)).rejects.toThrow("no");
  await options.clock.advance(100);
  expect(options.onDeadline).not.toHaveBeenCalled();
});

test("isoTime gives what toISOString gives, within a second and across seconds", () => {
  const times = [0, 7, 999, 1000, 42, -1, 1_900_000_000_123, 1_900_000_000_050.7, 8.64e15];
  expect(times.map(isoTime)).toEqual(times.map((time) => new Date(time).toISOString()));
  expect(() => isoTime(Number.NaN)).toThrow(RangeError);
});
