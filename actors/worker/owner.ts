import type { AgentKey } from "../../base/address.ts";
import { within } from "../../base/clock.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { JournalEntry, Lane, Lease, Owner } from "../../bus/bus.ts";
import { decodeCommand } from "../../bus/command.ts";
import { type Call, isAtRest, isForeground } from "../../machines/context.ts";
import { isRunning } from "../../machines/rules/chores.ts";
import type { Kind } from "../agent/agent.ts";
import { type AgentActor, startAgent } from "../agent/start-agent.ts";
import { answerQuestion, asksToHalt } from "../agent/status.ts";
import type { AgentDefinition } from "../definition.ts";
import { followDefinition } from "../inbox/commands.ts";
import { Inbox } from "../inbox/inbox.ts";
import { unreadMessages } from "../inbox/unread.ts";
import type { RestoredState } from "../journal/replay.ts";
import { replayOrSalvage, whyTooNew } from "../journal/salvage.ts";
import { isThought } from "../thinking/think.ts";

/** The last write before a handover may take this long, beyond the grace period. */
const HANDOVER_MS = 5000;
const LOOK_AGAIN_MS = 1000;

/** A task that can run again is not worth holding up a deploy for, nor is a call that only waits. */
const isWorthWaitingFor = (call: Call): boolean =>
  call.phase === "starting" ||
  (call.phase === "running" && !call.remote && !call.waits && (isForeground(call) || !call.repeatable));

/** One agent's stay on this worker: it loads the agent, and lets go when it rests, fails or is handed over. */
export class AgentOwner implements Owner {
  readonly #kind: Kind;
  readonly #lease: Lease;
  readonly #inbox: Inbox;
  readonly #onGone: () => void;
  readonly #loaded: Promise<void>;
  #agent: AgentActor | undefined;
  #closing = false;
  #gone = false;

  constructor(kind: Kind, lease: Lease, onGone: () => void) {
    this.#kind = kind;
    this.#lease = lease;
    this.#inbox = new Inbox(lease);
    this.#onGone = onGone;
    this.#loaded = this.#load().catch((error: unknown) => this.evict(error));
  }

  ring(seq: number, lane: Lane): void {
    this.#inbox.ring(seq, lane);
  }

  async answer(question: unknown): Promise<unknown> {
    await this.#loaded;
    if (!this.#agent || this.#gone) return undefined;
    if (asksToHalt(question)) this.#agent.send({ type: "cancel", mode: "halt" });
    const { value: state, context } = this.#agent.actor.getSnapshot();
    return answerQuestion(question, { ...this.#agent, state, context, damage: this.#agent.journal.damage });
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

  /** Has an agent of this definition take up the editions that its worker now knows. */
  follow(definition: AgentDefinition): void {
    const agent = this.#agent;
    if (agent?.definition !== definition || this.#gone || this.#closing) return;
    // Only an inbox message may end a rest. An agent that rests is listed, and so gets one.
    if (!agent.journal.hasRested) followDefinition(agent);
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
      agent.journal.touch();
      await within(this.#kind.limits.closeMs, toolsEnded(agent));
      this.#inbox.stop();
      // A call that has gone back to the gate gives no output, and the next owner must know that it never ran.
      agent.journal.touch();
      await within(HANDOVER_MS, agent.journal.flush());
    }
    this.#leave();
  }

  async #load(): Promise<void> {
    const memory = await this.#replayJournal();
    const { limits, crashLoopGuard } = this.#kind;
    const { crashes, closing } = memory.context;
    const lastAttempt = crashes > 0 && crashes === limits.recoveries - 1 && !closing;
    if (!lastAttempt || isAtRest(memory.state, memory.context)) this.#start(memory);
    else crashLoopGuard.try(() => this.#start(memory)).catch((error: unknown) => this.evict(error));
  }

  async #replayJournal(): Promise<RestoredState> {
    const lease = this.#lease;
    const { limits, bus, report } = this.#kind;
    const journal = await lease.load();
    const memory = replayOrSalvage(journal, limits.rememberedIds);
    if (!memory.damage) return memory;
    if (whyTooNew(journal) && !memory.context.deleting && !(await bringsDelete(lease, memory.cursor)))
      throw new SafepointError("unreadable_journal", memory.damage);
    report(new SafepointError("unreadable_journal", `${lease.agent} fails every event. ${memory.damage}`));
    return { ...memory, seq: Math.max(memory.seq, await bus.lastOutput(lease.agent)) };
  }

  #start(memory: RestoredState): AgentActor | undefined {
    if (this.#gone || this.#closing) return undefined;
    const lease = this.#lease;
    this.#agent = startAgent({
      kind: this.#kind,
      lease,
      inbox: this.#inbox,
      memory,
      onRest: () => {
        this.#kind.idleCache.enter(this);
        this.#leaveWhenIdle();
      },
      onFailure: (error) => this.evict(error),
    });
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
    this.#kind.idleCache.leave(this);
    this.#onGone();
  }
}

export function checkJournal(agent: AgentKey, journal: readonly JournalEntry[]): void {
  const problem = whyTooNew(journal);
  if (problem) throw new SafepointError("unreadable_journal", `${agent} cannot be loaded here. ${problem}`);
}

async function bringsDelete(lease: Lease, cursor: number): Promise<boolean> {
  for await (const { lane, body } of unreadMessages(lease, cursor))
    if (lane === "control" && decodeCommand(body)?.command === "delete") return true;
  return false;
}

function toolsEnded({ actor, context }: AgentActor): Promise<void> {
  return new Promise((resolve) => {
    const check = (): unknown =>
      context().calls.some(isWorthWaitingFor) || context().chores.some(isRunning) || resolve();
    actor.subscribe({ next: check, error: () => resolve(), complete: resolve });
    check();
  });
}
