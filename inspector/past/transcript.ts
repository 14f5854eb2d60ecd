import { clip, defuse } from "../../base/text.ts";
import type { Waiting } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import { isInbound, textOf } from "../../machines/event.ts";
import type { TrajectoryMessage } from "../../machines/projection.ts";
import { Trajectory } from "../../machines/trajectory.ts";
import { excerpt } from "../commit.ts";
import { isDenial } from "../denial.ts";
import { resultOf } from "./timeline.ts";

/** A message as the model is given it, with what is special about it. */
export interface Shown {
  role: TrajectoryMessage["role"];
  text: string;
  marks: string[];
  /** The offsets in `text` at which the runtime's markers, such as `[Event]`, start and end, by turns. */
  markers?: number[];
  /** The tool whose result it is. */
  tool?: string | undefined;
  calls?: { name: string; arguments: string }[];
  /** The page has only both ends of its text. */
  clipped?: boolean;
}

export interface Transcript {
  messages: Shown[];
  /** How many pages there are. Page 0 is the newest. */
  pages: number;
  page: number;
}

/** A user's message, or the model's with its results. */
const GROUPS_PER_PAGE = 25;
const LONGEST_TEXT = 20_000;
const REWIND_POINTS = 50;

const clipped = (text: string) => ({ text: clip(text, LONGEST_TEXT), clipped: text.length > LONGEST_TEXT });

/** These change the messages before them. Any other type of entry is taken to bring its own. */
const AMENDMENTS = new Set<Entry["type"]>(["result", "time", "clip", "failure"]);
const startsGroup = ({ type }: Entry): boolean => !AMENDMENTS.has(type);

/** Renders one page, with the code that renders it for the model. */
export function transcriptOf(entries: readonly Entry[], wanted: number): Transcript {
  const starts: number[] = [];
  for (const [index, entry] of entries.entries()) if (startsGroup(entry)) starts.push(index);
  const pages = Math.max(Math.ceil(starts.length / GROUPS_PER_PAGE), 1);
  const page = Math.min(wanted, pages - 1);
  const last = starts.length - page * GROUPS_PER_PAGE;
  const end = starts[last] ?? entries.length;
  const laterClips = entries.slice(end).filter(({ type }) => type === "clip");

  const trajectory = new Trajectory();
  const origins: Entry[] = [];
  const statuses = new Map<string, string>();
  for (const entry of [...entries.slice(starts[last - GROUPS_PER_PAGE] ?? 0, end), ...laterClips]) {
    trajectory.add(entry);
    if (entry.type === "result") statuses.set(entry.callId, isDenial(entry) ? "denied" : entry.status);
    for (let count = trajectory.messages().length; origins.length < count; ) origins.push(entry);
  }
  const messages = trajectory.messages().map((message, index): Shown => {
    const origin = origins[index];
    const shown = { role: message.role, ...clipped(message.text) };
    if (message.role === "user") {
      const marks = marksOf(origin);
      // A lone message may be as it was typed, and then it can hold anything.
      const markers = origin?.type === "events" && marks.length === 0 ? [] : markersIn(shown.text);
      return { ...shown, markers, marks: [...marks, ...(message.images ? ["images"] : [])] };
    }
    if (message.role === "assistant") {
      const calls = message.calls.map((call) => ({
        name: call.name,
        arguments: clip(call.arguments, LONGEST_TEXT),
      }));
      return { ...shown, calls, marks: marksOf(origin) };
    }
    const calls = origin?.type === "assistant" ? origin.calls : [];
    const tool = calls.find(({ id }) => id === message.callId)?.name;
    return { ...shown, tool, marks: marksOfResult(statuses.get(message.callId)) };
  });
  return { messages, pages, page };
}

/** The newest events in the queue, with the answers that side sessions have given. The model has read none of it. */
export function waitingIn(queue: readonly Waiting[]): Shown[] {
  return queue
    .filter(({ event }) => isInbound(event) && event.content !== undefined)
    .slice(-GROUPS_PER_PAGE)
    .flatMap(({ event, stage, note }): Shown[] => {
      const mark = stage === "aside" || note?.type === "answered" ? "parallel" : (note?.type ?? "queued");
      const asked: Shown = { role: "user", ...clipped(textOf(event.content)), marks: [mark] };
      if (note?.type !== "answered") return [asked];
      return [asked, { role: "assistant", ...clipped(note.answer), marks: [mark] }];
    });
}

/** The newest events that the model has read, newest first. */
export function rewindPointsIn(entries: readonly Entry[]): { id: string; text: string }[] {
  return entries
    .flatMap((entry) => (entry.type === "events" ? entry.items : []))
    .filter(({ event }) => isInbound(event) && !event.task)
    .slice(-REWIND_POINTS)
    .map(({ event }) => ({ id: event.id, text: excerpt(textOf(event.content), 80) }))
    .reverse();
}

/** The runtime escapes its own markers in a sender's text, so any that `defuse` would still change is its own. */
const markersIn = (text: string): number[] =>
  [...text.matchAll(/^\[[^\]\n]{3,41}\]/gm)].flatMap(({ 0: found, index }) =>
    defuse(found) === found ? [] : [index, index + found.length],
  );

function marksOfResult(status: string | undefined): string[] {
  if (status === undefined) return ["pending"];
  if (status === "ok") return [];
  return status === "error" || status === "denied" ? [status] : ["placeholder", status];
}

function marksOf(entry: Entry | undefined): string[] {
  if (!entry || !startsGroup(entry)) return [];
  if (entry.type === "stop") return [entry.mode];
  if (entry.type === "assistant") return entry.truncated ? ["truncated"] : [];
  // The runtime wrote it, such as a summary or a thought, and it must not pass for the user's words.
  if (entry.type !== "events") return [entry.type];
  const { items } = entry;
  const marks = items.flatMap(({ event: { call, task }, note }) => [
    ...(call ? [call.status === "notice" ? "notice" : "late result"] : []),
    ...(task ? ["task news"] : []),
    ...(note?.type === "answered" ? ["parallel"] : note?.type === "expired" ? ["expired"] : []),
  ]);
  const unread = items.filter(({ note }) => !note).length;
  return [...(unread > 1 ? [`batch of ${unread}`] : []), ...new Set(marks)];
}

/**
 * The start of a later trajectory, as far as outputs show that it had come by `step`. An event is appended
 * some time after it arrives, and no output says when, so it is taken to be no sooner than the entry before it.
 */
export function entriesBy(
  step: number,
  entries: readonly Entry[],
  stepOf: ReadonlyMap<string, number>,
): Entry[] {
  const idsOf = (entry: Entry): string[] => {
    if (entry.type === "events") return entry.items.map(({ event }) => event.id);
    if (entry.type === "assistant") return [entry.id, ...entry.calls.slice(0, 1).map(({ id }) => id)];
    return entry.type === "result" ? [resultOf(entry.callId)] : [];
  };
  const end = entries.findIndex((entry) => idsOf(entry).some((id) => (stepOf.get(id) ?? 0) > step));
  return entries.slice(0, end < 0 ? undefined : end);
}
