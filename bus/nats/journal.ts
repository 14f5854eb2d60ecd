import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { FORMAT, laterFormatOf } from "../../base/format.ts";
import type { JournalEntry } from "../../machines/journal/commit.ts";
import { journalEntrySchema, unreadableEntry } from "../format.ts";
import { getBlob, putBlob, removeBlobs, setMarks } from "./blobs.ts";
import { decodeJson, encodeJson, type StoredMsg } from "./encoding.ts";
import { tryAgain } from "./errors.ts";
import type { Place, Streams } from "./streams.ts";

/** A record with neither `data` nor `blob` is a claim. */
const recordSchema = journalEntrySchema.extend({
  data: z.unknown().optional(),
  /** Holds `data` that does not fit in a message. */
  blob: z.string().optional(),
  /** Tells its writer, after a timeout, whether the record in the stream is its own. */
  nonce: z.string(),
  /** The stream sequence of the newest snapshot before this record, or 0. */
  base: z.int(),
  /** The stream sequence that it was written after, so that a reader can tell when one is missing. */
  after: z.int(),
  /** The identity of the inbox that `cursor` counts in. */
  inbox: z.string(),
  /** Its writer, who can be asked whether it lives. */
  worker: z.string().optional(),
});
/** `later` is its format, if that is not ours. */
type JournalRecord = z.infer<typeof recordSchema> & { later?: number | undefined };

/** The end of an agent's journal. */
export interface Head
  extends Pick<JournalRecord, "cursor" | "resting" | "listed" | "overview" | "base" | "worker"> {
  seq: number;
  inbox?: string;
  /** The last owner has claimed the agent, and written nothing more. */
  isClaim: boolean;
  /** This release cannot read the last record. The rest is then from the last one that it can. */
  isUnreadable?: boolean;
}

const EMPTY: Head = { seq: 0, base: 0, cursor: 0, resting: true, listed: false, isClaim: false };

function headAt(seq: number, record: JournalRecord): Head {
  const { cursor, resting, listed, overview, snapshot, base, inbox, worker, data, blob } = record;
  const isClaim = data === undefined && blob === undefined;
  return { seq, cursor, resting, listed, overview, inbox, worker, isClaim, base: snapshot ? seq : base };
}

/** Whether an inbox message is done with. The one at the cursor is not until the agent rests. */
export const isAckable = (seq: number, { cursor, resting }: Head): boolean =>
  seq < cursor || (seq === cursor && resting);

export const takenOver = (agent: AgentKey): SafepointError =>
  new SafepointError("fenced", `Another worker has taken over ${agent}.`);

/**
 * One agent's journal. It is a subject, and a write to it succeeds only if the writer names its current last message.
 */
export class Journal {
  readonly #streams: Streams;
  readonly #place: Place;

  constructor(streams: Streams, agent: AgentKey) {
    this.#streams = streams;
    this.#place = { store: "journal", agent, subject: streams.layout.own("journal", agent) };
  }

  async head(): Promise<Head> {
    const last = await this.#streams.last(this.#place);
    if (!last) return EMPTY;
    const record = this.#parse(last);
    const isUnreadable = this.#isOurs(last) && (!record || record.later !== undefined);
    if (record) return { ...headAt(last.seq, record), isUnreadable };
    let head = EMPTY;
    for await (const message of this.#streams.messages(this.#place)) {
      const earlier = this.#parse(message);
      head = earlier ? headAt(message.seq, earlier) : { ...head, seq: message.seq };
    }
    return { ...head, isUnreadable };
  }

  /** The entries from the last snapshot to `head`, or nothing if a newer owner has trimmed them meanwhile. */
  async entries(head: Head): Promise<JournalEntry[] | undefined> {
    const { entries, isWhole } = await this.#walk(head);
    return isWhole ? entries : undefined;
  }

  /** Like `entries`, but with an unreadable entry in place of those that are missing. */
  async remains(head: Head): Promise<JournalEntry[]> {
    const { entries, isWhole } = await this.#walk(head);
    return isWhole ? entries : [{ ...unreadableEntry(), cursor: head.cursor }, ...entries];
  }

  /** For a reader who does not own the agent. */
  async read(): Promise<JournalEntry[]> {
    for (let tries = 0; tries < 3; tries++) {
      const entries = await this.entries(await this.head());
      if (entries) return entries;
    }
    return this.remains(await this.head());
  }

