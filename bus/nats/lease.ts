import type { Msg, Subscription } from "nats";
import type { AgentKey } from "../../base/address.ts";
import { LANES, type Lane } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import type { JournalEntry } from "../../machines/journal/commit.ts";
import type { Delta, Output } from "../../machines/output.ts";
import type { Lease, Owner, StoredMessage, Worker } from "../bus.ts";
import { changeMarks, knownMarks, type Mark } from "../catalog.ts";
import { markOf, removeBlobs, setMarks } from "./blobs.ts";
import { decodeJson, encodeJson } from "./encoding.ts";
import { headersOf } from "./headers.ts";
import { InboxReader } from "./inbox-reader.ts";
import { type Head, isAckable, Journal, takenOver } from "./journal.ts";
import { type Deleted, makeRoom, pendingDelete } from "./make-room.ts";
import { OutputWriter } from "./output-writer.ts";
import { removeOutputs } from "./outputs.ts";
import {
  ACK,
  type Delivery,
  IN_PROGRESS,
  notify,
  ownerMessageSchema,
  REDELIVER,
  subscribe,
} from "./owner-line.ts";
import type { Streams } from "./streams.ts";

/**
 * If a write still finds no room this long after room was made for a delete, the agent's unread events are removed
 * too.
 */
const STUCK_MS = 2000;

interface Options {
  agent: AgentKey;
  head: Head & { inbox: string };
  /** The journal's duplicate window. */
  windowMs: number;
  /** The host keeps real time, as the server does. */
  usesSystemClock: boolean;
  report(error: unknown): void;
  onRelease(): void;
}

/**
 * Ownership of one agent. The agent's newest delivered message serves as the lease: it stays unacknowledged until the
 * journal is done with it. If this worker dies or freezes, JetStream redelivers it, and the next owner reads the
 * older ones too.
 */
export class NatsLease implements Lease {
  readonly agent: AgentKey;
  readonly inherited: boolean;
  readonly #streams: Streams;
  readonly #journal: Journal;
  readonly #inbox: InboxReader;
  readonly #options: Options;
  readonly #subscriptions: Subscription[];
  readonly #found: Head;
  #head: Head & { inbox: string };
  #marks: readonly Mark[] | undefined;
  #outputs: OutputWriter;
  #held: Delivery | undefined;
  #owner: Owner | undefined;
  #trimming: Promise<unknown> = Promise.resolve();
  /** A copy of the journal, read before its entries were removed to make room for a delete. */
  #salvaged: JournalEntry[] | undefined;
  /** The `seq` of the newest control message and journal entry at the last search for a pending delete. */
  #searched = { control: 0, entry: 0 };
  /** The delete that the last search found, and since when no write has passed. */
  #deleting: { deleted: Deleted; since: number } | undefined;
  #released = false;

