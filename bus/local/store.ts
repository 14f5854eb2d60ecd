import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { AgentKey, Lane } from "../../base/address.ts";
import { blobName } from "../../base/attachment.ts";
import { FORMAT, readRecord } from "../../base/format.ts";
import type { JournalEntry } from "../../machines/journal/commit.ts";
import type { Output } from "../../machines/output.ts";
import type { BusConnection, BusMessage, Host, JournalTail, SharedValues, StoredMessage } from "../bus.ts";
import type { Catalog, MarkChanges } from "../catalog.ts";
import { decodeCommand } from "../command.ts";
import { packMessage, parseEntry, unpackMessage } from "../format.ts";
import type { HealthReason } from "../health.ts";
import { completeKind, localCatalog, markOperations } from "./catalog.ts";
import type { Database, Operation } from "./database.ts";
import { type Bounds, PAGE, readKeys, readPages } from "./paging.ts";
import { sharedValues } from "./shared.ts";
import { Writer } from "./writer.ts";

/** Each table holds numbered records for each agent. `interrupts` repeats that lane of `inbox`. */
type Table = "inbox" | "interrupts" | "journal" | "outputs";

const DIGITS = 16;

// No field contains a space, so a space can separate the fields of a key. "!" sorts straight after it.
const padded = (number: number): string => String(number).padStart(DIGITS, "0");
const keyFor = (table: Table, agent: AgentKey, seq: number): string => `${table} ${agent} ${padded(seq)}`;
const seqIn = (key: string): number => Number(key.slice(-DIGITS));
const range = (table: Table, agent: AgentKey, after = 0) => ({
  gt: keyFor(table, agent, after),
  lt: `${table} ${agent}!`,
});
const upTo = (table: Table, agent: AgentKey, seq: number) => ({
  gt: keyFor(table, agent, 0),
  lt: keyFor(table, agent, seq + 1),
});
const put = (key: string, record: object): Operation => ({ key, value: JSON.stringify(record) });

const metaSchema = z.object({ v: z.literal(FORMAT), seq: z.int() });
const blobSchema = z.object({ v: z.literal(FORMAT), bytes: z.string() });

/** A halt or a command, such as those that `delete()` sends. */
function isCommand({ lane, body }: BusMessage): boolean {
  if (lane === "control") return decodeCommand(body)?.command !== "partial";
  return lane === "interrupt" && body.length === 0;
}

/**
 * The layout of a bus in a database. Writes are atomic, and land in the order of their calls.
 * While the database cannot write, an agent's own writes wait, and those that bring new work reject.
 */
export class Store {
  readonly catalog: Catalog;
  readonly shared: SharedValues;
  readonly updateShared: BusConnection["updateShared"];
  readonly #db: Database;
  readonly #writer: Writer;
  readonly #retainOutputs: number;
  /** The agents whose newest message is a command. They may use the reserve, so that a full disk cannot stop a delete. */
  readonly #commanded = new Set<string>();
  #seq = 0;
  /** The `seq` of the newest committed message. A later one may be left over from a failed write, and is never read. */
  #landed = 0;

  static async open(db: Database, host: Host, retainOutputs: number): Promise<Store> {
    const store = new Store(db, host, retainOutputs);
    const meta = await db.get("meta");
    if (meta) store.#landed = store.#seq = readRecord(metaSchema, JSON.parse(meta)).seq;
    return store;
  }

