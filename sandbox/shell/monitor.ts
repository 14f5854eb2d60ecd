import { setImmediate } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { RE2JS } from "re2js";

/** Matching takes time in proportion to a line's length times a pattern's size, so both have a limit. */
const LINE_CHARS = 2000;
const PATTERN_SIZE = 1000;
const SLICE_MS = 5;

/** Of a larger burst, a report has the first and the last half of this. */
const REPORT_LINES = 40;
const SHOWN_CHARS = 400;

/** Compiles a pattern in RE2's syntax, which never backtracks. It ignores case, unless it starts with `(?-i)`. */
export function compilePattern(source: string): RE2JS {
  const pattern = RE2JS.compile(source, RE2JS.CASE_INSENSITIVE);
  if (pattern.programSize() > PATTERN_SIZE)
    throw new Error("The pattern repeats too much. Use a simpler one.");
  return pattern;
}

export interface MonitorOptions {
  /** Without one, every line counts. */
  pattern?: RE2JS | undefined;
  /** Lines that come within this time of the first make one report. */
  burstMs: number;
  silenceMs: number;
  onLines(lines: string): void;
  /** It is called once for each silence. */
  onSilence(): void;
}

/** Turns a command's output into few, short reports. */
export class Monitor {
  readonly #options: MonitorOptions;
  readonly #silence: NodeJS.Timeout;
  #burst: NodeJS.Timeout | undefined;
  /** A line that has no end yet. */
  #partial = "";
  #lines: string[] = [];
  #leftOut = 0;

  constructor(options: MonitorOptions) {
    this.#options = options;
    this.#silence = setTimeout(() => {
      // A prompt has no line end.
      this.#endLine();
      options.onSilence();
    }, options.silenceMs);
  }

  async add(text: string): Promise<void> {
    this.#silence.refresh();
    const lines = (this.#partial + text).match(new RegExp(`[^\\r\\n]{1,${LINE_CHARS}}`, "g")) ?? [];
    this.#partial = /[\r\n]$/.test(text) ? "" : (lines.pop() ?? "");
    let since = performance.now();
    for (const line of lines) {
      this.#consider(line);
      if (performance.now() - since < SLICE_MS) continue;
      await setImmediate();
      since = performance.now();
    }
  }

  /** Ends the reports, and returns the lines that none has had. */
  close(): string {
    this.#endLine();
    clearTimeout(this.#silence);
    return this.#take();
  }

  #endLine(): void {
    this.#consider(this.#partial);
    this.#partial = "";
  }

  #consider(raw: string): void {
    const { pattern, burstMs, onLines } = this.#options;
    const line = stripVTControlCharacters(raw);
    const match = pattern?.matcher(line);
    if (!line.trim() || (match && !match.find())) return;
    this.#lines.push(excerpt(line, match?.start() ?? 0));
    if (this.#lines.length > REPORT_LINES) this.#leftOut += this.#lines.splice(REPORT_LINES / 2, 1).length;
    this.#burst ??= setTimeout(() => onLines(this.#take()), burstMs);
  }

  #take(): string {
    const lines = this.#lines.splice(0);
    if (this.#leftOut > 0) lines.splice(REPORT_LINES / 2, 0, `… (${this.#leftOut} lines left out) …`);
    this.#leftOut = 0;
    clearTimeout(this.#burst);
    this.#burst = undefined;
    return lines.join("\n").toWellFormed();
  }
}

function excerpt(line: string, around: number): string {
  const start = Math.max(0, Math.min(around - SHOWN_CHARS / 2, line.length - SHOWN_CHARS));
  const end = start + SHOWN_CHARS;
  return `${start > 0 ? "…" : ""}${line.slice(start, end)}${end < line.length ? "…" : ""}`;
}