  constructor(streams: Streams, options: Options) {
    const { agent, head } = options;
    this.agent = agent;
    this.#found = head;
    this.#head = head;
    this.#marks = knownMarks(head);
    this.#options = options;
    this.inherited = !head.resting;
    this.#streams = streams.while(
      () => !this.#released,
      () => this.#whenFull(),
    );
    this.#journal = new Journal(this.#streams, agent);
    this.#inbox = new InboxReader(this.#streams, agent);
    this.#outputs = new OutputWriter(this.#streams, agent);
    const { layout } = streams;
    this.#subscriptions = [
      subscribe(streams, layout.own("owner", agent), {
        ...options,
        onMessage: (message) => this.#onOwnerMessage(message),
      }),
      subscribe(streams, layout.notification(layout.wire("*", agent)), {
        ...options,
        // If the headers cannot be read, the owner is notified when the consumer delivers the message.
        onMessage: (notification) =>
          this.#notifyOwner(
            Number(headersOf(notification)?.last("Nats-Sequence") ?? 0),
            layout.parse(notification.subject).lane,
          ),
      }),
    ];
  }

  get isClaimed(): boolean {
    return this.#owner !== undefined;
  }

  /** Takes the agent with a fenced write, tells any former owner, and gives it to the worker. */
  async claim(worker: Pick<Worker, "own">): Promise<void> {
    const { cursor, listed, overview } = this.#head;
    this.#head = await this.#write({
      cursor,
      listed,
      overview,
      resting: false,
      snapshot: false,
      data: undefined,
    });
    if (this.#released) return;
    const claimed = encodeJson({ type: "claimed", seq: this.#head.seq });
    notify(this.#streams, this.#streams.layout.own("owner", this.agent), claimed);
    this.#owner = worker.own(this);
  }

  /**
   * Holds the newest delivery, and acknowledges older ones, which stay in the inbox. JetStream would otherwise keep
   * redelivering a whole backlog.
   */
  accept(delivery: Delivery): void {
    const { seq, lane, ack } = delivery;
    const isDone = isAckable(seq, this.#head) || isAckable(seq, this.#found);
    if (!isDone) this.#notifyOwner(seq, lane);
    if (isDone || seq < (this.#held?.seq ?? 0)) notify(this.#streams, ack, ACK);
    else {
      if (this.#held && this.#held.seq < seq) notify(this.#streams, this.#held.ack, ACK);
      this.#held = delivery;
    }
  }

  /** Tells JetStream that the owner is alive. That prevents a redelivery, so this notifies the owner again instead. */
  renew(): void {
    if (!this.#held) return;
    notify(this.#streams, this.#held.ack, IN_PROGRESS);
    this.#notifyOwner(this.#held.seq, this.#held.lane);
  }

  async load(): Promise<JournalEntry[]> {
    const [entries] = await Promise.all([
      this.#salvaged ?? this.#journal.remains(this.#found),
      this.lookAtInbox(),
    ]);
    return entries;
  }

  /**
   * Notifies the owner of the newest message in each lane, since a notification may have come while nobody was
   * subscribed.
   */
  async lookAtInbox(): Promise<void> {
    const newest = await this.#inbox.newest(this.#head.cursor);
    for (const lane of LANES) this.#notifyOwner(newest[lane], lane);
  }

  async read(after: number, lane?: "interrupt"): Promise<StoredMessage[]> {
    return this.#inbox.read(after, { lane, withTime: this.#options.usesSystemClock });
  }

  async append(entry: JournalEntry): Promise<void> {
    const [streams, { agent }] = [this.#streams, this];
    const { marks, added, removed } = changeMarks(this.#marks, entry);
    if (added.length > 0) await setMarks(streams, agent, added);
    // Read before the fenced write, so that a mark which a later owner sets again is not the one removed.
    const stale = await Promise.all(removed.map((mark) => streams.last(markOf(streams, agent, mark))));
    this.#head = await this.#write(entry);
    this.#marks = marks;
    for (const mark of stale)
      if (mark) await streams.remove({ store: "blobs", agent, subject: mark.subject }, mark.seq);
    if (this.#held && isAckable(this.#held.seq, this.#head)) {
      notify(this.#streams, this.#held.ack, ACK);
      this.#held = undefined;
    }
    if (!entry.snapshot) return;
    this.#trimming = this.#trimming
      .then(() => this.#journal.trim(this.#head, this.#options.windowMs))
      .catch((error: unknown) => this.#released || this.#options.report(error));
  }

  async erase(lastOutput: number, keep?: () => Promise<ReadonlySet<string>>): Promise<void> {
    const streams = this.#streams;
    await this.#trimming;
    // Check that we still own the agent. An owner that was frozen could otherwise erase data that was written after
    // the delete.
    if ((await this.#journal.head()).seq > this.#head.seq) throw takenOver(this.agent);
    const snapshot = await this.#journal.erase(this.#head);
    await removeBlobs(streams, this.agent, {
      except: async () => new Set([snapshot, ...((await keep?.()) ?? [])]),
    });
    await removeOutputs(streams, this.agent, lastOutput);
    this.#outputs = new OutputWriter(streams, this.agent);
    for (const place of LANES.map((lane) => this.#inbox.place(lane))) {
      for await (const { seq, header } of streams.messages(place)) {
        // The trimmer removes a message with a `Nats-Msg-Id` later, once that id has left the duplicate window.
        if (seq >= this.#head.cursor || header.has("Nats-Msg-Id")) break;
        await streams.remove(place, seq, { overwrite: true });
      }
    }
  }

  emit(updates: readonly (Output | Delta)[]): Promise<void> {
    return this.#outputs.emit(updates);
  }

  emitDelta(delta: Delta): void {
    this.#outputs.emitDelta(delta);
  }

  release(): void {
    if (this.#released) return;
    this.#released = true;
    for (const subscription of this.#subscriptions) subscription.unsubscribe();
    this.#options.onRelease();
  }

  evict(reason: SafepointError): void {
    this.release();
    this.#owner?.evict(reason);
  }

  /** Has JetStream offer the agent to another worker now, and not when the lease runs out. */
  handOver(): void {
    if (this.#held) notify(this.#streams, this.#held.ack, REDELIVER);
  }

  async #write(entry: JournalEntry): Promise<Head & { inbox: string }> {
    if (this.#released) throw new SafepointError("fenced", `The lease on ${this.agent} has been released.`);
    return { ...(await this.#journal.append(this.#head, entry)), inbox: this.#head.inbox };
  }

  /**
   * Returns whether to retry a write that a full store refused. An owner retries, and makes room if a delete is
   * pending. A claim retries only if one is.
   */
  async #whenFull(): Promise<boolean> {
    const [streams, head] = [this.#streams, this.#head];
    const after = Math.max(this.#searched.control, head.cursor);
    const control = (await this.#inbox.next(after, "control"))?.seq ?? after;
    if (control > this.#searched.control || head.seq > this.#searched.entry) {
      this.#searched = { control, entry: head.seq };
      const deleted = await pendingDelete(streams, this.agent, head);
      this.#deleting = deleted && { deleted, since: Date.now() };
      if (deleted) {
        this.#salvaged ??= this.isClaimed ? [] : await this.load();
        await makeRoom(streams, this.agent, { head, deleted, also: "journal" });
      }
    } else if (this.#deleting && Date.now() - this.#deleting.since > STUCK_MS) {
      const { deleted } = this.#deleting;
      this.#deleting = undefined;
      // The write may hold a backlog for which there will never be room. The next owner has only the delete to do.
      if (((await this.#inbox.next(head.cursor, "input"))?.seq ?? Infinity) < deleted.seq) {
        await makeRoom(streams, this.agent, { head, deleted, also: "unread" });
        return false;
      }
    }
    return this.isClaimed || this.#salvaged !== undefined;
  }

  #notifyOwner(seq: number, lane: Lane): void {
    this.#inbox.isStored(seq);
    this.#owner?.notify(seq, lane);
  }

  #onOwnerMessage(request: Msg): void {
    const message = ownerMessageSchema.safeParse(decodeJson(request.data)).data;
    const respond = (answer: unknown): void => {
      const body = answer === undefined ? "" : encodeJson(answer);
      if (request.reply)
        notify(this.#streams, request.reply, body.length > this.#streams.largestBody ? "" : body);
    };
    if (message?.type === "deliveries") {
      for (const delivery of message.deliveries) this.accept(delivery);
      respond(true);
    } else if (message?.type === "question") {
      void Promise.resolve(this.#owner?.answer(message.question)).then(respond);
    } else if (message?.type === "outputs") {
      void this.#outputs.settled().then(() => respond(true));
    } else if (message?.type === "claimed" && message.seq > this.#head.seq && this.#owner) {
      this.evict(takenOver(this.agent));
    }
  }
}
