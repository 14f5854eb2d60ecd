// Splits a conversation just before one of its events. A rewind and a fork both start from this.

import type { Entry } from "../entry.ts";
import { isInbound } from "../event.ts";
import type { BatchItem } from "../markers.ts";
import type { Output } from "../output.ts";
import { PLACEHOLDERS } from "../placeholders.ts";
import { isOfSideTurn } from "../turn-stamp.ts";
import { type Effect, entryOf, lateNoteId, REWIND_NOTE, rewindNote } from "./notes.ts";
import { rebuild } from "./rebuild.ts";

export interface Conversation {
  entries: readonly Entry[];
  /** The events that have not entered the trajectory. */
  queue: readonly BatchItem[];
  /** Oldest first, up to the newest. Those that an earlier rewind has dropped are marked so. */
  outputs: readonly Output[];
}

export interface Cut {
  /** The trajectory as it is to be, with the note on the effects that still stand. */
  entries: Entry[];
  /** The outputs from the cut on that belong to the part before it, such as the reply to an earlier event. */
  kept: Output[];
  /** The ids of the calls that the dropped part made. */
  calls: Set<string>;
}

const itemsIn = (entries: readonly Entry[]): BatchItem[] =>
  entries.flatMap((entry) => (entry.type === "events" ? entry.items : []));

const callsIn = (entries: readonly Entry[]) =>
  entries.flatMap((entry) => (entry.type === "assistant" ? entry.calls : []));

/** The note on a side session's message has that message's id. */
const messageIdsIn = (entries: readonly Entry[]): Set<string> =>
  new Set([
    ...entries.flatMap((entry) => ("id" in entry ? entry.id : [])),
    ...itemsIn(entries).flatMap(({ event, note }) => (note?.type === "own" ? event.id : [])),
  ]);

export const withQueue = ({ entries, queue }: Omit<Conversation, "outputs">): Entry[] => [
  ...entries,
  ...entryOf(queue.map(({ event, note }) => ({ event, note }))),
];

/** If it does not, a summary stands for the event, or it never entered the trajectory. */
export const holdsEvent = (conversation: Omit<Conversation, "outputs">, id: string): boolean =>
  itemsIn(withQueue(conversation)).some(({ event }) => event.id === id && isInbound(event));

/**
 * Drops the event whose `input` output has the `seq` in `from`, the events that came after it, and all that the
 * model did once it had read any of those. Unless the trajectory holds the event, `outputs` must begin well before it.
 */
export function cutAt(conversation: Conversation, from: number): Cut {
  const { outputs } = conversation;
  const later = withoutAnswers(outputs.filter(({ seq }) => seq >= from));
  const events = later.flatMap((output) => (output.type === "input" && !output.dropped ? output.id : []));
  const held = new Set(itemsIn(withQueue(conversation)).map(({ event }) => event.id));
  // An event that was withdrawn or replaced is not there, but the trajectory may still reach back to its place.
  const isWhole = outputs.some(
    (output) => output.type === "input" && !output.dropped && output.seq <= from && held.has(output.id),
  );
  const whole = isWhole ? withQueue(conversation) : rebuild(outputs);
  const { head, tail } = split(withoutSideText(whole, { later, events }), events);

  const calls = new Set(callsIn(tail).map(({ id }) => id));
  const scope = isWhole ? later : outputs;
  for (const output of scope) if (output.type === "tool" && output.dropped) calls.add(output.callId);
  const dropped = effectsIn(scope.filter(isCall).filter(({ callId }) => calls.has(callId)));

  // A side session may answer an earlier event late, and a note on an older effect stays true.
  const arrived = new Set([...events, REWIND_NOTE, ...dropped.map(({ id }) => lateNoteId(id))]);
  const stays = ({ event, note }: BatchItem): boolean =>
    !arrived.has(event.id) && (isInbound(event) || note?.type === "own");
  const before = [...withoutTasks(head, calls), ...entryOf(itemsIn(tail).filter(stays))];
  const note = rewindNote({ dropped, ended: endedSince(before, later) });
  return {
    entries: [...before, ...haltFor(before, later), ...entryOf(note)],
    kept: keptOf(later, { before, tail, calls }),
    calls,
  };
}

/** What a side session wrote goes with its event, though it may have entered the trajectory before that. */
function withoutSideText(
  entries: readonly Entry[],
  { later, events }: { later: readonly Output[]; events: readonly string[] },
): Entry[] {
  const gone = new Set(
    later.flatMap((output) =>
      "answers" in output &&
      "messageId" in output &&
      isOfSideTurn(output) &&
      output.answers?.some((id) => events.includes(id))
        ? output.messageId
        : [],
    ),
  );
  return entries.flatMap((entry) => {
    if (entry.type !== "events") return "id" in entry && gone.has(entry.id) ? [] : entry;
    const items = entry.items.filter(({ event }) => !gone.has(event.id));
    return items.length < entry.items.length ? entryOf(items) : entry;
  });
}

/** The last event that stays may have been stopped in the dropped part, or by the rewind itself. Its sender was told so. */
function haltFor(entries: readonly Entry[], later: readonly Output[]): Entry[] {
  const since = entries.findLastIndex(({ type }) => type === "stop" || type === "failure");
  const last = itemsIn(entries.slice(since + 1)).findLast(({ event, note }) => !note && isInbound(event));
  const end = later.find((output) => output.type === "settled" && output.id === last?.event.id);
  const wasStopped = end?.type === "settled" && (end.status === "interrupted" || end.status === "failed");
  return wasStopped ? [{ type: "stop", mode: "halt", tasks: [] }] : [];
}

