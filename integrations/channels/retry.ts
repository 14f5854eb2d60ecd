import { backoff } from "../../base/backoff.ts";
import { hasCode } from "../../base/error.ts";

/** Whether `deliver` would refuse the same event again. */
export const isPermanent = (error: unknown): boolean => hasCode(error, "invalid_event");

/** How long to wait after this many failures in a row. */
export const retryMs = (failures: number): number => backoff(failures, { firstMs: 250, maxMs: 60_000 });
