import { type ActorRefFrom, createActor } from "xstate";
import type { Address, AgentKey } from "../../base/address.ts";
import { addressOf } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import { Jobs } from "../../base/jobs.ts";
import { Secrets } from "../../base/masking/secrets.ts";
import type { BusConnection, Lease } from "../../bus/bus.ts";
import { agentChart } from "../../machines/chart.ts";
import type { AgentContext, AgentState } from "../../machines/context.ts";
import { hasWork, isAtRest } from "../../machines/context.ts";
import type { RestoredState } from "../../machines/journal/replay.ts";
import { isQueueFull, isRecorded } from "../../machines/rules/queue.ts";
import type { ChartEvent } from "../../machines/step.ts";
import type { Trajectory } from "../../machines/trajectory.ts";
import { peerName, reportUndeliverable } from "../calls/agent-messages.ts";
import { ToolRunner } from "../calls/tool-runner.ts";
import { toolCleanUp } from "../calls/toolset.ts";
import type { AgentDefinition, AgentRef } from "../definition.ts";
import { readerFor } from "../inbox/admission.ts";
import { Edits } from "../inbox/edits.ts";
import type { Inbox } from "../inbox/inbox.ts";
import { JournalWriter } from "../journal/journal-writer.ts";
import type { Limits } from "../limits.ts";
import type { AgentObserver, Effect } from "../observer.ts";
import { observeEffect, toObserved } from "../observer.ts";
import { checkRecords } from "../plugin/alarms.ts";
import { PluginRunner } from "../plugin/plugin-runner.ts";
import { Router } from "../thinking/router.ts";
import { ThinkAhead } from "../thinking/think-ahead.ts";
import type { Agent, Change, Kind, Thinking } from "./agent.ts";
import { EFFECTS } from "./effects.ts";

/** An agent that has run this long since its recovery is not what killed its last worker. */
const STABLE_MS = 60_000;

/** `provide()` builds the whole machine again, so it is called once, and each actor carries its agent. */
const boundChart = agentChart.provide({
  actions: Object.fromEntries(
    Object.keys(EFFECTS).map((name) => [
      name,
      ({ self }: { self: object }, params: unknown) =>
        (self as { agent: AgentActor }).agent.perform({ name, params } as Effect),
    ]),
  ),
});

interface Options {
  kind: Kind;
  lease: Lease;
  inbox: Inbox;
  restored: RestoredState;
  onRest(): void;
  onFailure(error: unknown): void;
}

/** Runs the chart for one agent, from where its journal left off. */
export class AgentActor implements Agent {
  readonly definition: AgentDefinition;
  readonly limits: Limits;
  readonly clock: Clock;
  readonly bus: BusConnection;
  readonly budgets: Agent["budgets"];
  readonly report: Kind["report"];
  readonly key: AgentKey;
  readonly address: Address;
  readonly trajectory: Trajectory;
  readonly restored: RestoredState;
  readonly journal: JournalWriter;
  readonly inbox: Inbox;
  readonly edits: Edits = new Edits(this);
  readonly jobs: Jobs;
  readonly runner: ToolRunner = new ToolRunner(this);
  readonly thinking: Thinking;
  readonly plugins: PluginRunner;
  readonly secrets: Secrets;
  readonly observer: AgentObserver | undefined;
  readonly actor: ActorRefFrom<typeof agentChart>;
  haltedAt = 0;
  readonly #options: Options;
  readonly #waiters = new Set<() => void>();
  /** The last model call that may repeat the work on which an earlier worker died. */
  #lastRiskyTurn = -1;
  #isInTransition = false;
  #isStopped = false;

