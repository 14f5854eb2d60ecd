import type { AgentKey } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import { isoTime } from "../../base/clock.ts";
import { FORMAT, NEWEST_FORMAT } from "../../base/format.ts";
import { type OutboxOptions, sendOutbox } from "../../bus/outbox.ts";
import { nothingSpent } from "../../machines/budget.ts";
import { type AgentState, isAtRest, newContext, type StoredContext } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import type { Outbox, OutboxMessage } from "../../machines/journal/commit.ts";
import { checkReadable } from "../../machines/journal/commit.ts";
import { eventBytesIn, type RestoredState } from "../../machines/journal/replay.ts";
import { overviewOf } from "../../machines/needs.ts";
import { type Delta, isOutput, type Output } from "../../machines/output.ts";
import { diff } from "../../machines/patch.ts";
import type { Change } from "../agent/agent.ts";
import type { AgentObserver } from "../observer.ts";

/** The fewest entries between snapshots. A long trajectory waits longer, so that their cost per entry is flat. */
const SNAPSHOT_AFTER = 64;

interface Options extends OutboxOptions {
  clock: Clock;
  restored: RestoredState;
  observer: AgentObserver | undefined;
  /** The agent as it is now. It is never called in the middle of a transition. */
  current(): { state: AgentState; context: StoredContext; cursor: number };
  waitsForModel(): boolean;
  /** It has a job that its context does not show, and so may not rest. */
  isBusy(): boolean;
  /** A snapshot is due once the events since the last take this much, so that loading reads no more. */
  snapshotBytes: number;
  /** Takes the agent's secrets out of a text. */
  mask(text: string): string;
  /** The last chance to add to the entry. */
  beforeCommit(): void;
  onOutput(output: Output): void;
  /** The data of a deleted agent is gone. */
  onErased(): void;
  /** The journal says that the agent is at rest. */
  onRest(): void;
  onFailure(error: unknown): void;
}

/**
 * Commits an agent's changes in groups, and sends each group's outputs once it is durable.
 * Deltas keep their place among the outputs, so a listener hears everything in the order it happened.
 */
export class JournalWriter {
  readonly #options: Options;
  #stored: StoredContext;
  #fingerprints: RestoredState["fingerprints"];
  #seq: number;
  #length: number;
  #entries: Entry[] = [];
  #updates: (Output | Delta)[] = [];
  /** The updates of the commit that is under way. */
  #sending: readonly (Output | Delta)[] = [];
  #messages: OutboxMessage[] = [];
  #erase: number | undefined;
  #erasing: boolean;
  /** The next entry is to be a snapshot. */
  #replaces = false;
  /** What the last owner may not have sent. It goes before anything else is written. */
  #inherited: Outbox | undefined;
  #waiters: (() => void)[] = [];
  #dirty = false;
  #resting = false;
  #stopped = false;
  #scheduled: NodeJS.Immediate | undefined;
  #writing: Promise<void> | undefined;

  constructor(options: Options) {
    const { context, seq, length, outbox } = options.restored;
    this.#inherited = outbox;
    this.#erasing = outbox.erase !== undefined;
    this.#options = options;
    this.#stored = context;
    this.#fingerprints = options.restored.fingerprints;
    this.#seq = seq;
    this.#length = length;
  }

  /** Its last entry, stored or on its way, says that it rests, and nothing has happened since. */
  get hasRested(): boolean {
    return this.#resting && !this.#dirty;
  }

  get isResting(): boolean {
    return this.hasRested && !this.#writing;
  }

  /** Whatever the agent stored now could be removed with its past. */
  get isErasing(): boolean {
    return this.#erasing;
  }

  /** Of the newest output. */
  get seq(): number {
    return this.#seq;
  }

  /** Why the journal cannot be read. */
  get damage(): string | undefined {
    return this.#options.restored.damage;
  }