  private constructor(db: Database, host: Host, retainOutputs: number) {
    this.#db = db;
    this.#writer = new Writer(db, host);
    this.#retainOutputs = retainOutputs;
    const { update, ...shared } = sharedValues(db, this.#writer);
    this.shared = shared;
    this.updateShared = update;
    this.catalog = localCatalog(db, {
      write: (operations) => this.#write("catalog", operations, { sync: false, waits: false }),
      busyAgents: (kind) => this.busyAgents(kind),
      async newest(agent) {
        const { records } = await db.read({ ...range("journal", agent), reverse: true, limit: 1 });
        return records[0] ? parseEntry(records[0][1]) : { listed: false };
      },
    });
  }

  /** A write has failed, and the host knows. */
  get failing(): boolean {
    return this.#writer.failing;
  }

  problems(): HealthReason[] {
    return this.#writer.problems();
  }

  async addKind(kind: string): Promise<void> {
    const key = `kinds ${kind}`;
    if (await this.#db.get(key)) return;
    await this.#write(key, [completeKind(kind)], { sync: false, waits: false });
  }

  async kinds(): Promise<string[]> {
    const keys = await readKeys(this.#db, { gt: "kinds ", lt: "kinds!" });
    return keys.map((key) => key.slice("kinds ".length));
  }

  async addMessage(
    agent: AgentKey,
    message: BusMessage,
    { isAlarm, waits }: { isAlarm?: boolean; waits: boolean },
  ): Promise<number> {
    const commands = !isAlarm && isCommand(message);
    const copies: Table[] = message.lane === "interrupt" ? ["inbox", "interrupts"] : ["inbox"];
    const value = JSON.stringify(packMessage(message));
    let seq = 0;
    const keys = (): string[] => copies.map((table) => keyFor(table, agent, seq));
    // The message gets its `seq` when it is written. If it kept an earlier one through a wait, its reader's cursor
    // could have passed it.
    const operations = (): Operation[] => {
      seq = ++this.#seq;
      return [...keys().map((key) => ({ key, value })), put("meta", { v: FORMAT, seq })];
    };
    const onLanded = (): void => {
      this.#landed = seq;
    };
    const onFailed = (): string[] => {
      this.#seq = this.#landed;
      return keys();
    };
    const useReserve = (): boolean => commands || (waits && this.#commanded.has(agent));
    await this.#writer.write({ owner: agent, operations, sync: true, waits, useReserve, onLanded, onFailed });
    if (commands) this.#commanded.add(agent);
    else if (!this.failing) this.#commanded.delete(agent);
    return seq;
  }

  /** Call it when the agent has left memory with nothing to do. */
  forget(agent: AgentKey): void {
    this.#commanded.delete(agent);
  }

  addAlarm(agent: AgentKey, message: BusMessage, at: number): Promise<void> {
    const key = `alarms ${padded(Math.ceil(at))} ${agent}`;
    return this.#write(agent, [put(`${key} ${randomUUID()}`, packMessage(message))]);
  }

  /** Call it once the alarm's message is in its inbox. */
  removeAlarm(key: string): Promise<void> {
    return this.#write(key, [{ key }], { sync: false, waits: false });
  }

  /** The earliest alarms, soonest first. */
  async alarms(): Promise<{ key: string; at: number; agent: AgentKey; message: BusMessage }[]> {
    const { records } = await this.#db.read({ gt: "alarms ", lt: "alarms!", ...PAGE });
    return records.map(([key, value]) => {
      const [, at, agent] = key.split(" ");
      return { key, at: Number(at), agent: agent as AgentKey, message: unpackMessage(JSON.parse(value)) };
    });
  }

  async list(kind: string): Promise<AgentKey[]> {
    const keys = await readKeys(this.#db, { gt: `agents ${kind}.`, lt: `agents ${kind}/` });
    return keys.map((key) => key.slice("agents ".length) as AgentKey);
  }

  async messages(agent: AgentKey, after: number, lane?: Lane): Promise<StoredMessage[]> {
    const { records } = await this.#db.read({
      ...this.#readable(lane ? "interrupts" : "inbox", agent, after),
      ...PAGE,
    });
    return records.map(([key, value]) => ({ seq: seqIn(key), ...unpackMessage(JSON.parse(value)) }));
  }

  /** The number of an agent's newest record in a table, or 0. */
  async last(table: Table, agent: AgentKey): Promise<number> {
    const { records } = await this.#db.read({
      ...this.#readable(table, agent),
      reverse: true,
      keysOnly: true,
      limit: 1,
    });
    return records[0] ? seqIn(records[0][0]) : 0;
  }

  /** The agents of a kind with a message in their inbox: all that have work. */
  async busyAgents(kind: string): Promise<AgentKey[]> {
    const keys = await readKeys(this.#db, { gt: `inbox ${kind}.`, lt: `inbox ${kind}/` });
    return [...new Set(keys.map((key) => key.split(" ")[1] as AgentKey))];
  }

  /** Adds entry number `seq`, and removes the inbox messages and older entries that are no longer needed. */
  async append(
    agent: AgentKey,
    entry: JournalEntry,
    at: { seq: number; spent: number[]; wasListed: boolean; marks: MarkChanges },
  ): Promise<void> {
    const key = keyFor("journal", agent, at.seq);
    const operations = [put(key, { v: FORMAT, ...entry }), ...markOperations(agent, at.marks)];
    for (const seq of at.spent) {
      operations.push({ key: keyFor("inbox", agent, seq) }, { key: keyFor("interrupts", agent, seq) });
    }
    const name = `agents ${agent}`;
    if (entry.listed !== at.wasListed)
      operations.push(entry.listed ? put(name, { v: FORMAT }) : { key: name });
    await this.#write(agent, operations);
    if (entry.snapshot) await this.#clear(agent, upTo("journal", agent, at.seq - 1));
  }

  async erase(agent: AgentKey, lastOutput: number, keep: ReadonlySet<string>): Promise<void> {
    // The snapshot's writer removes the older entries, unless it dies first.
    const { entries, position } = await this.journalAfter(agent, 0);
    await this.#clear(agent, upTo("journal", agent, position - entries.length));
    await this.#clear(agent, upTo("outputs", agent, lastOutput));
    let gt = `blobs ${agent} `;
    for (const lt of [...[...keep].sort().map((name) => gt + name), `blobs ${agent}!`]) {
      await this.#clear(agent, { gt, lt });
      gt = lt;
    }
    await this.#writer.purge();
  }

  async journal(agent: AgentKey): Promise<JournalEntry[]> {
    return (await this.journalAfter(agent, 0)).entries;
  }

  async journalAfter(agent: AgentKey, after: number): Promise<JournalTail> {
    const entries: JournalEntry[] = [];
    let position = after;
    let oldest = after + 1;
    for await (const records of readPages(this.#db, { ...range("journal", agent, after), reverse: true })) {
      for (const [key, value] of records) {
        oldest = seqIn(key);
        if (entries.length === 0) position = oldest;
        const entry = parseEntry(value);
        entries.push(entry);
        if (entry.snapshot) return { entries: entries.reverse(), position };
      }
    }
    // Between two pages, a new snapshot may have removed the older entries.
    if (oldest > after + 1 && (await this.last("journal", agent)) > position)
      return this.journalAfter(agent, after);
    return { entries: entries.reverse(), position };
  }

  addOutputs(agent: AgentKey, outputs: readonly Output[]): Promise<void> {
    const operations = outputs.map((output) => put(keyFor("outputs", agent, output.seq), output));
    for (const { seq } of outputs) {
      const expired = seq - this.#retainOutputs;
      if (expired > 0) operations.push({ key: keyFor("outputs", agent, expired) });
    }
    // The journal has them, so they need no sync of their own.
    return this.#write(agent, operations, { sync: false });
  }

  /** Removes what a larger `retainOutputs` has left behind the output `seq`. */
  async trimOutputs(agent: AgentKey, seq: number): Promise<void> {
    const expired = seq - this.#retainOutputs;
    if (expired > 0) await this.#clear(agent, upTo("outputs", agent, expired));
  }

  async outputs(agent: AgentKey, { after, limit }: { after: number; limit: number }): Promise<Output[]> {
    const { records } = await this.#db.read({ ...range("outputs", agent, after), limit });
    return records.map(([, value]) => JSON.parse(value));
  }

  async putBlob(agent: AgentKey, bytes: Uint8Array, { waits }: { waits: boolean }): Promise<string> {
    const name = blobName(bytes);
    const record = { v: FORMAT, bytes: Buffer.from(bytes).toString("base64") };
    await this.#write(`blobs ${agent}`, [put(`blobs ${agent} ${name}`, record)], { waits });
    return name;
  }

  async getBlob(agent: AgentKey, name: string): Promise<Uint8Array | undefined> {
    const value = await this.#db.get(`blobs ${agent} ${name}`);
    return value ? Buffer.from(readRecord(blobSchema, JSON.parse(value)).bytes, "base64") : undefined;
  }

  async blobs(agent: AgentKey): Promise<string[]> {
    const gt = `blobs ${agent} `;
    return (await readKeys(this.#db, { gt, lt: `blobs ${agent}!` })).map((key) => key.slice(gt.length));
  }

  /** Resolves once every write so far has been tried, and those of `agent` have ended. */
  settled(agent?: AgentKey): Promise<void> {
    return this.#writer.settled(agent);
  }

  async close(): Promise<void> {
    await this.#writer.close();
    await this.#db.close();
  }

  #readable(table: Table, agent: AgentKey, after = 0): Bounds {
    const whole = range(table, agent, after);
    const isInbox = table === "inbox" || table === "interrupts";
    return isInbox ? { ...whole, lt: keyFor(table, agent, this.#landed + 1) } : whole;
  }

  #write(owner: string, operations: Operation[], { sync = true, waits = true } = {}): Promise<void> {
    const useReserve = (): boolean => this.#commanded.has(owner);
    return this.#writer.write({ owner, operations: () => operations, sync, waits, useReserve });
  }

  async #clear(agent: AgentKey, bounds: Bounds): Promise<void> {
    for await (const records of readPages(this.#db, { ...bounds, keysOnly: true })) {
      const removals = records.map(([key]) => ({ key }));
      if (removals.length > 0) await this.#write(agent, removals, { sync: false });
    }
  }
}
