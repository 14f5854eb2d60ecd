import type { Episode, FailedEpisode, ScoredEpisode } from "../../simulator/episodes/record.ts";
import { SCORE_NAMES } from "../../simulator/episodes/score.ts";
import { type Interval, mean, pairedInterval, sum, wilson } from "../../simulator/statistics.ts";

type Gist<Each> = Each extends unknown
  ? Omit<Each, "messages" | "steps" | "tools"> & { setting: string }
  : never;

/** What a summary needs of an episode. A long run cannot keep every transcript in memory. */
export type Result = Gist<Episode>;
type Scored = Gist<ScoredEpisode>;

export interface Estimate extends Interval {
  mean: number;
  /** The episodes, or the pairs, that it rests on. */
  n: number;
}

/** A measure that applies to no episode is absent. */
export interface Estimates {
  measures: Record<string, Estimate>;
  /** The reward in each scenario. */
  scenarios: Record<string, Estimate>;
}

export interface SettingSummary extends Estimates {
  name: string;
  scored: number;
  /** Those of the scored episodes that hit a cap. */
  capped: number;
  errors: number;
  /** Means over the scored episodes. */
  durationMs?: number;
  outputTokens?: number;
}

export interface Summary {
  settings: SettingSummary[];
  /** The second setting less the first, over the episodes that both have scored. */
  difference?: Estimates;
}

type Measure = (episode: Scored) => number | undefined;

const MEASURES: [string, Measure][] = [
  ["reward", ({ reward }) => reward],
  ["completion", ({ completion }) => completion],
  ...SCORE_NAMES.map((name): [string, Measure] => [name, ({ scores }) => scores[name]]),
];

export const isFailed = (result: Result): result is Gist<FailedEpisode> => result.status === "error";
const isScored = (result: Result): result is Scored => !isFailed(result);

export function summarise(settings: readonly string[], results: readonly Result[]): Summary {
  const scenarios = [...new Set(results.map(({ scenario }) => scenario))];
  const scoredIn = (name: string | undefined): Scored[] =>
    results.filter(isScored).filter(({ setting }) => setting === name);

  function estimates(
    sample: (measure: Measure) => number[],
    interval: (values: number[]) => Interval,
  ): Estimates {
    const table = (measures: [string, Measure][]): Record<string, Estimate> =>
      Object.fromEntries(
        measures.flatMap(([name, measure]) => {
          const values = sample(measure);
          return values.length > 0
            ? [[name, { mean: mean(values), ...interval(values), n: values.length }]]
            : [];
        }),
      );
    return {
      measures: table(MEASURES),
      scenarios: table(
        scenarios.map((name) => [name, (each) => (each.scenario === name ? each.reward : undefined)]),
      ),
    };
  }

  function ofSetting(name: string): SettingSummary {
    const scored = scoredIn(name);
    return {
      name,
      scored: scored.length,
      capped: scored.filter(({ status }) => status !== "finished").length,
      errors: results.filter((each) => each.setting === name && isFailed(each)).length,
      ...(scored.length > 0 && {
        durationMs: mean(scored.map(({ durationMs }) => durationMs)),
        outputTokens: mean(scored.map(({ outputTokens }) => outputTokens)),
      }),
      ...estimates(
        (measure) => scored.flatMap((each) => measure(each) ?? []),
        (values) => wilson(sum(values), values.length),
      ),
    };
  }

  function differences(measure: Measure): number[] {
    const baseline = new Map(scoredIn(settings[0]).map((each) => [each.episode, measure(each)]));
    return scoredIn(settings[1]).flatMap((each) => {
      const [before, after] = [baseline.get(each.episode), measure(each)];
      return before === undefined || after === undefined ? [] : after - before;
    });
  }

  return {
    settings: settings.map(ofSetting),
    ...(settings.length === 2 && { difference: estimates(differences, pairedInterval) }),
  };
}