  /** Commits soon. The wait lets a model request go out first, and gathers what happens meanwhile. */
  write(change?: Change): void {
    const { restored, clock, mask, observer, onOutput } = this.#options;
    this.#dirty = true;
    if (!this.#writing) this.#scheduled ??= setImmediate(() => this.#start());
    if (!change) return;
    if ("entry" in change) {
      restored.trajectory.add(change.entry);
      this.#entries.push(change.entry);
    } else if ("message" in change) {
      if (change.message.spawns) restored.children.add(change.message.to);
      this.#messages.push(change.message);
    } else {
      const output: Output = { v: FORMAT, seq: ++this.#seq, at: isoTime(clock.now()), ...change.output };
      // A hook or a tool's own functions may quote anything in what they throw.
      if (output.type === "error") output.message = mask(output.message);
      restored.seen.note(output);
      this.#updates.push(output);
      // Telemetry would count it twice, and a plugin might send it to the person again.
      if (output.copied) return;
      observer?.output(output);
      onOutput(output);
    }
  }

  /** Makes the next entry a snapshot of an agent with no past, which erases all else and writes to each child. */
  forget(toChild: (child: AgentKey) => OutboxMessage): void {
    const { trajectory, seen, spent, children } = this.#options.restored;
    for (const child of children) this.write({ message: toChild(child) });
    children.clear();
    trajectory.reset();
    seen.clear();
    Object.assign(spent, nothingSpent());
    this.#options.restored.fingerprints = [];
    this.#erase = this.#seq;
    this.#erasing = true;
    this.replace();
  }

  /** Makes the next entry a snapshot, and so puts an end to any damage. */
  replace(): void {
    this.#options.restored.damage = undefined;
    this.#replaces = true;
    this.write();
  }

  /** Whether the first delta of some text still waits behind a commit. */
  get holdsNewText(): boolean {
    return [...this.#sending, ...this.#updates].some((update) => "offset" in update && update.offset === 0);
  }

  emitDelta(delta: Delta): void {
    if (this.#dirty || this.#writing) this.#updates.push(delta);
    else if (!this.#stopped) this.#options.lease.emitDelta(delta);
  }

  /** Resolves once all so far is durable. If it never will be, this never settles: no side effect may follow. */
  sync(): Promise<void> {
    this.#dirty = true;
    this.#start();
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  /** Resolves once all so far is committed and sent, or has failed. */
  async flush(): Promise<void> {
    this.#start();
    await this.#writing;
  }

  stop(): void {
    this.#stopped = true;
  }

  #start(): void {
    clearImmediate(this.#scheduled);
    this.#scheduled = undefined;
    // It begins on a microtask, so that it never reads the agent in the middle of a transition.
    this.#writing ??= Promise.resolve()
      .then(() => this.#drain())
      .catch(this.#options.onFailure);
  }

  async #drain(): Promise<void> {
    if (this.#inherited) await this.#send(this.#inherited);
    this.#inherited = undefined;
    while (!this.#stopped && (this.#dirty || this.#updates.length > 0)) {
      this.#options.beforeCommit();
      const outbox = { updates: this.#updates.splice(0), mail: this.#messages.splice(0), erase: this.#erase };
      this.#erase = undefined;
      this.#sending = outbox.updates;
      if (this.#dirty) await this.#commit(outbox);
      if (!this.#stopped) await this.#send(outbox);
      this.#sending = [];
    }
    this.#writing = undefined;
    if (this.#resting && !this.#stopped) this.#options.onRest();
  }

  async #send(outbox: Outbox): Promise<void> {
    await sendOutbox(outbox, this.#options);
    if (outbox.erase === undefined) return;
    this.#erasing = false;
    this.#options.onErased();
  }

  async #commit({ updates, mail, erase }: Outbox): Promise<void> {
    const { lease, restored, observer, current, waitsForModel } = this.#options;
    const { trajectory, seen, children, spent, fingerprints } = restored;
    const { state, context, cursor } = current();
    const outputs = updates.filter(isOutput);
    const entries = this.#entries.splice(0);
    const waiters = this.#waiters.splice(0);
    const patch = diff(this.#stored, context);
    restored.eventBytes += eventBytesIn(outputs);
    const isLong =
      ++this.#length > Math.max(SNAPSHOT_AFTER, trajectory.entries.length / 2) ||
      restored.eventBytes > this.#options.snapshotBytes;
    // A snapshot of a damaged agent would replace its journal, which only a reset or a delete may do.
    const snapshot = this.#replaces || (isLong && !restored.damage);
    this.#replaces = false;
    if (snapshot) this.#length = 1;
    if (snapshot) restored.eventBytes = 0;
    this.#stored = context;
    const withFingerprints = fingerprints.length > 0 && (snapshot || fingerprints !== this.#fingerprints);
    this.#fingerprints = fingerprints;

    // An agent rests only when its outbox is empty, which takes one more entry to say.
    const idle = isAtRest(state, context) && !this.#options.isBusy();
    this.#resting = idle && outputs.length + mail.length === 0;
    this.#dirty = idle && !this.#resting;
    const commit = {
      v: NEWEST_FORMAT,
      at: isoTime(this.#options.clock.now()),
      state,
      context: patch,
      entries,
      outputs,
      mail: mail.length > 0 ? mail : undefined,
      erase,
      seq: this.#seq,
      spent: { ...spent },
      fingerprints: withFingerprints ? fingerprints : undefined,
      lineage: observer?.save(snapshot),
    };
    checkReadable(commit);
    const data = snapshot
      ? {
          ...commit,
          context: diff(newContext(), context),
          entries: [...trajectory.entries],
          seen: seen.toArray(),
          children: [...children],
        }
      : commit;
    const overview = overviewOf({ ...restored, state, context }, !idle && waitsForModel());
    await lease.append({ cursor, resting: this.#resting, snapshot, listed: context.created, overview, data });
    if (!this.#stopped) for (const resolve of waiters) resolve();
  }
}
