import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { contextAfter } from "../../machines/journal/replay.ts";
import { entriesAfter } from "../commit.ts";
import { Summary } from "../roster/summary.ts";
import type { JournalHistory } from "./journals.ts";
import { markOf, markSchema, stepAt } from "./mark.ts";
import { entriesBy, rewindPointsIn, transcriptOf, waitingIn } from "./transcript.ts";
import { workOf } from "./work.ts";

const count = z.coerce.number().int().min(0);

export const viewSchema = z.object({
  /** Default: the newest. */
  step: count.optional(),
  /** In place of `step`: the step that is `by` steps from the one with this mark. */
  from: markSchema.optional(),
  by: z.coerce.number().int().default(0),
  /** How many steps the timeline shows. */
  width: count.min(10).max(400).default(60),
  /** Of the trajectory. */
  page: count.default(0),
});

/** The most spans, and the most arrivals, in one view. */
const MOST_DRAWN = 300;

/** An agent at one step. Its size does not grow with the agent's past. */
export function viewOf(agent: AgentKey, history: JournalHistory, wanted: z.infer<typeof viewSchema>) {
  const { commits, outputs, timeline } = history;
  const { steps, spans, arrivals, stepOf } = timeline;
  const total = steps.length;
  const marked = wanted.from === undefined ? undefined : stepAt(steps, wanted.from);
  const asked = marked === undefined ? (wanted.step ?? total) : marked + wanted.by;
  const step = Math.min(Math.max(asked, 0), total - 1);
  const firstExact = total - commits.length;
  const exact = step >= firstExact;
  const past = commits.slice(0, Math.max(step - firstExact + 1, 1));
  const context = exact ? contextAfter(past) : undefined;
  const entries = exact ? entriesAfter(past) : entriesBy(step, entriesAfter(past), stepOf);
  const { seq = 0, path = [] } = steps[step] ?? {};

  const summary = new Summary(agent);
  summary.restore({
    outputs: outputs.filter((each) => each.seq <= seq),
    state: path.at(-1),
    entries,
    context,
  });
  const endOf = (callId: string) => {
    const span = spans.ofCall(callId);
    return span?.asked !== undefined || span?.status === "denied" ? span.status : undefined;
  };

  // The window moves by halves, so that it stands still while the slider moves within it.
  const half = Math.ceil(wanted.width / 2);
  const end = total - Math.max(Math.floor((total - step - half / 2) / half), 0) * half;
  const start = Math.max(end - wanted.width, 0);
  const inSpans = spans.all.filter(({ from, to = end }) => from < end && to >= start);
  const inArrivals = arrivals.filter((each) => each.step >= start && each.step < end);

  return {
    total,
    step,
    mark: markOf(steps, step),
    /** The step that was asked for is older than all that is kept. */
    isGone: marked === -1 && asked < 0,
    status: summary.row.status,
    firstExact,
    ...steps[step],
    tokens: exact ? past.at(-1)?.spent.total : undefined,
    work: context && workOf(context, endOf),
    transcript: transcriptOf(entries, wanted.page),
    waiting: waitingIn(context?.queue ?? []),
    rewindPoints: rewindPointsIn(entries),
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
