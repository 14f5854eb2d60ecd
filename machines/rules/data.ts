import { type DataReply, mismatch } from "../data-reply.ts";
import { ownEvent } from "../event.ts";
import type { Outcome } from "../output.ts";
import type { Step } from "../step.ts";
import { settleOpen } from "./settlement.ts";

/** Settles the events that a reply has dealt with. If others are left, it asks the model for their answer. */
export function settleWithData(step: Step, text: string, { ended, answered, next }: DataReply): void {
  const settleAll = (ids: readonly string[], outcome: Outcome): void => {
    const due = new Set(ids);
    settleOpen(step, outcome, ({ id }) => due.has(id));
  };
  settleAll(answered, { status: "answered", text });
  if (ended) {
    const { ids, reading } = ended;
    if ("content" in reading) settleAll(ids, { status: "answered", text, data: reading.content });
    else settleAll(ids, mismatch(reading.problem));
  }
  if (!next) return;
  const asked = new Set(next.ids);
  step.context.open = step.context.open.map((open) =>
    asked.has(open.id) ? { ...open, reminders: (open.reminders ?? 0) + 1 } : open,
  );
  step.do("append", { type: "events", items: [{ event: ownEvent("correction", next.text) }] });
}
