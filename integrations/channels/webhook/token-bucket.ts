import type { Clock } from "../../../base/clock.ts";

/** A token bucket. The function that it returns takes a token and gives 0, or gives the seconds until there is one. */
export function tokenBucket(perMinute: number, clock: Clock): () => number {
  const refillMs = 60_000 / perMinute;
  let tokens = perMinute;
  let counted = clock.now();
  return () => {
    const now = clock.now();
    tokens = Math.min(perMinute, tokens + Math.max(now - counted, 0) / refillMs);
    counted = now;
    if (tokens < 1) return Math.ceil(((1 - tokens) * refillMs) / 1000);
    tokens--;
    return 0;
  };
}