  constructor(options: Options) {
    const { kind, lease, inbox, restored, onRest, onFailure } = options;
    const { definition, limits, clock, bus, inspect } = kind;
    this.#options = options;
    this.definition = definition;
    this.limits = limits;
    this.clock = clock;
    this.bus = bus;
    this.budgets = kind.budgets;
    this.report = kind.report;
    this.key = lease.agent;
    this.address = addressOf(lease.agent);
    this.trajectory = restored.trajectory;
    this.restored = restored;
    this.inbox = inbox;
    this.jobs = new Jobs(clock, onFailure);
    this.plugins = new PluginRunner(this, [...kind.plugins, toolCleanUp(this)]);
    this.thinking = {
      router: new Router(this),
      ahead: definition.thinking === "continuous" ? new ThinkAhead(this) : undefined,
      drafts: new Set(),
      heard: new Map(),
      modelWaits: new Map(),
    };
    const snapshot = agentChart.resolveState({
      value: restored.state,
      context: { ...restored.context, limits },
    });
    const actor = createActor(boundChart, { id: lease.agent, input: limits, snapshot, inspect });
    this.actor = Object.assign(actor, { agent: this });
    this.secrets = new Secrets({
      jobs: this.jobs,
      restored,
      known: kind.knownSecrets,
      root: () => peerName(this.#root()),
    });
    this.observer = kind.telemetry.observe(toObserved(this, restored.lineage));
    this.journal = new JournalWriter({
      lease,
      bus,
      clock,
      restored,
      observer: this.observer,
      current: () => ({ state: this.state(), context: this.context(), cursor: inbox.cursor }),
      waitsForModel: () => this.thinking.modelWaits.size > 0,
      cursor: () => inbox.cursor,
      isBusy: () => this.thinking.ahead?.isThinking || this.plugins.isAdmitting || this.edits.isReading,
      mask: (text) => this.secrets.mask(text),
      snapshotBytes: 4 * limits.queueBytes,
      beforeCommit: () => this.plugins.deliver(),
      onOutput: (output) => this.plugins.notify(output),
      onUndeliverable: (message, error) => reportUndeliverable(this, message, error),
      onErased: () => inbox.resume(),
      onRest,
      onFailure,
    });
  }

  start(): void {
    const { lease, onFailure } = this.#options;
    const { actor, inbox, journal, restored } = this;
    const isRecovering = !isAtRest(restored.state, restored.context) || restored.context.closing;
    if (isRecovering || lease.inherited) this.#lastRiskyTurn = restored.context.turn + 1;
    let { state } = restored;
    actor.subscribe({
      next: ({ value, context }) => {
        if (value !== state) {
          state = value;
          this.write();
          journal.emitDelta({ type: "state", state });
        }
        this.thinking.ahead?.follow(value, context);
        if (!isQueueFull(context)) inbox.resume();
      },
      // A throw in an action kills the actor and runs no exit action, so its jobs are aborted from here.
      error: onFailure,
    });
    actor.start();
    inbox.start(readerFor(this, onFailure), restored.cursor);
    if (restored.damage && hasWork(this.context()))
      this.send({ type: "cancel", mode: "halt", failure: restored.damage });
    if (isRecovering) this.#recover();
    this.#watchRecorded();
    checkRecords(this);
    this.plugins.notify({ type: "loaded" });
    this.plugins.deliver();
    // Even with nothing to read there must be an entry, for the bus to learn that the agent rests.
    void inbox.caughtUp().then(() => this.write());
  }

  /** Aborts every job, and writes nothing more. */
  stop(): void {
    this.#isStopped = true;
    this.plugins.revokeViews();
    this.inbox.stop();
    this.journal.stop();
    this.runner.stop();
    this.jobs.abortAll();
    this.observer?.stop();
    this.actor.stop();
    for (const check of this.#waiters) check();
  }

  readonly state = (): AgentState => this.actor.getSnapshot().value;
  readonly context = (): AgentContext => this.actor.getSnapshot().context;
  readonly mayHaveCrashed = (): boolean => this.context().turn <= this.#lastRiskyTurn;
  readonly isEnding = (): boolean => this.context().deleting !== null || this.journal.isErasing;
  readonly write = (change?: Change): void => this.journal.write(change);

  readonly ref = (metadata = this.context().metadata): AgentRef => {
    const { kind, name } = this.#root();
    const copy = Object.keys(metadata).length > 0 ? structuredClone(metadata) : {};
    return { address: { ...this.address }, root: { kind, name }, metadata: copy };
  };

  readonly send = (event: ChartEvent): void => {
    if (this.#isStopped) return;
    if (event.type === "cancel" && event.mode === "halt") {
      this.haltedAt = this.clock.now();
      this.thinking.ahead?.drop();
    }
    // XState queues an event that comes during a transition, and the outer call handles it.
    if (this.#isInTransition) {
      this.actor.send(event);
      return;
    }
    const before = this.context();
    this.#isInTransition = true;
    this.actor.send(event);
    this.#isInTransition = false;
    // Progress is not worth an entry of its own.
    if (this.context() !== before && event.type !== "tool.progress") this.write();
    this.plugins.deliver();
    for (const check of this.#waiters) check();
  };

  readonly until = (test: () => boolean, signal?: AbortSignal): Promise<void> =>
    new Promise((resolve, reject) => {
      const check = (): void => {
        try {
          if (!this.#isStopped && !signal?.aborted && !test()) return;
          resolve();
        } catch (error) {
          reject(error);
        }
        this.#waiters.delete(check);
        signal?.removeEventListener("abort", check);
      };
      this.#waiters.add(check);
      signal?.addEventListener("abort", check);
      check();
    });

  perform(effect: Effect): void {
    if (this.#isStopped) return;
    const run = (): void => EFFECTS[effect.name](this, effect.params as never);
    if (this.observer) observeEffect(this.observer, effect, run);
    else run();
  }

  #root(): Address {
    const { parent } = this.context();
    return parent?.root ?? parent ?? this.address;
  }

  /** A recorded event does not keep its agent in memory, so it may have expired meanwhile. */
  #watchRecorded(): void {
    for (const { event } of this.context().queue.filter(isRecorded)) {
      if (event.expiresAt === undefined) continue;
      if (event.expiresAt > this.clock.now()) EFFECTS.watchExpiry(this, event);
      else this.send({ type: "record", event, note: { type: "expired" } });
    }
  }

  #recover(): void {
    this.inbox.readFirst();
    this.send({ type: "recovered" });
    const { crashes } = this.context();
    if (crashes === 0) return;
    this.jobs.after(
      "stable",
      STABLE_MS,
      () => this.journal.hasRested || this.send({ type: "cleared", crashes }),
    );
  }
}
