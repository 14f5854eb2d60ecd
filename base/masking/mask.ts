interface Options {
  label?: (name: string) => string;
  /** Its values are masked too, with its own labels. */
  also?: Mask | undefined;
}

/** Puts a credential's name in place of its value. It stops accidents, and not a program that encodes the value. */
export class Mask {
  readonly #labels: Map<string, string>;

  constructor(
    credentials: Readonly<Record<string, string>>,
    { label = (name) => `[credential ${name}]`, also }: Options = {},
  ) {
    this.#labels = new Map(also ? also.#labels : []);
    for (const [name, given] of Object.entries(credentials)) {
      // One that was read from a file ends in a line end, which most programs drop.
      const value = given.trim();
      for (const spelling of spellingsOf(value)) this.#labels.set(spelling, label(name));
    }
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

/** Libraries differ in what they escape in a URL. */
function spellingsOf(value: string): string[] {
  // Half of a surrogate pair stays as it is in memory, and is replaced on its way to a program.
  const whole = value.toWellFormed();
  const loose = encodeURIComponent(whole);
  const strict = loose.replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const urls = [loose, strict].flatMap((url) => [
    url,
    url.replaceAll("%2F", "/"),
    url.replaceAll("%20", "+"),
  ]);
  return [
    ...[value, whole].flatMap((text) => [text, JSON.stringify(text).slice(1, -1)]),
    ...urls,
    `${new URLSearchParams({ "": value })}`.slice(1),
  ];
}
