import type { RouterScore } from "../../simulator/router/index.ts";
import { type Share, VERDICTS } from "../../simulator/router/summary.ts";
import type { Line } from "../view/line.ts";

const BLANK: Line = { text: "" };

/** `cases` says what was scored, after their number. */
export function describeRouterScore(score: RouterScore, cases: string): (Line | undefined)[] {
  const { accuracy, exact, languages, confusion, failures, missedStops, latencyMs, results } = score;
  const failed = results.find(({ failure }) => failure);
  const latency = latencyMs ? `p50 ${latencyMs.p50} ms, p95 ${latencyMs.p95} ms` : "unknown";
  return [
    { text: `${accuracy.total} ${cases}, with 95% intervals`, color: "bold" },
    { label: "accuracy", text: describeShare(accuracy) },
    ...Object.entries(languages).map(([name, share]) => ({ label: `  ${name}`, text: describeShare(share) })),
    { label: "exact", text: describeShare(exact), note: "the label only" },
    { label: "latency", text: latency },
    {
      label: "failures",
      text: `errors ${failures.error}, no verdict ${failures["no-verdict"]}, too slow ${failures.timeout}`,
    },
    failed && { label: "  first", text: `${failed.failure?.message}`, note: failed.id, color: "red" },
    BLANK,
    { label: "label", text: row(VERDICTS), color: "dim" },
    ...Object.entries(confusion).map(([label, counts]) => ({
      label,
      text: row(VERDICTS.map((verdict) => counts[verdict])),
    })),
    BLANK,
    missedStops.total === 0
      ? undefined
      : {
          label: "missed",
          text: describeShare(missedStops),
          note: "stops after which the work would go on",
          color: missedStops.count > 0 ? "red" : "green",
        },
    ...missedStops.cases.map(({ id, message, label, verdict }) => ({
      text: `  ${id}: ${message}`,
      note: `${label}, but got ${verdict === "failed" ? "no verdict" : verdict}`,
    })),
  ];
}

const row = (cells: readonly (string | number)[]): string =>
  cells.map((cell) => String(cell).padStart(9)).join("");

const percent = (fraction: number): string => `${(fraction * 100).toFixed(1)}%`;

function describeShare({ count, total, low, high }: Share): string {
  return `${percent(count / total).padStart(6)}  [${percent(low)}, ${percent(high)}]  ${count}/${total}`;
}