  async #walk(head: Head): Promise<{ entries: JournalEntry[]; isWhole: boolean }> {
    const entries: JournalEntry[] = [];
    let isWhole = true;
    for (let position = Math.max(head.base - 1, 0); position < head.seq; ) {
      const message = await this.#streams.next(this.#place, position);
      if (!message || message.seq > head.seq) return { entries, isWhole: false };
      const record = this.#parse(message);
      if ((record && record.after > position) || (position < head.base && message.seq !== head.base))
        isWhole = false;
      position = message.seq;
      if (!record) {
        if (this.#isOurs(message)) entries.push(unreadableEntry(decodeJson(message.data)));
        continue;
      }
      const { cursor, resting, snapshot, listed, overview, blob, later } = record;
      const spilt = blob === undefined ? undefined : await getBlob(this.#streams, this.#place.agent, blob);
      if (blob !== undefined && !spilt) isWhole = false;
      const stored = spilt ? (decodeJson(spilt) ?? null) : record.data;
      const data: unknown = later ? { ...Object(stored), v: later } : stored;
      if (data !== undefined)
        entries.push({ cursor, resting, snapshot, listed, ...(overview && { overview }), data });
    }
    return { entries, isWhole };
  }

  incomplete(): SafepointError {
    return new SafepointError(
      "unreadable_journal",
      `Entries are missing from the journal of ${this.#place.agent}.`,
    );
  }

  /**
   * Removes the entries before the last snapshot, but not those whose ids the stream still checks: a
   * replica that restarts learns the ids from the messages, and would then disagree with the others.
   * Returns false if it had to leave some.
   */
  async trim({ base }: Head, windowMs: number): Promise<boolean> {
    if (base === 0) return true;
    for await (const message of this.#streams.messages(this.#place)) {
      if (message.seq >= base) break;
      if (Date.now() - message.time.getTime() < windowMs) return false;
      const blob = this.#parse(message)?.blob;
      if (blob !== undefined) await removeBlobs(this.#streams, this.#place.agent, { only: blob });
      await this.#streams.remove(this.#place, message.seq);
    }
    return true;
  }

  /** Removes all before the last snapshot now. Returns the blob that holds that snapshot, if one does. */
  async erase({ base }: Head): Promise<string | undefined> {
    for await (const message of this.#streams.messages(this.#place)) {
      if (message.seq >= base) return this.#parse(message)?.blob;
      await this.#streams.remove(this.#place, message.seq, { overwrite: true });
    }
    return undefined;
  }

  /** Writes after `head`, or rejects with `fenced`. */
  async append(head: Head & { inbox: string }, entry: JournalEntry): Promise<Head> {
    const streams = this.#streams;
    const { agent } = this.#place;
    if (entry.listed && !head.listed) await setMarks(streams, agent, ["listed"]);
    const nonce = randomUUID();
    const record: JournalRecord = {
      v: FORMAT,
      nonce,
      after: head.seq,
      base: head.base,
      inbox: head.inbox,
      worker: head.worker,
      ...entry,
    };
    let body = encodeJson(record);
    if (body.length > streams.largestStored) {
      const blob = await putBlob(streams, agent, encodeJson(entry.data), { overflow: true });
      body = encodeJson({ ...record, data: undefined, blob });
    }
    const fence = { after: head.seq, id: `${agent}:${head.seq}` };
    const seq = await streams.persist(`write the journal of ${agent}`, async () => {
      const receipt = await streams.publishAfter(this.#place, body, fence);
      if (receipt && !receipt.duplicate) return receipt.seq;
      const winner = await streams.next(this.#place, head.seq);
      // The leader refused our write in favour of another, which it has not applied yet.
      if (!winner) throw tryAgain();
      if (this.#parse(winner)?.nonce === nonce) return winner.seq;
      throw takenOver(agent);
    });
    return headAt(seq, record);
  }

  /** A client can make the server write here by using this subject for a reply. Such a message lacks our header. */
  #isOurs(message: StoredMsg): boolean {
    return message.header.get("Nats-Msg-Id").startsWith(`${this.#place.agent}:`);
  }

  #parse(message: StoredMsg): JournalRecord | undefined {
    if (!this.#isOurs(message)) return undefined;
    const stored = decodeJson(message.data);
    const later = laterFormatOf(stored);
    const record = recordSchema.safeParse(later ? { ...Object(stored), v: FORMAT } : stored).data;
    return record && later ? { ...record, later } : record;
  }
}
