import { createInterface, emitKeypressEvents, type Interface, type Key } from "node:readline";
import { PassThrough } from "node:stream";
import type { ReadStream } from "node:tty";
import { printable } from "../view/line.ts";
import { untab } from "../view/wrap.ts";

export interface Keys {
  /** `hidden` if it was typed without echo. */
  line(text: string, hidden: boolean): void;
  escape(): void;
  /** Ctrl-C. */
  interrupt(): void;
  /** Ctrl-D on an empty line, or the end of the input. */
  end(): void;
}

interface Listeners extends Keys {
  redraw(): void;
  /** Ctrl-Z. */
  suspend(): void;
}

/** How long an Esc waits for the rest of an arrow key. */
const ESCAPE_MS = 50;

/** It stands for a line break within the line, which `readline` would take for Enter. Unicode never assigns it. */
const BREAK = "\ufdd0";

/** Asks the terminal to mark the start and the end of a paste. */
const bracketedPaste = (on: boolean): string => `\x1b[?2004${on ? "h" : "l"}`;

/** From a terminal that marks no paste: plain text with two line breaks in one read, which nobody types. */
const isUnmarkedPaste = (chunk: string): boolean =>
  /^[^/\r\n][^\r\n]*[\r\n]+[^\r\n]+[\r\n]/.test(chunk) && !/[^\P{Cc}\r\n\t]/u.test(chunk);

/** The line being typed. `readline` edits it but never draws it, since it cannot share a terminal. */
export class Editor {
  readonly #lines: Interface;
  readonly #listeners: Listeners;
  readonly #stopListening: () => void;
  /** The paste so far, while one is arriving. */
  #pasted: string | undefined;
  /** The keys of this read have been taken as a paste. */
  #skipsKeys = false;
  #hidden = false;
  #hidesNext = false;

  constructor({ input, output }: { input: ReadStream; output: NodeJS.WritableStream }, listeners: Listeners) {
    this.#listeners = listeners;
    // `readline` gets each key from us, so that it never sees the line breaks of a paste.
    const modes = Object.assign(new PassThrough(), {
      setRawMode(raw: boolean) {
        input.setRawMode(raw);
        output.write(bracketedPaste(raw));
      },
    });
    const lines = createInterface({ input: modes, terminal: true, escapeCodeTimeout: ESCAPE_MS });
    this.#lines = lines;
    lines.on("line", (text) => listeners.line(text.replaceAll(BREAK, "\n"), this.#hidden));
    lines.on("history", (history) => this.#hidden && history.shift());
    lines.on("SIGINT", listeners.interrupt).on("SIGCONT", () => lines.resume());

    const read = (chunk: Buffer): void => this.#read(chunk.toString());
    const press = (text: string | undefined, key: Key): void => this.#press(text, key);
    emitKeypressEvents(input, lines);
    input.prependListener("data", read).on("keypress", press).on("end", listeners.end).resume();
    this.#stopListening = () =>
      input.off("data", read).off("keypress", press).off("end", listeners.end).pause();
    lines.on("close", () => {
      this.#stopListening();
      listeners.end();
    });
  }

  hide(hidden: boolean): void {
    this.#hidesNext = hidden;
    if (this.#lines.line === "" && this.#pasted === undefined) this.#hidden = hidden;
  }

  /** The prompt and the line as they are shown, with so many characters at most on each side of the cursor. */
  view(most: number): { before: string; after: string } {
    if (this.#hidden) return { before: "secret> ", after: "" };
    const { line, cursor } = this.#lines;
    const shown = (text: string): string => untab(printable(text)).replaceAll(BREAK, "↵");
    const before = shown(line.slice(Math.max(0, cursor - most - 1), cursor));
    const after = shown(line.slice(cursor, cursor + most + 1));
    return {
      before: `> ${before.length > most ? `…${before.slice(-most).toWellFormed()}` : before}`,
      after: after.length > most ? `${after.slice(0, most).toWellFormed()}…` : after,
    };
  }

  close(): void {
    this.#lines.close();
  }

  #read(chunk: string): void {
    this.#skipsKeys = this.#pasted === undefined && isUnmarkedPaste(chunk) && !chunk.includes("\ufffd");
    if (!this.#skipsKeys) return;
    const text = chunk.replace(/(\r\n?|\n)$/, "");
    this.#insert(text);
    if (text !== chunk) this.#lines.write("\r", { name: "return" });
    this.#listeners.redraw();
  }

  #press(text: string | undefined, key: Key): void {
    if (this.#skipsKeys) return;
    if (key.name === "paste-start") this.#pasted = "";
    else if (this.#pasted === undefined) {
      this.#lines.write(text ?? "", key);
      if (key.name === "escape") this.#listeners.escape();
      if (key.ctrl && key.name === "z") this.#listeners.suspend();
    } else if (key.name === "paste-end") {
      this.#insert(this.#pasted);
      this.#pasted = undefined;
    } else this.#pasted += key.sequence ?? "";
    this.hide(this.#hidesNext);
    this.#listeners.redraw();
  }

  #insert(text: string): void {
    this.#lines.write(text.replace(/\r\n|[\r\n\u2028\u2029]/g, BREAK));
  }
}
