import { type Strategy, strategySchema } from "../../machines/event.ts";
import { type Interval, wilson } from "../statistics.ts";
import { isStop, type RouterResult } from "./judge.ts";

/** A part of a whole, with its 95% interval. */
export interface Share extends Interval {
  count: number;
  total: number;
}

export const VERDICTS = [...strategySchema.options, "failed"] as const;

export interface RouterSummary {
  /** The verdict is the label, or is also accepted. */
  accuracy: Share;
  /** The verdict is the label. */
  exact: Share;
  /** Accuracy in each language. */
  languages: Record<string, Share>;
  /** Counts by label, and then by verdict. */
  confusion: Record<Strategy, Record<RouterResult["verdict"], number>>;
  failures: Record<NonNullable<RouterResult["failure"]>["kind"], number>;
  /** Out of the cases labelled `cancel` or `preempt`. */
  missedStops: Share & { cases: Pick<RouterResult, "id" | "message" | "label" | "verdict">[] };
  /** A timeout counts at its full length. Errors are left out, as a fast one is no fast verdict. */
  latencyMs: { p50: number; p95: number } | null;
}

export function summarize(results: readonly RouterResult[]): RouterSummary {
  const count = (test: (result: RouterResult) => boolean): number => results.filter(test).length;
  const accuracyOf = (some: readonly RouterResult[]): Share =>
    share(some.filter(({ correct }) => correct).length, some.length);
  const languages = [...new Set(results.map(({ language }) => language))];
  const missed = results.filter(({ missedStop }) => missedStop);
  const stops = count(({ label }) => isStop(label));
  const exact = count(({ label, verdict }) => label === verdict);
  return {
    accuracy: accuracyOf(results),
    exact: share(exact, results.length),
    languages: tabulate(languages, (name) => accuracyOf(results.filter(({ language }) => language === name))),
    confusion: tabulate(strategySchema.options, (row) =>
      tabulate(VERDICTS, (column) => count(({ label, verdict }) => label === row && verdict === column)),
    ),
    failures: tabulate(["error", "no-verdict", "timeout"], (kind) =>
      count(({ failure }) => failure?.kind === kind),
    ),
    missedStops: {
      ...share(missed.length, stops),
      cases: missed.map(({ id, message, label, verdict }) => ({ id, message, label, verdict })),
    },
    latencyMs: percentiles(results.flatMap(({ failure, ms }) => (failure?.kind === "error" ? [] : ms))),
  };
}

const share = (count: number, total: number): Share => ({ count, total, ...wilson(count, total) });

function tabulate<Key extends string, Value>(
  keys: readonly Key[],
  of: (key: Key) => Value,
): Record<Key, Value> {
  return Object.fromEntries(keys.map((key) => [key, of(key)])) as Record<Key, Value>;
}

/** By nearest rank, so each is a time that was measured. */
function percentiles(times: readonly number[]): RouterSummary["latencyMs"] {
  const sorted = times.toSorted((a, b) => a - b);
  const at = (percent: number): number => sorted[Math.ceil((sorted.length * percent) / 100) - 1] ?? 0;
  return sorted.length > 0 ? { p50: at(50), p95: at(95) } : null;
}
