import type { InspectionEvent } from "xstate";
import type { Address, AgentKey } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import type { SafepointError } from "../../base/error.ts";
import type { Jobs } from "../../base/jobs.ts";
import type { KnownSecrets } from "../../base/masking/known-secrets.ts";
import type { Secrets } from "../../base/masking/secrets.ts";
import type { BusConnection } from "../../bus/bus.ts";
import type { TenantBudgets } from "../../bus/tenant-budgets.ts";
import type { AgentContext, AgentState } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import type { Metadata } from "../../machines/event.ts";
import type { OutboxMessage } from "../../machines/journal/commit.ts";
import type { RestoredState } from "../../machines/journal/replay.ts";
import type { Draft, OutputBody, TurnStamp } from "../../machines/output.ts";
import type { ModelWait } from "../../machines/status.ts";
import type { ChartEvent } from "../../machines/step.ts";
import type { Trajectory } from "../../machines/trajectory.ts";
import { stamped } from "../../machines/turn-stamp.ts";
import type { ToolRunner } from "../calls/tool-runner.ts";
import type { AgentDefinition, AgentRef } from "../definition.ts";
import type { Edits } from "../inbox/edits.ts";
import type { Inbox } from "../inbox/inbox.ts";
import type { JournalWriter } from "../journal/journal-writer.ts";
import type { Limits } from "../limits.ts";
import type { Interruption } from "../model.ts";
import type { AgentObserver, Telemetry } from "../observer.ts";
import type { Plugin } from "../plugin/plugin.ts";
import type { PluginRunner } from "../plugin/plugin-runner.ts";
import type { PendingSummary } from "../thinking/compaction.ts";
import type { Router } from "../thinking/router.ts";
import type { ThinkAhead } from "../thinking/think-ahead.ts";

/** What all the agents of one kind share on a worker. */
export interface Kind {
  readonly definition: AgentDefinition;
  /** The built-in ones, and then the definition's own. */
  readonly plugins: readonly Plugin<unknown>[];
  readonly limits: Limits;
  readonly clock: Clock;
  readonly bus: BusConnection;
  readonly budgets: TenantBudgets;
  readonly knownSecrets: KnownSecrets;
  readonly telemetry: Pick<Telemetry, "observe">;
  readonly inspect?: ((event: InspectionEvent) => void) | undefined;
  report(error: unknown): void;
}

/** What the next journal entry is to hold, beside the chart's context. */
export type Change = { entry: Entry } | { output: OutputBody } | { message: OutboxMessage };

/** One loaded agent, as the kernel's own code sees it. A plugin gets a `PluginAgent`. */
export interface Agent extends Pick<Kind, "definition" | "limits" | "clock" | "bus" | "budgets" | "report"> {
  readonly key: AgentKey;
  readonly address: Address;
  readonly trajectory: Trajectory;
  /** The rest of what the journal keeps. */
  readonly restored: Pick<RestoredState, "seen" | "spent" | "children">;
  readonly journal: Omit<JournalWriter, "write">;
  readonly inbox: Inbox;
  readonly edits: Edits;
  readonly jobs: Jobs;
  readonly runner: ToolRunner;
  readonly thinking: Thinking;
  readonly plugins: PluginRunner;
  readonly secrets: Secrets;
  /** Absent when nobody records spans, metrics or logs. */
  readonly observer: AgentObserver | undefined;
  /** Set in the view that `inTurn` makes. */
  readonly turn?: TurnStamp;
  /** When this worker last halted it, or 0. */
  readonly haltedAt: number;
  /** Set in the view that `withMetadata` makes. */
  readonly metadata?: Metadata;
  state(): AgentState;
  /** Inside an effect this is still the context from before the transition. */
  context(): AgentContext;
  /** A copy, since it goes to the developer's code. */
  ref(metadata?: Metadata): AgentRef;
  /** Its last worker may have died of it. Then even a model call waits for the journal, so that a crash counts. */
  mayHaveCrashed(): boolean;
  /** It is being deleted, and its data is not yet gone. */
  isEnding(): boolean;
  /** Gives the chart an event, and stores any change to its context. It does nothing once the agent has stopped. */
  send(event: ChartEvent): void;
  /** The one way to add to the journal. With no change, the entry still stores the inbox cursor and whether the agent rests. */
  write(change?: Change): void;
  /** Resolves once `test` passes after a transition, the signal aborts, or the agent stops. */
  until(test: () => boolean, signal?: AbortSignal): Promise<void>;
}

/** What an agent's model calls keep in memory. */
export interface Thinking {
  readonly router: Router;
  /** Only an agent that thinks continuously has one. */
  readonly ahead: ThinkAhead | undefined;
  readonly drafts: Set<Draft>;
  /** How much was heard of each message that is not yet in the trajectory. */
  readonly heard: Map<string, number>;
  /** The model calls that wait for their server, each under a key of its own. */
  readonly modelWaits: Map<object, ModelWait>;
  /** The abort reason of each preempt since the last cancel. The model may still hold their work. */
  preemption?: Interruption | undefined;
  pendingSummary?: PendingSummary | undefined;
}

/** The agent as the code of one turn or side session sees it: each output that it writes names that turn. */
export const inTurn = (agent: Agent, turn: TurnStamp): Agent => ({
  ...agent,
  turn,
  write: (change) =>
    agent.write(change && "output" in change ? { output: stamped(change.output, turn) } : change),
});

/** The agent as one call or side session sees it: the developer's code gets this metadata, whatever the agent's becomes. */
export const withMetadata = (agent: Agent, metadata: Metadata): Agent => ({
  ...agent,
  metadata,
  ref: () => agent.ref(metadata),
});

/** Reports a failure that the agent recovers from. */
export function emitError(
  agent: Pick<Agent, "write">,
  { code, message }: SafepointError,
  consequence: string,
): void {
  agent.write({ output: { type: "error", code, message: `${consequence} ${message}` } });
}

/** Begins the life of an agent that has had no event before. */
export function ensureCreated(agent: Pick<Agent, "context" | "send">): void {
  if (!agent.context().created) agent.send({ type: "created" });
}
