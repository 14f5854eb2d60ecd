export interface Backoff {
  /** The wait after the first failure. */
  firstMs: number;
  /** Default: no limit. */
  maxMs?: number;
  /** Shortens each wait by up to half, at random, so that many clients do not retry together. */
  jitter?: boolean;
}

/** How long to wait after this many failures in a row. The wait doubles with each. */
export const backoff = (failures: number, { firstMs, maxMs = Infinity, jitter }: Backoff): number =>
  Math.min(firstMs * 2 ** (failures - 1), maxMs) * (jitter ? 1 - Math.random() / 2 : 1);

/** For a fault in a developer's own function: whether it has lasted so long that retries should end. */
export const hasFailedForLong = (since: number, now: number): boolean => now - since >= 86_400_000;
