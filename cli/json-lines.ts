import { CommandError } from "./failure.ts";
import { printable } from "./view/line.ts";

/** Far above any record or event, and far below what a string can hold. */
const LONGEST_LINE = 256 * 2 ** 20;

const LINE_FEED = 0x0a;

/** Control characters are escaped, so it is safe on a terminal, and no reader takes U+2028 for the line's end. */
export const toJsonLine = (value: unknown): string => `${printable(JSON.stringify(value))}\n`;

/** The value on each line that is not blank. It reads no further ahead than its caller. */
export async function* readJsonLines(input: AsyncIterable<Uint8Array>): AsyncGenerator<unknown> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const parts: Uint8Array[] = [];
  let size = 0;
  let number = 1;
  const refuse = (problem: string) => new CommandError("bad_file", `Line ${number} ${problem}`);

  function takeLine(): unknown[] {
    let text: string;
    try {
      text = decoder.decode(Buffer.concat(parts.splice(0))).trim();
    } catch {
      throw refuse("is not UTF-8 text. Save the file as UTF-8, and unpack it if it is compressed.");
    }
    try {
      return text ? [JSON.parse(text)] : [];
    } catch {
      // The parser's message would quote the line.
      throw refuse(
        "is not JSON. Each line must hold one whole value, so the file may be cut short or reformatted.",
      );
    }
  }

  for await (const chunk of input) {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(LINE_FEED, start) + 1 || chunk.length;
      parts.push(chunk.subarray(start, end));
      size += end - start;
      start = end;
      if (size > LONGEST_LINE) throw refuse(`is longer than ${LONGEST_LINE} bytes.`);
      if (chunk[end - 1] !== LINE_FEED) break;
      yield* takeLine();
      size = 0;
      number++;
    }
  }
  yield* takeLine();
}
