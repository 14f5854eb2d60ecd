/** Puts a credential's name in place of its value. It stops accidents, and not a program that encodes the value. */
export class Mask {
  readonly #labels = new Map<string, string>();
  readonly #pattern: RegExp;

  constructor(
    credentials: Readonly<Record<string, string>>,
    { label = (name) => `[credential ${name}]` }: { label?: (name: string) => string } = {},
  ) {
    for (const [name, given] of Object.entries(credentials)) {
      // One that was read from a file ends in a line end, which most programs drop.
      const value = given.trim().toWellFormed();
      for (const spelling of spellingsOf(value)) this.#labels.set(spelling, label(name));
    }
    const longestFirst = [...this.#labels.keys()].sort((a, b) => b.length - a.length);
    const literals = longestFirst.map((spelling) => spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    this.#pattern = new RegExp(literals.join("|") || "(?!)", "g");
  }

  text(text: string): string {
    return text.replace(this.#pattern, (spelling) => this.#labels.get(spelling) ?? "");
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
      for (const { index, 0: match } of text.matchAll(this.#pattern)) {
        if (index < cut && cut < index + match.length) cut = this.#unfinishedFrom(text, index + match.length);
      }
      held = text.slice(cut);
      if (cut > 0) yield this.text(text.slice(0, cut));
    }
    if (held) yield this.text(held);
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
  const loose = encodeURIComponent(value);
  const strict = loose.replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const urls = [loose, strict].flatMap((url) => [
    url,
    url.replaceAll("%2F", "/"),
    url.replaceAll("%20", "+"),
  ]);
  return [
    value,
    JSON.stringify(value).slice(1, -1),
    ...urls,
    `${new URLSearchParams({ "": value })}`.slice(1),
  ];
}
