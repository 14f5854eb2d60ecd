// Takes out of a trajectory's entries what a model's server refuses, and leaves a note to the model in its place.

import type { Attachment } from "../base/attachment.ts";
import { isImage } from "../base/attachment.ts";
import type { Entry, Omission } from "./entry.ts";
import type { BatchItem } from "./markers.ts";
import { OMITTED } from "./placeholders.ts";

/** A copy of the entries, each still in its place. */
export function withOmissions(entries: readonly Entry[], omissions: readonly Omission[]): Entry[] {
  const result = [...entries];
  // The last image first, so that the others keep their numbers.
  for (const omission of omissions.toSorted((a, b) => (b.image ?? -1) - (a.image ?? -1))) {
    const entry = result[omission.entry];
    if (entry) result[omission.entry] = omit(entry, omission);
  }
  return result;
}

function omit(entry: Entry, { part, item = 0, image }: Omission): Entry {
  switch (entry.type) {
    case "events":
      return { ...entry, items: change(entry.items, item, (each) => omitFromEvent(each, part, image)) };
    case "result":
      return part === "text" ? { ...entry, text: OMITTED.result } : withoutImage(entry, image);
    case "assistant": {
      const calls = entry.calls.map(({ native: _, ...call }) => call);
      const { native: _, ...bare } = entry;
      if (part === "native") return { ...bare, calls };
      return {
        ...bare,
        text: OMITTED.text,
        heard: undefined,
        calls: calls.map((call) => ({ ...call, arguments: "{}" })),
      };
    }
    case "thought":
      if (part === "text") return { ...entry, text: OMITTED.text, reads: [] };
      return { ...entry, reads: change(entry.reads ?? [], item, (read) => withoutImage(read, image)) };
    case "cutoff":
      return { ...entry, text: OMITTED.text, heard: undefined };
    case "summary":
    case "time":
      return { ...entry, text: OMITTED.text };
    default:
      return entry;
  }
}

const change = <Item>(list: readonly Item[], index: number, to: (item: Item) => Item): Item[] =>
  list.map((item, each) => (each === index ? to(item) : item));

function withoutImage<Result extends { text: string; images?: Attachment[] | undefined }>(
  result: Result,
  image: number | undefined,
): Result {
  const images = result.images?.filter((_, index) => index !== image);
  const line = `\n(${OMITTED.image})`;
  const text = result.text.endsWith(line) ? result.text : result.text + line;
  return { ...result, text, images: images?.length ? images : undefined };
}

function omitFromEvent(
  { event, note }: BatchItem,
  part: Omission["part"],
  image: number | undefined,
): BatchItem {
  if (part === "image") {
    const attachments = event.attachments?.filter((_, index) => index !== image);
    return { event: { ...event, attachments, context: { ...event.context, images: OMITTED.image } }, note };
  }
  // A subject, a sender's name or a file's name may be the cause too.
  const source = { type: event.source.type };
  const attachments = event.attachments?.filter(isImage).map(({ name: _, ...attachment }) => attachment);
  return {
    event: { ...event, content: OMITTED.text, source, context: undefined, attachments },
    note: note?.type === "answered" ? { ...note, answer: OMITTED.text, heard: undefined } : note,
  };
}
