import type { ActorRefFrom, InspectionEvent } from "xstate";
import type { Address, AgentKey } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import type { KnownSecrets } from "../../base/masking/known-secrets.ts";
import type { BusConnection } from "../../bus/bus.ts";
import type { AgentObserver } from "../../integrations/telemetry/observer.ts";
import type { Telemetry } from "../../integrations/telemetry/telemetry.ts";
import type { agentChart } from "../../machines/chart.ts";
import type { AgentContext } from "../../machines/context.ts";
import type { ChartEvent } from "../../machines/step.ts";
import type { Channel } from "../../plugins/channels/channel.ts";
import type { AddressCheck } from "../../plugins/identity/address-check.ts";
import type { Editions } from "../../plugins/schedules/declaration.ts";
import type { AwaitedChildren } from "../calls/children.ts";
import type { ToolRunner } from "../calls/tool-runner.ts";
import type { AgentDefinition, AgentRef } from "../definition.ts";
import type { Inbox } from "../inbox/inbox.ts";
import type { JournalWriter } from "../journal/journal-writer.ts";
import type { RestoredState } from "../journal/replay.ts";
import type { Limits } from "../limits.ts";
import type { Interruption } from "../model.ts";
import type { PendingSummary } from "../thinking/compaction.ts";
import type { ModelWait } from "../thinking/model-waits.ts";
import type { Router } from "../thinking/router.ts";
import type { ThinkAhead } from "../thinking/think-ahead.ts";
import type { CrashLoopGuard } from "../worker/crash-loop-guard.ts";
import type { IdleCache } from "../worker/idle-cache.ts";
import type { Jobs } from "./jobs.ts";
import type { Secrets } from "./secrets.ts";

/** What all the agents of one kind share on a worker. */
export interface Kind {
  readonly definition: AgentDefinition;
  readonly limits: Limits;
  readonly clock: Clock;
  readonly bus: BusConnection;
  /** Of the definition's schedules and identity. */
  readonly editions: Editions;
  /** Those that this worker runs. */
  readonly channels: readonly Channel[];
  /** The same for all kinds. */
  readonly crashLoopGuard: CrashLoopGuard;
  readonly idleCache: IdleCache;
  readonly knownSecrets: KnownSecrets;
  readonly telemetry: Telemetry;
  readonly inspect?: ((event: InspectionEvent) => void) | undefined;
  report(error: unknown): void;
}

/** The text of a message that is still being written. */
export interface Draft {
  messageId: string;
  text: string;
  parallel?: boolean;
}

/** What an agent's jobs may use of it. */
export interface Agent extends Kind, Pick<RestoredState, "trajectory" | "seen" | "spent" | "children"> {
  readonly key: AgentKey;
  readonly address: Address;
  readonly actor: ActorRefFrom<typeof agentChart>;
  readonly jobs: Jobs;
  readonly inbox: Inbox;
  readonly journal: JournalWriter;
  readonly runner: ToolRunner;
  readonly router: Router;
  /** Only an agent that thinks continuously has one. */
  readonly thinkAhead: ThinkAhead | undefined;
  readonly awaited: AwaitedChildren;
  readonly addressCheck: AddressCheck;
  readonly secrets: Secrets;
  /** Absent when nobody records spans, metrics or logs. */
  readonly observer: AgentObserver | undefined;
  readonly drafts: Set<Draft>;
  /** The reason that each preempt since the last cancel has given the model, which may still hold their work. */
  preemption: Interruption | undefined;
  /** The model calls that wait for their server, each under a key of its own. */
  readonly modelWaits: Map<object, ModelWait>;
  pendingSummary: PendingSummary | undefined;
  /** Inside an effect this is still the context from before the transition. */
  context(): AgentContext;
  /** A copy, since it goes to the developer's code. */
  ref(): AgentRef;
  /** Its last worker may have died of it. Then even a model call waits for the journal, so that a crash counts. */
  mayHaveCrashed(): boolean;
  /** It is being deleted, and its data is not yet gone. */
  isEnding(): boolean;
  /** It does nothing once the agent has stopped. */
  send(event: ChartEvent): void;
}
