import { z } from "zod";
import { contextAfter } from "../../machines/journal/replay.ts";
import { entriesAfter } from "../commit.ts";
import type { JournalHistory } from "./chronicle.ts";
import { entriesBy, transcriptOf } from "./transcript.ts";
import { workOf } from "./work.ts";

const count = z.coerce.number().int().min(0);

export const viewSchema = z.object({
  /** Default: the newest. */
  step: count.optional(),
  /** How many steps the timeline shows. */
  width: count.min(10).max(400).default(60),
  /** Of the trajectory. */
  page: count.default(0),
});

/** The most spans, and the most arrivals, in one view. */
const MOST_DRAWN = 300;

/** An agent at one step. Its size does not grow with the agent's past. */
export function viewOf({ commits, timeline }: JournalHistory, wanted: z.infer<typeof viewSchema>) {
  const { steps, spans, arrivals, stepOf } = timeline;
  const total = steps.length;
  const step = Math.min(wanted.step ?? total, total - 1);
  const firstExact = total - commits.length;
  const exact = step >= firstExact;
  const past = commits.slice(0, Math.max(step - firstExact + 1, 1));
  const entries = entriesAfter(past);

  // The window moves by halves, so that it stands still while the slider moves within it.
  const half = Math.ceil(wanted.width / 2);
  const end = total - Math.max(Math.floor((total - step - half / 2) / half), 0) * half;
  const start = Math.max(end - wanted.width, 0);
  const inSpans = spans.filter(({ from, to = end }) => from < end && to >= start);
  const inArrivals = arrivals.filter((each) => each.step >= start && each.step < end);

  return {
    total,
    step,
    firstExact,
    ...steps[step],
    tokens: exact ? past.at(-1)?.spent.total : undefined,
    work: exact ? workOf(contextAfter(past)) : undefined,
    transcript: transcriptOf(exact ? entries : entriesBy(step, entries, stepOf), wanted.page),
    timeline: {
      start,
      times: steps.slice(start, end).map(({ at }) => at),
      spans: inSpans.slice(-MOST_DRAWN).map((span) => ({
        ...span,
        ms: span.to === undefined ? undefined : (steps[span.to]?.at ?? 0) - (steps[span.from]?.at ?? 0),
      })),
      arrivals: inArrivals.slice(-MOST_DRAWN),
      omitted: Math.max(inSpans.length - MOST_DRAWN, 0) + Math.max(inArrivals.length - MOST_DRAWN, 0),
    },
  };
}
