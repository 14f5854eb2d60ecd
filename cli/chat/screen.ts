import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import type { ReadStream, WriteStream } from "node:tty";
import { type Line, render } from "../view/line.ts";
import { untab } from "../view/wrap.ts";
import { Editor, type Keys } from "./editor.ts";

const up = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : "");
const toColumn = (column: number): string => `\x1b[${column + 1}G`;

/** In two steps, since tmux takes an erase from the top left for a cleared screen, and keeps that in its history. */
const ERASE_FROM_THIS_ROW = `${toColumn(1)}\x1b[J${toColumn(0)}\x1b[K`;

/**
 * A scrolling transcript above a footer that is redrawn on each change. The footer has some live lines, and the line
 * being typed.
 */
export class Screen {
  readonly #input: ReadStream;
  readonly #output: WriteStream;
  /** Used only to measure text. Only `readline` knows how wide text is, and it reveals that only for a prompt. */
  readonly #page = Object.assign(new PassThrough(), { columns: 0 });
  readonly #ruler = createInterface({ input: new PassThrough(), output: this.#page, terminal: true });
  #editor: Editor | undefined;
  #stopListening = (): void => {};
  #printed: string[] = [];
  #live: readonly Line[] = [];
  /** The foot as it stands on the terminal, up to the cursor. */
  #drawn = "";
  #scheduled: NodeJS.Immediate | undefined;

  constructor({ input, output }: { input: ReadStream; output: WriteStream }) {
    this.#input = input;
    this.#output = output;
  }

  open(keys: Keys): void {
    const redraw = (): void => this.#redraw();
    const suspend = (): void => {
      // The shell has written below the foot.
      this.#drawn = "";
      redraw();
    };
    this.#editor = new Editor({ input: this.#input, output: this.#output }, { ...keys, redraw, suspend });
    this.#output.on("resize", redraw);
    this.#stopListening = () => this.#output.off("resize", redraw);
  }

  /** While this is on, a line is typed without echo. A line that has been begun stays as it was. */
  hideInput(hidden: boolean): void {
    this.#editor?.hide(hidden);
    this.#redraw();
  }

  /** Adds to the transcript. */
  print(line: Line): void {
    this.#printed = this.#printed.concat(render(line, this.#output));
    this.#redraw();
  }

  /** Replaces the live lines. If they are taller than the terminal, their end is shown. */
  show(lines: readonly Line[]): void {
    this.#live = lines;
    this.#redraw();
  }

  /** Takes the foot away, and gives the terminal back. */
  close(): void {
    this.#stopListening();
    this.#editor?.close();
    this.#editor = undefined;
    this.#draw();
  }

  #redraw(): void {
    this.#scheduled ??= setImmediate(() => this.#draw());
  }

  #draw(): void {
    clearImmediate(this.#scheduled);
    this.#scheduled = undefined;
    // It is measured now, since a terminal that was resized has wrapped it anew.
    const erase = up(this.#measure(this.#drawn).rows) + ERASE_FROM_THIS_ROW;
    const transcript = this.#printed.splice(0).map((row) => `${row}\n`);
    this.#drawn = "";
    this.#output.write(erase + transcript.join("") + (this.#editor ? this.#foot(this.#editor) : ""));
  }

  #foot(editor: Editor): string {
    // Each character may be two columns wide, so both sides of the cursor together fill half a screen at most.
    const { before, after } = editor.view(Math.ceil(((this.#output.rows || 24) * this.#columns) / 8));
    const typed = before + after;
    // The cursor cannot climb above the top row, so nothing that scrolls past it could be erased.
    const live = this.#lastRows((this.#output.rows || 24) - this.#measure(typed).rows - 1);
    this.#drawn = live + before;
    const end = this.#measure(live + typed);
    const at = this.#measure(this.#drawn);
    // A terminal leaves a full row only when another character comes.
    return live + typed + (end.cols === 0 ? " " : "") + up(end.rows - at.rows) + toColumn(at.cols);
  }

  /** As much of the end of the live lines as fits in so many rows. */
  #lastRows(room: number): string {
    // Half a screen of characters, since each may be two columns wide.
    const most = Math.max(1, Math.floor(((room - 3) * this.#columns) / 2));
    const cut = (text: string): string =>
      text.length > most ? `…${text.slice(-most).toWellFormed()}` : text;
    const rows = this.#live.flatMap((line) => render({ ...line, text: cut(untab(line.text)) }, this.#output));
    let fitting = "";
    for (const row of rows.reverse()) {
      room -= this.#measure(`${row}\n`).rows;
      if (room < 0) break;
      fitting = `${row}\n${fitting}`;
    }
    return fitting;
  }

  get #columns(): number {
    return this.#output.columns || 80;
  }

  /** Where the cursor is after this text. */
  #measure(text: string): { rows: number; cols: number } {
    this.#page.columns = this.#columns;
    this.#ruler.setPrompt(text);
    return this.#ruler.getCursorPos();
  }
}
