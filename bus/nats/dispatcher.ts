import { setTimeout as sleep } from "node:timers/promises";
import type { JsMsg, Msg } from "nats";
import { type AgentKey, isWildcard, wildcardError } from "../../base/address.ts";
import { hasCode, SafepointError } from "../../base/error.ts";
import type { Worker } from "../bus.ts";
import { decodeCommand } from "../command.ts";
import { InboxReader } from "./inbox-reader.ts";
import { type Head, isAckable, Journal } from "./journal.ts";
import { ACK_WAIT_MS } from "./layout.ts";
import { NatsLease } from "./lease.ts";
import { isBusy } from "./liveness.ts";
import { ACK, callOwner, type Delivery, notify, REDELIVER } from "./owner-line.ts";
import { inboxIdOf } from "./provision.ts";
import { FETCH, type Puller, pull } from "./puller.ts";
import type { Streams } from "./streams.ts";

/** How long an owner has to answer. With no owner there is no wait, unless some client subscribes to `>`. */
const OWNER_TIMEOUT_MS = {
  /** An agent at rest loses nothing if it is taken from an owner that is only slow. */
  resting: 250,
  /** Its lease has run out, so it has been silent for the whole ack wait already. */
  lapsed: 500,
  /**
   * Taking a busy agent would cut off its running calls, so its owner gets two tries that together last as long as
   * its lease.
   */
  busy: ACK_WAIT_MS / 2,
};

/** On a cluster, a new owner's claim can be seen a moment before its subscription is. */
const SECOND_TRY_MS = 50;

/** No more is fetched while this many agents wait to be placed, so that a flood stays in JetStream. */
const PLACING_AT_ONCE = 256;

interface Options {
  kind: string;
  worker: Worker;
  /** The name by which other workers ask whether this one lives. */
  name: string;
  /** The identity of the kind's inbox. */
  inbox: string;
  /** The journal's duplicate window. */
  windowMs: number;
  usesSystemClock: boolean;
  report(error: unknown): void;
}

/**
 * Pulls one kind's deliveries from the shared consumer. It passes each to the agent's owner, or claims the agent if
 * it has none.
 */
export class Dispatcher {
  readonly #streams: Streams;
  readonly #options: Options;
  readonly #leases = new Map<AgentKey, NatsLease>();
  readonly #unplaced = new Map<AgentKey, Delivery[]>();
  readonly #placing = new Set<Promise<void>>();
  readonly #renewal: NodeJS.Timeout;
  #inbox: string;
  #fetchedAt = Date.now();
  #puller: Puller | undefined;
  #draining = false;