/** The result of a question is the person's answer, which goes with the event that gave it. */
function withoutAnswers(outputs: readonly Output[]): Output[] {
  const answered = new Set(
    outputs.flatMap((output) =>
      output.type === "input"
        ? (output.question ?? (output.event.task?.answered && output.event.task.id))
        : [],
    ),
  );
  return outputs.map((output) =>
    output.type === "tool" && output.status === "ok" && answered.has(output.callId)
      ? { ...output, status: "aborted", text: PLACEHOLDERS.aborted(output.callId) }
      : output,
  );
}

/** `events` are in order of arrival. The model may have read them in another. */
function split(entries: readonly Entry[], events: readonly string[]): { head: Entry[]; tail: Entry[] } {
  const ids = new Set(events);
  const isLater = ({ event }: BatchItem): boolean => ids.has(event.id) && isInbound(event);
  const index = entries.findIndex((entry) => entry.type === "events" && entry.items.some(isLater));
  const batch = entries[index];
  if (batch?.type !== "events") return { head: [...entries], tail: [] };
  const item = batch.items.findIndex(isLater);
  return {
    head: [...entries.slice(0, index), ...entryOf(batch.items.slice(0, item))],
    tail: [...entryOf(batch.items.slice(item)), ...entries.slice(index + 1)],
  };
}

/** A summary lists the tasks that ran when it was written, which may have been after the cut. */
const withoutTasks = (entries: readonly Entry[], calls: ReadonlySet<string>): Entry[] =>
  entries.map((entry) =>
    entry.type === "summary" && entry.tasks.some(({ id }) => calls.has(id))
      ? { ...entry, tasks: entry.tasks.filter(({ id }) => !calls.has(id)) }
      : entry,
  );

type CallOutput = Extract<Output, { type: "tool" }>;

const isCall = (output: Output): output is CallOutput => output.type === "tool" && !output.parallel;

/** A sub-agent that a tool awaits is in no message. Its id is that of the tool's call, and a number. */
const ownerOf = ({ callId, name }: CallOutput): string =>
  name === "spawn_agent" ? callId.replace(/-\d+$/, "") : callId;

/** The calls that started and can change things, in order. */
function effectsIn(outputs: readonly CallOutput[]): Effect[] {
  const effects = new Map<string, Effect>();
  for (const { callId: id, name, status, text, readOnly } of outputs) {
    if (status === "started" && !readOnly && !effects.has(id))
      effects.set(id, { id, name, arguments: text, status, text: "" });
  }
  return [...updated(effects, outputs).values()].filter(({ status }) => status !== "skipped");
}

/** An error after a call was told to stop does not show that it had no effect. */
function updated(effects: Map<string, Effect>, outputs: readonly CallOutput[]): Map<string, Effect> {
  const result = new Map(effects);
  for (const { callId, status, text } of outputs) {
    const effect = result.get(callId);
    if (!effect || status === "started" || status === "notice" || status === "background") continue;
    if (status === "ok" || effect.status === "started") result.set(callId, { ...effect, status, text });
  }
  return result;
}

/** The calls that have no outcome in `entries`, and got one in `outputs`. */
function endedSince(entries: readonly Entry[], outputs: readonly Output[]): Effect[] {
  const open = new Map<string, Effect>();
  const add = ({ id, name, arguments: input = "" }: { id: string; name: string; arguments?: string }) =>
    open.set(id, { id, name, arguments: input, status: "started", text: "" });
  const hear = (id: string, status: string): void => {
    const effect = open.get(id);
    if (effect && (status === "aborted" || status === "timeout")) open.set(id, { ...effect, status });
    else if (!["background", "notice", "running"].includes(status)) open.delete(id);
  };
  for (const entry of entries) {
    if (entry.type === "summary") entry.tasks.forEach(add);
    if (entry.type === "assistant") entry.calls.forEach(add);
    if (entry.type === "result") hear(entry.callId, entry.status);
    for (const { event } of itemsIn([entry])) {
      const news = event.call ?? event.task;
      if (news) hear(news.id, news.status);
    }
  }
  return [...updated(open, outputs.filter(isCall)).values()].filter((each) => each !== open.get(each.id));
}

function keptOf(
  outputs: readonly Output[],
  { before, tail, calls }: { before: Entry[]; tail: Entry[]; calls: ReadonlySet<string> },
): Output[] {
  const [known, gone] = [messageIdsIn(before), messageIdsIn(tail)];
  const answers = itemsIn(before).flatMap(({ note }) => (note?.type === "answered" ? note.answer : []));
  const sideAnswers = new Set(answers);
  return outputs.filter((output) => {
    if (output.dropped) return false;
    if (isCall(output)) return !calls.has(output.callId) && !calls.has(ownerOf(output));
    if (output.type === "reply")
      return output.parallel ? sideAnswers.has(output.text) : !gone.has(output.messageId);
    if (output.type === "heard") return !gone.has(output.messageId);
    return "messageId" in output && known.has(output.messageId);
  });
}
