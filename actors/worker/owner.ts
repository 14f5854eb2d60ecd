import type { AgentKey, Lane } from "../../base/address.ts";
import { within } from "../../base/clock.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { Lease, Owner } from "../../bus/bus.ts";
import { unreadMessages } from "../../bus/bus.ts";
import type { Command, PluginCommand } from "../../bus/command.ts";
import { decodeCommand } from "../../bus/command.ts";
import { type Call, isAtRest, isForeground } from "../../machines/context.ts";
import type { JournalEntry } from "../../machines/journal/commit.ts";
import type { RestoredState } from "../../machines/journal/replay.ts";
import { replayOrSalvage, whyItMustWait } from "../../machines/journal/salvage.ts";
import { isRunning } from "../../machines/rules/plugin-records.ts";
import { answerQuestion, asksTo } from "../../machines/status.ts";
import type { Agent, Kind } from "../agent/agent.ts";
import { AgentActor } from "../agent/agent-actor.ts";
import { Inbox } from "../inbox/inbox.ts";
import { isThought } from "../thinking/think.ts";
import type { CrashLoopGuard } from "./crash-loop-guard.ts";
import type { IdleCache } from "./idle-cache.ts";

/** The last write before a handover may take this long, beyond the grace period. */
const HANDOVER_MS = 5000;
/** A question to an owner is given up after a second. */
const FLUSH_MS = 800;
const LOOK_AGAIN_MS = 1000;

/** A task that can run again is not worth holding up a deploy for, nor is a call that only waits. */
const isWorthWaitingFor = (call: Call): boolean =>
  call.phase === "starting" ||
  (call.phase === "running" && !call.remote && !call.waits && (isForeground(call) || !call.repeatable));

/** A kind, with what all the kinds on a worker share. */
export type WorkerKind = Kind & { crashLoopGuard: CrashLoopGuard; idleCache: IdleCache };

/** Holds one agent on this worker. It loads the agent, and releases it when it rests, fails or is handed over. */
export class AgentOwner implements Owner {
  readonly #kind: WorkerKind;
  readonly #lease: Lease;
  readonly #inbox: Inbox;
  readonly #onGone: () => void;
  readonly #loaded: Promise<void>;
  #agent: AgentActor | undefined;
  #closing = false;
  #gone = false;

  constructor(kind: WorkerKind, lease: Lease, onGone: () => void) {
    this.#kind = kind;
    this.#lease = lease;
    this.#inbox = new Inbox(lease);
    this.#onGone = onGone;
    this.#loaded = this.#load().catch((error: unknown) => this.evict(error));
  }

  notify(seq: number, lane: Lane): void {
    this.#inbox.notify(seq, lane);
  }

