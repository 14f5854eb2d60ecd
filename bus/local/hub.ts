import { type AgentKey, familyOf, kindOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { fairLimit } from "../../base/fair-queue.ts";
import { type Delta, isOutput, type Output } from "../../machines/output.ts";
import type { BusConnection, BusMessage, BusObserver, Host, Lease, Listener, Owner, Worker } from "../bus.ts";
import { changeMarks, knownMarks, type Mark } from "../catalog.ts";
import { Alarms } from "./alarms.ts";
import { memoryValues } from "./memory-values.ts";
import { RecentMessages } from "./recent-messages.ts";
import type { Store } from "./store.ts";

const RETRY_MS = 1000;
const LOADS_AT_ONCE = 4;

/** A bus within one process. It assigns agents to workers, and passes updates to listeners. Runtimes may share it. */
export class Hub {
  readonly #store: Store;
  /** A kind stays here when its workers have gone, and its events wait for the next. */
  readonly #workers = new Map<string, Set<Worker>>();
  /** The kinds that earlier processes served, or that were imported. Their stored data can be read, even if no worker here can run them. */
  readonly #formerKinds: Set<string>;
  readonly #owners = new Map<AgentKey, Owner>();
  readonly #recent = new Map<AgentKey, RecentMessages>();
  /** The erasures under way. A new blob waits for its agent's erasure to end, or that would remove it too. */
  readonly #erasures = new Map<AgentKey, Promise<unknown>>();
  /**
   * A halt or a delete loads a whole tree of agents at once. Trees take turns, so that one cannot delay all other
   * loads.
   */
  readonly #limitLoads = fairLimit(LOADS_AT_ONCE);
  readonly #notes = memoryValues();
  readonly #alarms = new Set<Alarms>();
  readonly #listeners = new Map<AgentKey, Set<Listener>>();
  readonly #observers = new Set<BusObserver>();
  readonly #members = new Set<{ group: string; onCall(): void; served: object }>();

  static async open(store: Store): Promise<Hub> {
    return new Hub(store, await store.kinds());
  }

  private constructor(store: Store, kinds: readonly string[]) {
    this.#store = store;
    this.#formerKinds = new Set(kinds);
  }

  connect(host: Host, close: () => Promise<void>): BusConnection {
    const store = this.#store;
    const alarms = new Alarms(store, host, (agent, message, key) =>
      this.#deliver(agent, message, { isAlarm: true, waits: false }).then(() => store.removeAlarm(key)),
    );
    const { catalog } = store;
    const served = new Map<string, Worker>();
    return {
      publish: (agent, message, options) =>
        this.#known(agent, options?.mayWait).then(() =>
          this.#deliver(
            agent,
            { ...message, sentAt: message.sentAt ?? host.clock.now() },
            { waits: options !== undefined },
          ),
        ),
      messages: (agent, after) => store.messages(agent, after),
      schedule: async (agent, message, at) => {
        await store.addAlarm(agent, message, at);
        for (const each of this.#alarms) each.expect(at);
      },
      list: (kind) => this.#known(`${kind}.*`, true).then(() => store.list(kind)),
      addressed: (kind) => store.busyAgents(kind),
      catalog: {
        ...catalog,
        keys: (list, range) => {
          this.#checkKind(range.prefix, true);
          return catalog.keys(list, range);
        },
      },
      kinds: () => store.kinds(),
      isServed: async (kind) => Boolean(this.#workers.get(kind)?.size),
      problems: async () => store.problems(),
      observe: (observer) => {
        this.#observers.add(observer);
        return () => void this.#observers.delete(observer);
      },
      shared: store.shared,
      updateShared: store.updateShared,
      notes: this.#notes,
      groups: {
        join: (group, onCall) => void this.#members.add({ group, onCall, served }),
        call: async (group) => {
          const members = [...this.#members].filter((each) => each.group === group);
          for (const { onCall } of members) onCall();
          return members.length > 0;
        },
      },
      listen: (agent, listener) => this.#listen(agent, listener),
      outputs: (agent, range) => store.outputs(agent, range),
      lastOutput: (agent) => this.#known(agent, true).then(() => store.last("outputs", agent)),
      journal: (agent) => this.#known(agent, true).then(() => store.journal(agent)),
      journalAfter: (agent, position) =>
        this.#known(agent, true).then(() => store.journalAfter(agent, position)),
      askOwner: async (agent, question) => structuredClone(await this.#owners.get(agent)?.answer(question)),
      putBlob: (agent, bytes, options = { waits: false }) =>
        this.#known(agent, options.waits)
          .then(() => this.#erasures.get(agent))
          .then(() => store.putBlob(agent, bytes, options)),
      getBlob: (agent, name) => store.getBlob(agent, name),
      blobs: (agent) => store.blobs(agent),
      claim: (agent, own) => this.#claim(agent, own),
      serve: async (kind, worker) => {
        served.set(kind, worker);
        this.#workers.set(kind, (this.#workers.get(kind) ?? new Set()).add(worker));
        await store.addKind(kind);
        for (const agent of await store.busyAgents(kind)) this.#ownerOf(agent, { inherited: true });
        this.#alarms.add(alarms);
        alarms.expect(0);
      },
      drain: async () => {
        for (const each of this.#members) if (each.served === served) this.#members.delete(each);
        for (const [kind, worker] of served) this.#workers.get(kind)?.delete(worker);
        this.#alarms.delete(alarms);
        await alarms.stop();
      },
      close: () => store.settled().then(close),
    };
  }

  async #known(agent: AgentKey, orFormer = false): Promise<void> {
    this.#checkKind(agent, orFormer);
  }

  #checkKind(agent: AgentKey, orFormer: boolean): void {
    if (this.#workers.has(kindOf(agent)) || (orFormer && this.#formerKinds.has(kindOf(agent)))) return;
    const kinds = [...this.#workers.keys()].join(", ") || "none";
    const problem = `No agent is defined with the name "${kindOf(agent)}". The kinds on this bus are: ${kinds}.`;
    throw new SafepointError("unknown_kind", problem);
  }

  async #deliver(
    agent: AgentKey,
    message: BusMessage,
    how: { isAlarm?: boolean; waits: boolean },
  ): Promise<number> {
    const seq = await this.#store.addMessage(agent, message, how);
    this.#recent.get(agent)?.add({ ...message, seq });
    this.#ownerOf(agent, { inherited: false })?.notify(seq, message.lane);
    return seq;
  }

  #listen(agent: AgentKey, listener: Listener): () => void {
    const listeners = this.#listeners.get(agent) ?? new Set();
    this.#listeners.set(agent, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(agent);
    };
  }

  #broadcast(agent: AgentKey, update: Output | Delta): void {
    // The agent still holds the event in an `input` output, so each listener gets a copy that it may change.
    const copy = (): Output | Delta => (update.type === "input" ? structuredClone(update) : update);
    for (const listener of this.#listeners.get(agent) ?? []) listener(copy());
    for (const observer of this.#observers) observer.hear(agent, copy());
  }

  async #claim(agent: AgentKey, own: Worker["own"]): Promise<void> {
    await this.#store.addKind(kindOf(agent));
    this.#formerKinds.add(kindOf(agent));
    await this.#store.settled(agent);
    const fenced = new SafepointError("fenced", `${agent} has another owner.`);
    if ((await this.#store.catalog.newest(agent)).listed) throw fenced;
    this.#owners.get(agent)?.evict(fenced);
    this.#owners.set(agent, own({ ...this.#lease(agent), inherited: false }));
  }

  #ownerOf(agent: AgentKey, { inherited }: { inherited: boolean }): Owner | undefined {
    const [worker] = this.#workers.get(kindOf(agent)) ?? [];
    if (worker && !this.#owners.has(agent)) {
      this.#owners.set(agent, worker.own({ ...this.#lease(agent, worker), inherited }));
    }
    return this.#owners.get(agent);
  }

  /**
   * The message at the cursor stays in the inbox until the agent rests. That is how the store knows that the agent
   * has work.
   */
  #lease(agent: AgentKey, worker?: Worker): Omit<Lease, "inherited"> {
    const store = this.#store;
    const kept = new Set<number>();
    const recent = new RecentMessages();
    this.#recent.set(agent, recent);
    let seq = 0;
    let released = false;
    let resting = false;
    let cursor = 0;
    let listed = false;
    let marks: readonly Mark[] | undefined = [];
    let isTrimmed = false;
    return {
      agent,
      load: async () => {
        // The previous owner's last journal entry may still be being written.
        await store.settled(agent);
        const [entries, last, input, interrupt] = await this.#limitLoads(familyOf(agent), () =>
          Promise.all([
            store.journal(agent),
            store.last("journal", agent),
            store.last("inbox", agent),
            store.last("interrupts", agent),
          ]),
        );
        seq = last;
        recent.start(input);
        const head = entries.at(-1);
        listed = head?.listed ?? false;
        if (head) marks = knownMarks(head);
        if (head && !head.resting) kept.add(head.cursor);
        this.#owners.get(agent)?.notify(input, "input");
        this.#owners.get(agent)?.notify(interrupt, "interrupt");
        return entries;
      },
      read: async (after, lane) => {
        const messages = (!lane && recent.take(after)) || (await store.messages(agent, after, lane));
        if (!lane) for (const message of messages) kept.add(message.seq);
        return messages;
      },
      append: async (entry) => {
        if (released) throw new SafepointError("fenced", `The lease on ${agent} has been released.`);
        const spent: number[] = [];
        for (const read of kept) {
          if (read > entry.cursor || (read === entry.cursor && !entry.resting)) break;
          spent.push(read);
          kept.delete(read);
        }
        const changes = changeMarks(marks, entry);
        await store.append(agent, entry, { seq: ++seq, spent, wasListed: listed, marks: changes });
        marks = changes.marks;
        ({ resting, cursor, listed } = entry);
      },
      emit: async (updates) => {
        const outputs = updates.filter(isOutput);
        if (outputs[0]) {
          const added = store.addOutputs(agent, outputs);
          await (isTrimmed ? added : Promise.all([added, store.trimOutputs(agent, outputs[0].seq)]));
          isTrimmed = true;
        }
        for (const each of updates) this.#broadcast(agent, each);
      },
      erase: (lastOutput, keep = async () => new Set()) => {
        const erased = keep().then((kept) => store.erase(agent, lastOutput, kept));
        const ended = (): boolean => this.#erasures.delete(agent);
        this.#erasures.set(agent, erased.then(ended, ended));
        return erased;
      },
      emitDelta: (delta) => this.#broadcast(agent, delta),
      release: () => {
        if (released) return;
        released = true;
        this.#owners.delete(agent);
        this.#recent.delete(agent);
        const serving = worker && this.#workers.get(kindOf(agent))?.has(worker);
        if ((!worker || (serving && resting)) && cursor >= recent.newest) return store.forget(agent);
        // If the worker is still serving, the agent was released because it failed. Wait, or it would fail again at
        // once.
        const offer = (): void => void store.settled().then(() => this.#ownerOf(agent, { inherited: true }));
        if (serving) setTimeout(offer, RETRY_MS).unref();
        else offer();
      },
    };
  }
}
