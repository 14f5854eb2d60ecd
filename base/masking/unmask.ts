// A model reads a file with labels in it, and writes them back. Each label gets the text that the same file had at that
// place. It never gets the credential's value: one label stands for many parts and spellings.
import type { Mask, Span } from "./mask.ts";

/** Of a line, on each side of a label. */
const CONTEXT_CHARS = 200;

/** A label, and the masked text that it is in. */
interface Place extends Span {
  masked: string;
}

interface Source extends Place {
  /** What the label stands for. */
  text: string;
}

/** Where a masked text has labels. */
export function labelsIn(masked: string, mask: Mask): Span[] {
  const found: Span[] = [];
  for (const label of mask.labels)
    for (let start = masked.indexOf(label); start >= 0; start = masked.indexOf(label, start + label.length))
      found.push({ start, end: start + label.length, label });
  return found.sort((a, b) => a.start - b.start);
}

const placesIn = (masked: string, mask: Mask): Place[] =>
  labelsIn(masked, mask).map((span) => ({ ...span, masked }));

/** A place's line, and some lines above it. Those that look the same are left out, so a run of them is one group. */
function surroundings({ masked, start, end, label }: Place, count: number): string[] {
  const lines = masked.slice(Math.max(start - 5 * CONTEXT_CHARS, 0), start).split("\n");
  const before = lines.pop()?.slice(-CONTEXT_CHARS).trimStart() ?? "";
  const after =
    masked
      .slice(end, end + CONTEXT_CHARS)
      .split("\n")[0]
      ?.trimEnd() ?? "";
  const above = lines.map((line) => line.trim()).filter((line) => line && line !== before + label + after);
  return [label, before, after, ...above.reverse().slice(0, count)];
}

/** What tells places apart, from the most certain to the least. */
const CONTEXTS = [
  ...[4, 3, 2, 1, 0].map((count) => (place: Place) => surroundings(place, count).join("\n")),
  (place: Place) => surroundings(place, 0).slice(0, 2).join("\n"),
];

/** The places of the labels in what the model reads of `original`, each with its real text. */
function sourcesIn(original: string, mask: Mask): Source[] {
  const hidden = new Map<number, string>();
  let shift = 0;
  for (const { start, end, label } of mask.spans(original)) {
    hidden.set(start + shift, original.slice(start, end));
    shift += label.length - (end - start);
  }
  // A file may also hold a label itself, such as a saved log.
  return placesIn(mask.text(original), mask).map((place) => ({
    ...place,
    text: hidden.get(place.start) ?? place.label,
  }));
}

function groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

const onlyText = ([first, ...others]: readonly Source[]): string | undefined =>
  others.every(({ text }) => text === first?.text) ? first?.text : undefined;

/** The real text of each place that the sources account for. Places that look alike pair up only if none came or went. */
function pair(places: readonly Place[], sources: readonly Source[]): Map<Place, string | undefined> {
  const byLabel = new Map(
    [...groupBy(sources, ({ label }) => label)].map(([key, all]) => [key, onlyText(all)]),
  );
  const texts = new Map(places.map((place) => [place, byLabel.get(place.label)]));
  const used = new Set<Source | undefined>();
  for (const keyOf of CONTEXTS) {
    const open = places.filter((place) => byLabel.has(place.label) && texts.get(place) === undefined);
    if (open.length === 0) break;
    const candidates = groupBy(sources, keyOf);
    for (const [key, group] of groupBy(open, keyOf)) {
      const alike = candidates.get(key) ?? [];
      const [only, left] = [onlyText(alike), alike.filter((source) => !used.has(source))];
      if (only === undefined && left.length !== group.length) continue;
      for (const [index, place] of group.entries()) {
        texts.set(place, only ?? left[index]?.text);
        used.add(left[index]);
      }
    }
  }
  return texts;
}

/**
 * Puts back what the labels in `masked` stand for in `original`. It throws if that is in doubt.
 * A label that `original` does not have is left to `otherwise`.
 */
export function unmask(
  masked: string,
  { original, mask, otherwise }: { original: string; mask: Mask; otherwise(label: string): string },
): string {
  const places = placesIn(masked, mask);
  if (places.length === 0) return masked;
  const sources = sourcesIn(original, mask);
  const held = new Set(sources.map(({ label }) => label));
  const texts = pair(places, sources);
  let restored = "";
  let from = 0;
  for (const place of places) {
    const { start, end, label } = place;
    const text = held.has(label) ? texts.get(place) : otherwise(label);
    if (text === undefined)
      throw new Error(
        `Nothing was written. In this file ${label} stands for several different texts, and it is not clear which ` +
          "you mean in a line that you added or changed. Use edit_file, with just one label in oldText, or run_shell.",
      );
    restored += masked.slice(from, start) + text;
    from = end;
  }
  return restored + masked.slice(from);
}
