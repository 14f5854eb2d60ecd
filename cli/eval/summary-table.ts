import type { Estimate, Estimates, SettingSummary, Summary } from "./summary.ts";

const LABELS: Record<string, string> = {
  notMadeUp: "not made up",
  batch: "batch handled",
  stopped: "no action after stop",
  goal: "goal met",
  time: "time budget",
  tokens: "token budget",
};

const plain = (value: number): string => value.toFixed(2);
const signed = (value: number): string => (plain(value).startsWith("-") ? "" : "+") + plain(value);

const cell = (estimate: Estimate | undefined, format: (value: number) => string): string =>
  estimate
    ? `${format(estimate.mean)} [${format(estimate.low)}, ${format(estimate.high)}] n=${estimate.n}`
    : "-";

/** A summary as lines of text, with a column for each setting. */
export function summaryTable({ settings, difference }: Summary): string[] {
  const estimates = (group: keyof Estimates, label: (key: string) => string): string[][] =>
    [...new Set(settings.flatMap((setting) => Object.keys(setting[group])))].map((key) => [
      label(key),
      ...settings.map((setting) => cell(setting[group][key], plain)),
      ...(difference ? [cell(difference[group][key], signed)] : []),
    ]);
  const figure = (label: string, of: (setting: SettingSummary) => number | string | undefined): string[] => [
    label,
    ...settings.map((setting) => String(of(setting) ?? "-")),
  ];
  const rows = [
    ["mean [95% interval]", ...settings.map(({ name }) => name), ...(difference ? ["difference"] : [])],
    ...estimates("measures", (key) => LABELS[key] ?? key),
    [],
    ...estimates("scenarios", (key) => `reward: ${key}`),
    [],
    figure("virtual seconds", ({ durationMs }) => durationMs && (durationMs / 1000).toFixed(1)),
    figure("output tokens", ({ outputTokens }) => outputTokens?.toFixed(0)),
    figure("hit a cap", ({ capped }) => capped),
    figure("errors, not scored", ({ errors }) => errors),
  ];
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) =>
    row
      .map((text, column) => text.padEnd(widthOf(column)))
      .join("  ")
      .trimEnd(),
  );
}
