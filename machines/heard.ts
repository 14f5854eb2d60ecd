// Shortens a message to the part of it that has reached the person.

import type { Entry } from "./entry.ts";

/** The entry with `heard` set for that message, or nothing if it lacks the message or would read the same. */
export function withHeard(entry: Entry, { id, chars }: { id: string; chars: number }): Entry | undefined {
  const changeOf = (text: string, before: number | undefined): { heard: number | undefined } | undefined => {
    const heard = chars < text.trimEnd().length ? chars : undefined;
    return heard === before ? undefined : { heard };
  };
  if (entry.type === "assistant" || entry.type === "cutoff") {
    const change = entry.id === id && changeOf(entry.text, entry.heard);
    return change ? { ...entry, ...change } : undefined;
  }
  if (entry.type !== "events") return undefined;
  for (const [index, { event, note }] of entry.items.entries()) {
    const change = note?.type === "answered" && note.messageId === id && changeOf(note.answer, note.heard);
    if (change) return { ...entry, items: entry.items.with(index, { event, note: { ...note, ...change } }) };
  }
  return undefined;
}
