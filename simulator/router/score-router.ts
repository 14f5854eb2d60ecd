import PQueue from "p-queue";
import { resolveLimits } from "../../actors/limits.ts";
import type { Model } from "../../actors/model.ts";
import type { Clock } from "../../base/clock.ts";
import { systemClock } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import type { RouterCase } from "./case.ts";
import { routerCases } from "./cases.ts";
import { judge, type RouterResult } from "./judge.ts";
import { type RouterSummary, summarize } from "./summary.ts";

/** The options of `scoreRouter`. */
export interface ScoreRouterOptions {
  model: Model;
  /** Default: `routerCases`. */
  cases?: readonly RouterCase[];
  /**
   * The most calls open at once. Default: 4. A wait for a slot on the server counts as latency, so use 1 for a server
   * that answers one request at a time.
   */
  concurrency?: number | undefined;
  /** A later answer is a failure. Default: the runtime's `limits.routerMs`. */
  routerMs?: number;
  clock?: Clock;
  /** Takes each result as it comes. If it throws, no more cases start, and the scoring rejects. */
  onResult?(result: RouterResult): void;
}

/** How a model did as a router: the totals, and each case's result. */
export interface RouterScore extends RouterSummary {
  /** In the order of the cases. */
  results: RouterResult[];
}

/**
 * Asks a model about each case just as the runtime asks its router. The model's failures are scored, not thrown.
 *
 * @example
 * const { accuracy, missedStops } = await scoreRouter({ model });
 */
export async function scoreRouter(options: ScoreRouterOptions): Promise<RouterScore> {
  const { model, cases = routerCases, clock = systemClock, onResult } = options;
  const { concurrency = 4, routerMs = resolveLimits().routerMs } = options;
  for (const [name, value] of Object.entries({
    concurrency,
    routerMs,
    "the number of cases": cases.length,
  })) {
    if (Number.isInteger(value) && value > 0) continue;
    throw new SafepointError("invalid_config", `To score a router, ${name} must be a whole number above 0.`);
  }
  const queue = new PQueue({ concurrency });
  const score = async (routerCase: RouterCase): Promise<RouterResult> => {
    const result = await judge(routerCase, { model, clock, routerMs });
    try {
      onResult?.(result);
    } catch (thrown) {
      queue.clear();
      throw thrown;
    }
    return result;
  };
  const results = await Promise.all(cases.map((routerCase) => queue.add(() => score(routerCase))));
  return { ...summarize(results), results };
}
