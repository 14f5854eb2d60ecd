import { secretPartsOf } from "./secret-parts.ts";
import { spellingsOf } from "./spellings.ts";

interface Options {
  label?: (name: string) => string;
  /** A value's secret parts are masked by themselves too: a key's lines, a URL's password, a field of JSON. */
  withParts?: boolean;
  /** Its values are masked too, with its own labels. */
  also?: Mask | undefined;
}

/** A part of a text, and the label that stands for it. */
export interface Span {
  start: number;
  end: number;
  label: string;
}

/** Puts a credential's name in place of its value. It stops accidents, and not a program that hides the value. */
export class Mask {
  readonly #labels: Map<string, string>;

  constructor(
    credentials: Readonly<Record<string, string>>,
    { label = (name) => `[credential ${name}]`, withParts, also }: Options = {},
  ) {
    this.#labels = new Map(also ? also.#labels : []);
    // One that was read from a file ends in a line end, which most programs drop.
    const values = Object.entries(credentials).map(([name, value]) => [name, value.trim()] as const);
    const parts = (withParts ? values : []).flatMap(([name, value]) =>
      secretPartsOf(value).map((part) => [name, part] as const),
    );
    // A part of one credential may be the whole of another, whose label then wins.
    for (const [name, text] of [...parts, ...values])
      for (const spelling of spellingsOf(text)) this.#labels.set(spelling, label(name));
    this.#labels.delete("");
  }

  text(text: string): string {
    let masked = "";
    let end = 0;
    for (const { index, spelling } of this.#matchesIn(text)) {
      masked += text.slice(end, index) + this.#labels.get(spelling);
      end = index + spelling.length;
    }
    return masked + text.slice(end);
  }

  get labels(): Set<string> {
    return new Set(this.#labels.values());
  }

  /** What `text()` would replace, in order. */
  *spans(text: string): Generator<Span> {
    for (const { index, spelling } of this.#matchesIn(text))
      yield { start: index, end: index + spelling.length, label: this.#labels.get(spelling) ?? "" };
  }

  /** The same for each text in a JSON value. */
  json<Value>(value: Value): Value {
    if (this.#labels.size === 0 || value === undefined) return value;
    return JSON.parse(
      JSON.stringify(value, (_, leaf) => (typeof leaf === "string" ? this.text(leaf) : leaf)),
    );
  }

  /** The same for text that comes in pieces. Only an end that may be the start of a value is held back. */
  async *stream(pieces: AsyncIterable<string>): AsyncGenerator<string> {
    let held = "";
    for await (const piece of pieces) {
      const text = held + piece;
      let cut = this.#unfinishedFrom(text, 0);
      for (const { index, spelling } of this.#matchesIn(text)) {
        const end = index + spelling.length;
        if (index < cut && cut < end) cut = this.#unfinishedFrom(text, end);
      }
      held = text.slice(cut);
      if (cut > 0) yield this.text(text.slice(0, cut));
    }
    if (held) yield this.text(held);
  }

  /** From the left, and the longest at each place. A regular expression would refuse a long value, and quote it. */
  *#matchesIn(text: string): Generator<{ index: number; spelling: string }> {
    let ahead = [...this.#labels.keys()].map((spelling) => ({ index: text.indexOf(spelling), spelling }));
    for (;;) {
      ahead = ahead.filter(({ index }) => index >= 0);
      const [first] = ahead.sort((a, b) => a.index - b.index || b.spelling.length - a.spelling.length);
      if (!first) return;
      yield first;
      const end = first.index + first.spelling.length;
      ahead = ahead.map(({ index, spelling }) => ({
        index: index < end ? text.indexOf(spelling, end) : index,
        spelling,
      }));
    }
  }

  /** Where the longest end of `text` starts that more text could make into a value. */
  #unfinishedFrom(text: string, from: number): number {
    let earliest = text.length;
    for (const spelling of this.#labels.keys()) {
      let start = Math.max(from, text.length - spelling.length + 1);
      while (start < earliest && !spelling.startsWith(text.slice(start))) start++;
      earliest = Math.min(earliest, start);
    }
    return earliest;
  }
}