  static async start(streams: Streams, options: Options): Promise<Dispatcher> {
    const dispatcher = new Dispatcher(streams, options);
    dispatcher.#puller = await pull(streams, {
      stream: streams.layout.stream("inbox", `${options.kind}.*`),
      report: options.report,
      ready: (afterFailure) => dispatcher.#ready(afterFailure),
      onMessage: (message) => dispatcher.#receive(message),
    });
    return dispatcher;
  }

  private constructor(streams: Streams, options: Options) {
    this.#streams = streams.while(() => !this.#draining);
    this.#options = options;
    this.#inbox = options.inbox;
    this.#renewal = setInterval(() => {
      for (const lease of this.#leases.values()) lease.renew();
    }, ACK_WAIT_MS / 3).unref();
  }

  /** Call it after a reconnection, since notifications of new messages may have been missed. */
  lookAtInboxes(): void {
    // This fails only if the lease has ended, and the owner learns that from its own calls.
    for (const lease of this.#leases.values()) lease.lookAtInbox().catch(() => {});
  }

  /** Why it takes no deliveries. */
  problem(): string | undefined {
    return this.#puller?.problem();
  }

  drain(): void {
    this.#draining = true;
    this.#puller?.stop();
    for (const lease of this.#leases.values()) if (!lease.isClaimed) lease.release();
  }

  close(): void {
    clearInterval(this.#renewal);
    for (const lease of this.#leases.values()) lease.release();
  }

  async #ready(afterFailure: boolean): Promise<void> {
    while (this.#placing.size >= PLACING_AT_ONCE) await Promise.race(this.#placing);
    // Deleting the inbox fails an open fetch, but none was open if this worker was frozen or cut off.
    if (afterFailure || Date.now() - this.#fetchedAt > 1.5 * FETCH.expires) await this.#checkInbox();
    this.#fetchedAt = Date.now();
  }

  async #checkInbox(): Promise<void> {
    const inbox = inboxIdOf(await this.#streams.config("inbox", `${this.#options.kind}.*`));
    if (inbox === this.#inbox) return;
    this.#inbox = inbox;
    for (const lease of this.#leases.values()) lease.evict(this.#newInbox(lease.agent));
  }

  #receive(message: JsMsg): void {
    const { agent, lane } = this.#streams.layout.parse(message.subject);
    if (isWildcard(agent)) {
      this.#options.report(wildcardError(agent));
      message.ack();
      return;
    }
    // The client keeps the acknowledgement subject to itself, and the owner may be another process.
    const ack = (message as JsMsg & { msg: Msg }).msg.reply ?? "";
    const delivery = { seq: message.seq, lane, ack, repeated: message.redelivered };
    const lease = this.#leases.get(agent);
    const waiting = this.#unplaced.get(agent);
    if (waiting) waiting.push(delivery);
    else if (lease) lease.accept(delivery);
    else {
      const placing = this.#placeAll(agent, [delivery]).finally(() => this.#placing.delete(placing));
      this.#placing.add(placing);
    }
  }

  /** If this fails, the deliveries stay unacknowledged, so JetStream redelivers them. */
  async #placeAll(agent: AgentKey, waiting: Delivery[]): Promise<void> {
    this.#unplaced.set(agent, waiting);
    try {
      while (waiting.length > 0 && !this.#draining) {
        const deliveries = waiting.splice(0, FETCH.max_messages);
        const lease = this.#leases.get(agent);
        if (lease) for (const delivery of deliveries) lease.accept(delivery);
        else if (!(await this.#place(agent, deliveries))) waiting.unshift(...deliveries);
      }
      for (const { ack } of waiting) notify(this.#streams, ack, REDELIVER);
    } catch (error) {
      if (!this.#draining) this.#options.report(error);
    } finally {
      this.#unplaced.delete(agent);
    }
  }

  /** Returns false if the caller should try again, as when another worker claimed the agent first. */
  async #place(agent: AgentKey, all: Delivery[]): Promise<boolean> {
    const journal = new Journal(this.#streams, agent);
    const head = await journal.head();
    if (head.inbox !== undefined && head.inbox !== this.#inbox) throw this.#newInbox(agent);
    for (const { seq, ack } of all) if (isAckable(seq, head)) notify(this.#streams, ack, ACK);
    const deliveries = all.filter(({ seq }) => !isAckable(seq, head));
    if (deliveries.length === 0) return true;

    // An agent with no journal has never been claimed.
    if (head.seq > 0 && (await this.#handOff(agent, head, deliveries))) return true;
    // Check that the journal can be loaded before claiming. An unloadable agent would otherwise gain a claim at each
    // delivery, for ever.
    if ((head.isClaim || head.isUnreadable) && !(await this.#bringDelete(agent, deliveries)))
      this.#options.worker.check(agent, await journal.read());
    return !this.#draining && this.#claim(agent, head, deliveries);
  }

  async #bringDelete(agent: AgentKey, deliveries: readonly Delivery[]): Promise<boolean> {
    const inbox = new InboxReader(this.#streams, agent);
    for (const { seq, lane } of deliveries) {
      const message = lane === "control" ? await inbox.next(seq - 1, lane) : undefined;
      if (message && decodeCommand(message.data)?.command === "delete") return true;
    }
    return false;
  }

  /**
   * Passes the deliveries to the agent's owner, and returns whether it has one. If the owner is too busy to take
   * them, JetStream redelivers them.
   */
  async #handOff(agent: AgentKey, head: Head, deliveries: Delivery[]): Promise<boolean> {
    const message = { type: "deliveries", deliveries } as const;
    const call = (timeout: number): Promise<unknown> => callOwner(this.#streams, agent, { message, timeout });
    if (head.resting) return Boolean(await call(OWNER_TIMEOUT_MS.resting));
    const timeout =
      OWNER_TIMEOUT_MS[
        deliveries.some(({ seq, repeated }) => repeated && seq >= head.cursor) ? "lapsed" : "busy"
      ];
    if (await call(timeout)) return true;
    await sleep(SECOND_TRY_MS);
    const { worker = this.#options.name } = head;
    const askedAt = performance.now();
    const answers = await Promise.all([
      call(timeout),
      worker !== this.#options.name && isBusy(this.#streams, worker, timeout),
    ]);
    // If this worker was itself blocked, its timers ran before it could read the answers.
    return answers.some(Boolean) || performance.now() - askedAt > 1.5 * timeout;
  }

  async #claim(agent: AgentKey, head: Head, deliveries: Delivery[]): Promise<boolean> {
    const lease = new NatsLease(this.#streams, {
      ...this.#options,
      agent,
      head: { ...head, inbox: this.#inbox, worker: this.#options.name },
      onRelease: () => {
        this.#leases.delete(agent);
        if (this.#draining) lease.handOver();
      },
    });
    this.#leases.set(agent, lease);
    for (const delivery of deliveries) lease.accept(delivery);
    try {
      await lease.claim(this.#options.worker);
      return true;
    } catch (error) {
      lease.release();
      if (hasCode(error, "fenced")) return false;
      // JetStream will redeliver these. Waiting for room here would keep a delete behind them from being fetched.
      if (hasCode(error, "bus_full")) return true;
      throw error;
    }
  }

  /** A new inbox counts from 1 again, so an old cursor would pass over its messages unread. */
  #newInbox(agent: AgentKey): SafepointError {
    const stream = this.#streams.layout.stream("inbox", agent);
    return new SafepointError(
      "unreadable_journal",
      `The stream ${stream} was created anew since ${agent} last ran. Restore it from a backup, or delete the kind's other streams too.`,
    );
  }
}