  async answer(question: unknown): Promise<unknown> {
    await this.#loaded;
    if (!this.#agent || this.#gone) return undefined;
    if (asksTo("halt", question)) this.#agent.send({ type: "cancel", mode: "halt" });
    if (asksTo("flush", question)) {
      const { inbox, journal } = this.#agent;
      await within(
        FLUSH_MS,
        inbox.caughtUp().then(() => journal.flush()),
      );
    }
    // The answer has the text so far, which must not reach a listener before the outputs that came first.
    if (asksTo("drafts", question) && this.#agent.journal.holdsNewText)
      await within(FLUSH_MS, this.#agent.journal.flush());
    const { restored, thinking, secrets, state, context } = this.#agent;
    return answerQuestion(question, {
      ...restored,
      ...thinking,
      secrets,
      cursor: this.#inbox.cursor,
      state: state(),
      context: context(),
    });
  }

  evict(error: unknown): void {
    if (this.#gone) return;
    const resting = this.#agent?.journal.isResting;
    this.#leave();
    const { code, message } = asSafepointError(error, "bus_failed");
    if (resting && code === "fenced") return;
    this.#kind.report(
      new SafepointError(code, `${this.#lease.agent} has stopped here. ${message}`, { cause: error }),
    );
  }

  /** The agent, if it is at work here and may be changed. */
  get activeAgent(): Agent | undefined {
    return this.#gone || this.#closing || this.#agent?.journal.hasRested ? undefined : this.#agent;
  }

  unload(): void {
    const agent = this.#agent;
    if (agent?.journal.isResting && this.#inbox.isEmpty && !agent.secrets.keepsLoaded) this.#leave();
  }

  /** Starts nothing new, lets running tools finish within the grace period, and hands the agent over. */
  async close(): Promise<void> {
    this.#closing = true;
    const agent = this.#agent;
    if (agent && !agent.journal.isResting) {
      agent.send({ type: "closing" });
      agent.jobs.abortAll(isThought);
      const hasEnded = (): boolean =>
        !agent.context().calls.some(isWorthWaitingFor) && !agent.context().chores.some(isRunning);
      await within(this.#kind.limits.closeMs, agent.until(hasEnded));
      this.#inbox.stop();
      await within(HANDOVER_MS, agent.journal.flush());
    }
    this.#leave();
  }

  async #load(): Promise<void> {
    const restored = await this.#replayJournal();
    const { limits, crashLoopGuard } = this.#kind;
    const { crashes, closing } = restored.context;
    const lastAttempt = crashes > 0 && crashes === limits.recoveries - 1 && !closing;
    if (!lastAttempt || isAtRest(restored.state, restored.context)) this.#start(restored);
    else crashLoopGuard.try(() => this.#start(restored)).catch((error: unknown) => this.evict(error));
  }

  async #replayJournal(): Promise<RestoredState> {
    const lease = this.#lease;
    const { limits, bus, report } = this.#kind;
    const journal = await lease.load();
    const restored = replayOrSalvage(journal, limits.rememberedIds);
    if (!restored.damage) return restored;
    if (whyItMustWait(journal) && !restored.context.deleting && !(await bringsDelete(lease, restored.cursor)))
      throw new SafepointError("unreadable_journal", restored.damage);
    report(new SafepointError("unreadable_journal", `${lease.agent} fails every event. ${restored.damage}`));
    return { ...restored, seq: Math.max(restored.seq, await bus.lastOutput(lease.agent)) };
  }

  #start(restored: RestoredState): AgentActor | undefined {
    if (this.#gone || this.#closing) return undefined;
    const lease = this.#lease;
    this.#agent = new AgentActor({
      kind: this.#kind,
      lease,
      inbox: this.#inbox,
      restored,
      onRest: () => {
        this.#kind.idleCache.add(this);
        this.#leaveWhenIdle();
      },
      onFailure: (error) => this.evict(error),
    });
    this.#agent.start();
    return this.#agent;
  }

  #leaveWhenIdle(leastMs = 0): void {
    const agent = this.#agent;
    agent?.jobs.after("idle", Math.max(this.#kind.limits.idleMs, leastMs), () => {
      this.unload();
      // A secret or a backlog keeps it here, perhaps for days.
      if (!this.#gone && agent.journal.isResting) this.#leaveWhenIdle(LOOK_AGAIN_MS);
    });
  }

  #leave(): void {
    if (this.#gone) return;
    this.#gone = true;
    this.#agent?.stop();
    this.#lease.release();
    this.#kind.idleCache.remove(this);
    this.#onGone();
  }
}

export function checkJournal(agent: AgentKey, journal: readonly JournalEntry[]): void {
  const problem = whyItMustWait(journal);
  if (problem) throw new SafepointError("unreadable_journal", `${agent} cannot be loaded here. ${problem}`);
}

const isDelete = (given: Command | PluginCommand | undefined): boolean =>
  given?.command === "delete" && !("body" in given);

async function bringsDelete(lease: Lease, cursor: number): Promise<boolean> {
  for await (const { lane, body } of unreadMessages(lease, cursor))
    if (lane === "control" && isDelete(decodeCommand(body))) return true;
  return false;
}
