import type { Output, OutputBody } from "../output.ts";
import type { ChartEventOf } from "../step.ts";
import { type Conversation, cutAt } from "./cut.ts";

/** The copy keeps its time, and gets a new `seq`. */
export const copyOf = ({ v: _, seq: __, ...output }: Output): OutputBody => ({ ...output, copied: true });

/** Whether its sender may repeat it by accident, as a webhook or an outbox does. */
const isRedelivered = ({ event }: Extract<Output, { type: "input" }>): boolean =>
  event.channel !== undefined || event.timer !== undefined || event.source.type === "agent";

/** All that a rewind changes. `from` is the `seq` of the `input` output of the event `before`. */
export function rewindEvent(
  conversation: Conversation,
  { before, from }: { before: string; from: number },
): ChartEventOf<"rewind"> {
  const { entries, kept, calls } = cutAt(conversation, from);
  const changed = entries.findIndex((entry, index) => entry !== conversation.entries[index]);
  const keep = changed < 0 ? entries.length : changed;
  const ids = conversation.outputs.flatMap((output) => {
    if (output.type !== "input" || output.dropped || output.seq < from) return [];
    return output.id === before || !isRedelivered(output) ? output.id : [];
  });
  return {
    type: "rewind",
    calls: [...calls],
    entries: [{ type: "rewind", keep }, ...entries.slice(keep)],
    outputs: [{ type: "rewind", before, from, ids }, ...kept.map(copyOf)],
  };
}
