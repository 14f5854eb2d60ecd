// The parts of a request that a server may have refused, and the search for those that it did.

import type { Attachment } from "../base/attachment.ts";
import { isImage } from "../base/attachment.ts";
import type { Entry, Omission } from "./entry.ts";
import { isFirstParty } from "./event.ts";
import type { OfferedTool } from "./message.ts";

/** Something that a request can do without. */
export interface Suspect {
  /** What the user is told that it is. */
  label: string;
  omissions?: Omission[];
  tool?: OfferedTool;
  /** The event that the model will not read. */
  event?: string;
}

/** In each list, what is missed least comes first. `fresh` ones have come since the model's last reply. */
interface Suspects {
  native: Suspect[];
  oldImages: Suspect[];
  freshImages: Suspect[];
  oldTexts: Suspect[];
  freshTexts: Suspect[];
}

export function suspectsIn(entries: readonly Entry[]): Suspects {
  const lastReply = entries.findLastIndex(({ type }) => type === "assistant");
  const isFresh = ({ entry }: Omission): boolean => entry > lastReply;
  const images = entries.flatMap(imagesIn);
  const old = images.filter(({ omission }) => !isFresh(omission));
  const single = ({ omission }: { omission: Omission }): Suspect => ({
    label: "an image",
    omissions: [omission],
  });
  const natives = entries.flatMap((each, entry): Omission[] =>
    each.type === "assistant" && (each.native || each.calls.some(({ native }) => native))
      ? [{ entry, part: "native" }]
      : [],
  );
  // A turn that has lost the one message that it is to answer could only pretend to.
  const newest = entries.findLastIndex(({ type }) => type === "events" || type === "result");
  const texts = entries.map((entry, index) =>
    index === newest && isLoneRequest(entry) ? [] : textsIn(entry, index),
  );
  return {
    native: natives.length > 0 ? [{ label: "the model's earlier reasoning", omissions: natives }] : [],
    // A link can lapse by itself. Stored images that were taken before can only have become too many.
    oldImages: [
      ...halves(old.filter(({ isLink }) => !isLink).map(({ omission }) => omission)),
      ...old.filter(({ isLink }) => isLink).map(single),
    ],
    freshImages: images.filter(({ omission }) => isFresh(omission)).map(single),
    oldTexts: texts.slice(0, lastReply + 1).flat(),
    freshTexts: texts.slice(lastReply + 1).flat(),
  };
}

export const toolSuspect = (tool: OfferedTool): Suspect => ({ label: `the tool ${tool.name}`, tool });

/** The older half, the older half of the rest, and so on. So room is made for many more at once. */
function halves(omissions: Omission[]): Suspect[] {
  if (omissions.length === 0) return [];
  const half = Math.ceil(omissions.length / 2);
  return [{ label: "older images", omissions: omissions.slice(0, half) }, ...halves(omissions.slice(half))];
}

function imagesIn(each: Entry, entry: number): { omission: Omission; isLink: boolean }[] {
  let lists: (readonly Attachment[] | undefined)[] = [];
  if (each.type === "events") lists = each.items.map(({ event }) => event.attachments);
  if (each.type === "thought") lists = each.reads?.map(({ images }) => images) ?? [];
  if (each.type === "result") lists = [each.images];
  return lists.flatMap((list = [], item) =>
    list.flatMap((attachment, image) => {
      const isLink = "url" in attachment && !attachment.url.startsWith("data:");
      return isImage(attachment)
        ? [{ omission: { entry, part: "image" as const, item, image }, isLink }]
        : [];
    }),
  );
}

function isLoneRequest(entry: Entry): boolean {
  const [first, ...others] = entry.type === "events" ? entry.items : [];
  return first !== undefined && others.length === 0 && isFirstParty(first.event);
}

function textsIn(each: Entry, entry: number): Suspect[] {
  const whole = (label: string): Suspect[] => [{ label, omissions: [{ entry, part: "text" }] }];
  if (each.type === "result") return whole(`the result of call ${each.callId}`);
  if (
    each.type === "assistant" ||
    each.type === "cutoff" ||
    each.type === "thought" ||
    each.type === "summary"
  )
    return whole("text that the model wrote");
  if (each.type === "time" && each.verbatim) return whole("text that a tool or a plugin added");
  if (each.type !== "events") return [];
  return each.items.map(({ event }, item) => ({
    label: `event ${event.id}`,
    omissions: [{ entry, part: "text", item }],
    event: event.id,
  }));
}

/**
 * Finds a set of suspects without which the request passes, and none of which can be put back. It puts back all of
 * them first, since the refusal may have been a passing one, and then halves. Resolves to nothing if even leaving
 * out all of them does not help.
 */
export async function findCulprits<Result>(
  suspects: readonly Suspect[],
  tryWithout: (left: readonly Suspect[]) => Promise<Result | undefined>,
): Promise<Result | undefined> {
  let best = suspects.length > 0 ? await tryWithout(suspects) : undefined;
  let left = suspects;
  async function putBack(group: readonly Suspect[]): Promise<void> {
    const back = new Set(group);
    const rest = left.filter((suspect) => !back.has(suspect));
    const result = await tryWithout(rest);
    if (result) [best, left] = [result, rest];
    else await putBackHalves(group);
  }
  async function putBackHalves(group: readonly Suspect[]): Promise<void> {
    if (group.length === 1) return;
    const half = Math.floor(group.length / 2);
    const before = left.length;
    await putBack(group.slice(half));
    // If all of one half has gone back, the other is known to hold a culprit.
    const allWentBack = before - left.length === group.length - half;
    await (allWentBack ? putBackHalves : putBack)(group.slice(0, half));
  }
  if (best) await putBack(suspects);
  return best;
}
