import { parse } from "csv-parse/sync";
import { isSpeakable } from "../../../machines/call/words.ts";
import type { RouterCase } from "../case.ts";
import type { DataSet } from "./data-set.ts";

/** All that one caller says before the other speaks. */
export interface Turn {
  /** The `transcript_index` of its first utterance. */
  index: string;
  caller: string;
  text: string;
  /** One dialogue act for each utterance. */
  acts: string[];
  /** The other caller's turn before it. */
  said: string;
}

const COLUMNS = ["transcript_index", "act_tag", "caller", "text"] as const;
type Row = Record<(typeof COLUMNS)[number], string>;

function checkHeader(given: string[]): string[] {
  const header = given.map((name) => name.toLowerCase());
  const missing = COLUMNS.filter((column) => !header.includes(column));
  if (missing.length > 0) throw new Error(`Its first line lacks these columns: ${missing.join(", ")}.`);
  return header;
}

function checkRow(row: Row, { lines }: { lines: number }): Row {
  const missing = COLUMNS.find((column) => row[column] === undefined);
  if (missing) throw new Error(`There is no ${missing} on line ${lines}.`);
  return row;
}

/** Takes out the transcribers' notes, sounds such as `<laughter>`, and the marks of repairs, overlaps and ends. */
const wordsIn = (text: string): string =>
  text
    .replace(/\*.*|<+[^<>]*>+|\{[a-z]{2}[^{}]*\}/gi, " ")
    .replace(/\{[A-Z]\s|--|-\s*\/|[{}[\]()<>+#/]/g, " ")
    .replace(/\s+/g, " ")
    .replace(/ (?=[,.?!])/g, "")
    .replace(/^[ ,.]+/, "")
    .trim();

/** The first tag without its modifiers. `b^m` repeats the other's words, and is an act of its own. */
const actIn = (tag: string): string => /^b\^m|^\^?[^\s,;^(@*]*/.exec(tag.trim())?.[0] ?? "";

/** Reads one conversation. An utterance with no words, such as a laugh, is left out. */
export function turnsIn(csv: string): Turn[] {
  const rows = parse<Row>(csv, {
    columns: checkHeader,
    // A spreadsheet may have saved the file with another separator. No column's name holds one.
    delimiter: /[,;\t]/.exec(csv)?.[0] ?? ",",
    record_delimiter: ["\r\n", "\n", "\r"],
    trim: true,
    skip_empty_lines: true,
    // The corpus leaves out the last columns where an utterance has no parse tree.
    relax_column_count_less: true,
    on_record: checkRow,
  });
  if (rows.length === 0) throw new Error("It has no utterances.");
  const turns: Turn[] = [];
  for (const { transcript_index: index, caller, act_tag, text: marked } of rows) {
    const text = wordsIn(marked);
    if (!isSpeakable(text)) continue;
    const last = turns.at(-1);
    if (last?.caller === caller) {
      last.text += ` ${text}`;
      last.acts.push(actIn(act_tag));
    } else turns.push({ index, caller, text, acts: [actIn(act_tag)], said: last?.text ?? "" });
  }
  return turns;
}

/** Yes, no, other ways to say either, and other answers. */
const ANSWERS = new Set(["ny", "nn", "na", "ng", "nd", "no"]);

export const isBackchannel = ({ acts }: Turn): boolean => acts.every((act) => act === "b");
export const isAnswer = ({ acts: [first = ""] }: Turn): boolean => ANSWERS.has(first);

/** The mapping is ours. Other turns are left out, since small talk has no work for them to change. */
function labelOf(turn: Turn): Pick<RouterCase, "label" | "alsoAccepted"> | undefined {
  if (isBackchannel(turn)) return { label: "record", alsoAccepted: [] };
  return isAnswer(turn) ? { label: "queue", alsoAccepted: ["preempt"] } : undefined;
}

export const switchboard: DataSet = {
  name: "SwDA",
  files: /\.utt\.csv$/i,
  example: "sw_0001_4325.utt.csv",
  casesIn: (csv, name) =>
    turnsIn(csv).flatMap((turn) => {
      const { index, text: message, said } = turn;
      const label = labelOf(turn);
      if (!label || !said) return [];
      const work = { requests: ["Talk with me on the phone."], said, writing: true, calls: [] };
      return { id: `${name}-${index}`, language: "en", work, message, ...label };
    }),
};
