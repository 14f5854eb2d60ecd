// Shortens a message to the part of it that has reached the person.

import type { Note } from "./context.ts";
import type { Entry } from "./entry.ts";
import type { BatchItem } from "./markers.ts";

type Part = { id: string; chars: number };

function changeOf(text: string, before: number | undefined, { chars }: Part) {
  const heard = chars < text.trimEnd().length ? chars : undefined;
  return heard === before ? undefined : { heard };
}

/** As `withHeard`, for an event that a side session has answered. */
export function itemWithHeard(
  { event, note }: BatchItem,
  part: Part,
): (BatchItem & { note: Note }) | undefined {
  const change =
    note?.type === "answered" && note.messageId === part.id && changeOf(note.answer, note.heard, part);
  return change ? { event, note: { ...note, ...change } } : undefined;
}

/** The entry with `heard` set for that message, or nothing if it lacks the message or would read the same. */
export function withHeard(entry: Entry, part: Part): Entry | undefined {
  if (entry.type === "assistant" || entry.type === "cutoff") {
    const change = entry.id === part.id && changeOf(entry.text, entry.heard, part);
    return change ? { ...entry, ...change } : undefined;
  }
  if (entry.type !== "events") return undefined;
  for (const [index, item] of entry.items.entries()) {
    const shortened = itemWithHeard(item, part);
    if (shortened) return { ...entry, items: entry.items.with(index, shortened) };
  }
  return undefined;
}
