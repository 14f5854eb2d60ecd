import { setTimeout as sleep } from "node:timers/promises";
import { ErrorCode } from "nats";
import { backoff } from "../../base/backoff.ts";
import { SafepointError } from "../../base/error.ts";
import { codeOf, explainFailure, isFull, isPassing } from "./errors.ts";
import type { FullStore } from "./full-store.ts";
import type { Link } from "./link.ts";

/** In an election some server still listens. If none has for this long, as when a leaf node has lost its hub, it is down. */
const UNHEARD_MS = 4000;

/** A client's call gives up after this long, which outlasts the election of a leader. */
export const CLIENT_TIMEOUT_MS = 20_000;

export interface RetryPolicy {
  /** Says whether to try again after a passing fault, given how long the call has taken. */
  lasts(elapsedMs: number): boolean;
  /** Says whether to try again after a full store has refused a write. Without it the caller is told at once. */
  whenFull?(): Promise<boolean>;
  /** With it, a call fails as soon as an outage has lasted longer than a blip. */
  link?: Link;
  /** It is told which writes wait for room. */
  fullStore: FullStore | undefined;
}

/** Repeats `attempt` until it ends with anything but a passing fault. */
export async function persist<Result>(
  doing: string,
  attempt: () => Promise<Result>,
  { lasts, whenFull, link, fullStore }: RetryPolicy,
): Promise<Result> {
  const start = Date.now();
  let heardAt = start;
  for (let failures = 1; ; failures++) {
    const blip = link?.afterBlip();
    const outage = blip && (await blip);
    if (outage) {
      const outcome = failures > 1 ? ", and the outcome is unknown" : "";
      throw new SafepointError(outage.code, `Could not ${doing}${outcome}. ${outage.message}`);
    }
    try {
      const result = await attempt();
      fullStore?.done(doing);
      return result;
    } catch (error) {
      const waits = whenFull !== undefined && isFull(error);
      if (!(waits || isPassing(error)) || !lasts(Date.now() - start)) throw explainFailure(doing, error);
      if (codeOf(error) === ErrorCode.Timeout) link?.doubt();
      if (codeOf(error) !== ErrorCode.NoResponders) heardAt = Date.now();
      if (link && Date.now() - heardAt > UNHEARD_MS) throw explainFailure(doing, error);
      if (waits) fullStore?.refused(doing, explainFailure(doing, error));
      if (waits && !(await whenFull())) throw explainFailure(doing, error);
      await sleep(backoff(failures, { firstMs: 10, maxMs: waits ? 1000 : 250 }));
    }
  }
}
