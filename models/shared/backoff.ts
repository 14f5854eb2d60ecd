import { backoff } from "../../base/backoff.ts";
import type { Clock } from "../../base/clock.ts";
import type { Failure } from "./failure.ts";

export const LONGEST_BACKOFF_MS = 30_000;
/** With less time than this before the deadline, an error that names the cause is better than one more attempt. */
const LAST_CHANCE_MS = 500;

/** The pause after so many attempts, shortened to leave time for another. Nothing if there is none left. */
export function pauseAfter(attempts: number, leftMs: number): number | undefined {
  const ms = backoff(attempts, { firstMs: 1000, maxMs: LONGEST_BACKOFF_MS, jitter: true });
  return leftMs < LAST_CHANCE_MS ? undefined : Math.min(ms, leftMs / 2);
}

/** The pause that the server has asked for, if any. */
export function askedWait({ headers, waitMs = Number.NaN }: Failure, clock: Clock): number | undefined {
  const after = headers?.get("retry-after") ?? "";
  return [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    after ? Number(after) * 1000 : Number.NaN,
    Date.parse(after) - clock.now(),
    waitMs,
  ].find((ms) => ms >= 0);
}
