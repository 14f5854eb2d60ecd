import { type AnyActorRef, createActor } from "xstate";
import { type Address, addressOf } from "../../base/address.ts";
import type { SafepointError } from "../../base/error.ts";
import type { Lease, StoredMessage } from "../../bus/bus.ts";
import type { Effect } from "../../integrations/telemetry/observer.ts";
import { agentChart } from "../../machines/chart.ts";
import { type AgentContext, hasWork, isAtRest } from "../../machines/context.ts";
import { isQueueFull } from "../../machines/rules/queue.ts";
import { AddressCheck } from "../../plugins/identity/address-check.ts";
import { AwaitedChildren } from "../calls/children.ts";
import { ToolRunner } from "../calls/tool-runner.ts";
import type { AgentRef } from "../definition.ts";
import { admit, preview } from "../inbox/admission.ts";
import { followDefinition } from "../inbox/commands.ts";
import type { Inbox } from "../inbox/inbox.ts";
import { JournalWriter } from "../journal/journal-writer.ts";
import type { OutboxMessage } from "../journal/outbox.ts";
import type { RestoredState } from "../journal/replay.ts";
import { checkChores } from "../plugin/alarms.ts";
import { Router } from "../thinking/router.ts";
import { ThinkAhead } from "../thinking/think-ahead.ts";
import type { Agent, Kind } from "./agent.ts";
import { emitError } from "./complain.ts";
import { EFFECTS } from "./effects.ts";
import { Jobs } from "./jobs.ts";
import { Secrets } from "./secrets.ts";

/** An agent that has run this long since its recovery is not what killed its last worker. */
const STABLE_MS = 60_000;

const agents = new WeakMap<AnyActorRef, Agent>();

/** `provide()` builds the whole machine again, so it is called once, and each effect finds its agent by `self`. */
const boundChart = agentChart.provide({
  actions: Object.fromEntries(
    Object.entries(EFFECTS).map(([name, effect]) => [
      name,
      ({ self }: { self: AnyActorRef }, params: never) => {
        const agent = agents.get(self);
        if (agent?.observer) agent.observer.effect({ name, params } as Effect, () => effect(agent, params));
        else if (agent) effect(agent, params);
      },
    ]),
  ),
});

interface Options {
  kind: Kind;
  lease: Lease;
  inbox: Inbox;
  memory: RestoredState;
  onRest(): void;
  onFailure(error: unknown): void;
}

export interface AgentActor extends Agent {
  /** Aborts every job, and writes nothing more. */
  stop(): void;
}

/** Runs the chart for one agent, from where its journal left off. */
export function startAgent({ kind, lease, inbox, memory, onRest, onFailure }: Options): AgentActor {
  const { limits, clock, bus, inspect } = kind;
  const address = addressOf(lease.agent);
  const snapshot = agentChart.resolveState({ value: memory.state, context: { ...memory.context, limits } });
  const actor = createActor(boundChart, { id: lease.agent, input: limits, snapshot, inspect });
  const context = (): AgentContext => actor.getSnapshot().context;
  const root = (): Address => context().parent?.root ?? context().parent ?? address;
  const jobs = new Jobs(clock, onFailure);
  const secrets = new Secrets({
    jobs,
    memory,
    known: kind.knownSecrets,
    root: () => `${root().kind}.${root().name}`,
  });
  const observer = kind.telemetry.observe({
    key: lease.agent,
    kind: address.kind,
    resultChars: limits.resultChars,
    lineage: memory.lineage,
    context,
    mask: (value) => secrets.maskJson(value, { keys: true }),
  });
  const journal = new JournalWriter({
    observer,
    lease,
    bus,
    clock,
    memory,
    current: () => ({ state: actor.getSnapshot().value, context: context(), cursor: inbox.cursor }),
    isBusy: () => agent.thinkAhead?.isThinking ?? false,
    onUndeliverable: (mail, error) => undeliverable(agent, mail, error),
    cursor: () => inbox.cursor,
    mask: (text) => secrets.mask(text),
    snapshotBytes: 4 * limits.queueBytes,
    onErased: () => inbox.resume(),
    onRest,
    onFailure,
  });
  const recovering = !isAtRest(memory.state, memory.context) || memory.context.closing;
  const firstTurn = memory.context.turn + 1;

  const agent: AgentActor = {
    ...kind,
    key: lease.agent,
    address,
    actor,
    jobs,
    inbox,
    journal,
    runner: new ToolRunner(() => agent),
    router: new Router(() => agent),
    thinkAhead: kind.definition.thinking === "continuous" ? new ThinkAhead(() => agent) : undefined,
    awaited: new AwaitedChildren(),
    addressCheck: new AddressCheck(() => agent),
    trajectory: memory.trajectory,
    seen: memory.seen,
    spent: memory.spent,
    children: memory.children,
    secrets,
    observer,
    drafts: new Set(),
    preemption: undefined,
    modelWaits: new Map(),
    pendingSummary: undefined,
    context,
    ref(): AgentRef {
      const { metadata } = context();
      const { kind, name } = root();
      const copy = Object.keys(metadata).length > 0 ? structuredClone(metadata) : {};
      return { address: { ...address }, root: { kind, name }, metadata: copy };
    },
    mayHaveCrashed: () => (recovering || lease.inherited) && context().turn <= firstTurn,
    isEnding: () => context().deleting !== null || journal.isErasing,
    send(event) {
      if (!agents.has(actor)) return;
      if (event.type === "cancel" && event.mode === "halt") agent.thinkAhead?.drop();
      actor.send(event);
    },
    stop() {
      agents.delete(actor);
      inbox.stop();
      journal.stop();
      jobs.abortAll();
      observer?.stop();
      actor.stop();
    },
  };
  agents.set(actor, agent);

  const hasRoom = (): boolean => !isQueueFull(context());
  let state = memory.state;
  actor.subscribe({
    next({ value }) {
      if (value !== state) {
        state = value;
        journal.touch();
        journal.emitDelta({ type: "state", state });
      }
      agent.thinkAhead?.follow(value, context());
      if (hasRoom()) inbox.resume();
    },
    // A throw in an action kills the actor and runs no exit action, so its jobs are aborted from here.
    error: onFailure,
  });
  actor.start();

  const reader = {
    hasRoom,
    isPaused: () => agent.addressCheck.isUnderWay,
    isEnding: agent.isEnding,
    holds: (message: StoredMessage) => agent.addressCheck.holds(message),
    admit: admit.bind(null, agent),
    preview: preview.bind(null, agent),
    stretchBytes: limits.queueBytes / 2,
    store: () => journal.sync(),
    fail: onFailure,
  };
  inbox.start(reader, memory.cursor);
  if (memory.damage && hasWork(context()))
    agent.send({ type: "cancel", mode: "halt", failure: memory.damage });
  if (recovering) {
    inbox.readFirst();
    agent.send({ type: "recovered" });
    const { crashes } = context();
    if (crashes > 0) jobs.after("stable", STABLE_MS, () => agent.send({ type: "cleared", crashes }));
  }
  checkChores(agent);
  followDefinition(agent);
  // Even with nothing to read there must be an entry, for the bus to learn that the agent rests.
  void inbox.caughtUp().then(() => journal.touch());
  return agent;
}

function undeliverable(agent: Agent, { to, spawns }: OutboxMessage, error: SafepointError): void {
  if (spawns) agent.send({ type: "tool.done", id: spawns, status: "error", text: `Error: ${error.message}` });
  else emitError(agent, error, `A message to ${to} could not be delivered.`);
}
