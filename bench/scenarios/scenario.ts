import type { Lab } from "../lab.ts";
import type { Panel } from "../report/plot.ts";
import { SUBJECTS, type SubjectName } from "../subjects/catalog.ts";
import type { Variant } from "../subjects/subject.ts";

export interface Context {
  lab: Lab;
  names: SubjectName[];
  /** Default: the scenario's own. */
  rounds: number | undefined;
  /** How many times `steps` runs, each with new processes. */
  heats: number;
  /** `steps` leaves out its long and its paced conversations. */
  shortOnly: boolean;
  minutes: number;
  events: number;
  /** Where to write CPU profiles, if any are wanted. */
  profileDir: string | undefined;
}

export interface Report {
  markdown: string;
  /** More tables, by the names of their sections on the page. */
  sections?: Record<string, string>;
  /** Every sample, for the JSON file. */
  raw: unknown;
  panels?: Panel[];
  /** Why the run must fail. */
  failure?: string;
}

export interface Scenario {
  /** Its subjects, unless `--only` names others. */
  subjects: SubjectName[];
  /** Those that `--only` may name. Default: all. */
  able?: SubjectName[];
  run(context: Context): Promise<Report>;
}

export const ALL = Object.keys(SUBJECTS) as SubjectName[];
export const BUSES = ALL.filter((name) => SUBJECTS[name].family === "safepoint");

/** Each takes one turn a round, and the order reverses, so that a change in the machine's speed touches all alike. */
export async function inTurns<Key, Sample>(
  keys: Key[],
  rounds: number,
  measure: (key: Key) => Promise<Sample>,
): Promise<Map<Key, Sample[]>> {
  const samples = new Map(keys.map((key) => [key, [] as Sample[]]));
  for (let round = 0; round < rounds; round++) {
    for (const key of round % 2 ? keys.toReversed() : keys) samples.get(key)?.push(await measure(key));
  }
  return samples;
}

/** Each subject, once for each way to interrupt it. */
export const variantsOf = (names: SubjectName[]): { name: SubjectName; variant: Variant; label: string }[] =>
  names.flatMap((name) => {
    const { label, variants } = SUBJECTS[name];
    return variants.map((variant) => ({
      name,
      variant,
      label: variant === "unaided" ? label : `${label}, ${variant}`,
    }));
  });
