import { setMaxListeners } from "node:events";
import type { InspectionEvent } from "xstate";
import { z } from "zod";
import { type Address, addressOf, keyOf } from "../base/address.ts";
import type { Clock } from "../base/clock.ts";
import { clockSchema, systemClock, within } from "../base/clock.ts";
import { SafepointError } from "../base/error.ts";
import { type Log, type Logger, loggerSchema } from "../base/log.ts";
import { KnownSecrets } from "../base/masking/known-secrets.ts";
import { functionSchema } from "../base/validation.ts";
import type { Bus } from "../bus/bus.ts";
import { busSchema } from "../bus/bus.ts";
import { type FindOptions, type FoundAgents, findAgents } from "../bus/find.ts";
import { checkHealth, type Health, type HealthOptions, type Service } from "../bus/health.ts";
import { TenantBudgets } from "../bus/tenant-budgets.ts";
import type { ArrivalOptions } from "../bus/transfer/arrival.ts";
import { exportBus } from "../bus/transfer/export.ts";
import type { ImportSummary } from "../bus/transfer/import.ts";
import { Importer } from "../bus/transfer/import.ts";
import type { ExportRecord } from "../bus/transfer/records.ts";
import type { Metadata } from "../machines/event.ts";
import type { Kind } from "./agent/agent.ts";
import { Client } from "./client/client.ts";
import { command } from "./client/commands.ts";
import { type AgentHandle, createHandle } from "./client/handle.ts";
import type { RequestHandler } from "./client/requests.ts";
import { requestsFor } from "./client/requests.ts";
import type { AgentDefinition, DefinedAgent } from "./definition.ts";
import { type Limits, limitsSchema, resolveLimits } from "./limits.ts";
import type { Telemetry } from "./observer.ts";
import type { Plugin, PluginHost } from "./plugin/plugin.ts";
import { CrashLoopGuard } from "./worker/crash-loop-guard.ts";
import { IdleCache } from "./worker/idle-cache.ts";
import type { WorkerKind } from "./worker/owner.ts";
import { AgentOwner, checkJournal } from "./worker/owner.ts";

/** The options of `createRuntime`. */
export interface RuntimeOptions {
  /** The kinds that this process runs. With none, it is a client. */
  agents?: readonly AgentDefinition[];
  bus: Bus;
  /** For every kind. A definition's own `limits` win. */
  limits?: Partial<Limits>;
  /** Any pino-style logger. Default: the console, for the errors that no caller and no output would show. */
  logger?: Logger;
  /**
   * Default: the system's. Tests pass a `manualClock`. Unless it is `steady`, it is read every ten seconds while
   * anything waits.
   */
  clock?: Clock;
  /** XState's own inspection events, for statechart tools. They hold each agent's whole context. */
  inspect?(event: InspectionEvent): void;
}

/** This process's part on a bus. It runs its kinds, and gives a handle to any agent. */
export interface Runtime {
  /** A handle. It costs nothing: an agent exists as soon as it is addressed. Give the definition to type its metadata. */
  agent<Meta = Metadata>(kind: string | DefinedAgent<Meta>, name: string): AgentHandle<Meta>;
  /** The agents of a kind that have had an event and are not deleted, by name. */
  list(options: { kind: string }): Promise<Address[]>;
  /**
   * A page of the agents that match. It needs no worker, and wakes no agent.
   *
   * @example
   * const { agents, next } = await runtime.find({ kind: "assistant", need: "approval" });
   */
  find(options?: FindOptions): Promise<FoundAgents>;
  /** Whether this runtime can do its work, and why not. It resolves within two seconds, and never rejects. */
  health(options?: HealthOptions): Promise<Health>;
  /** As a handle's `export`, for every agent on the bus, or for those of one kind. */
  export(options?: { kind?: string | undefined }): AsyncIterableIterator<ExportRecord>;
  /** Stores the agents of one or more exports, given as records or as lines of JSON. It is safe to repeat. */
  import(records: Iterable<unknown> | AsyncIterable<unknown>): Promise<ImportSummary>;
  /** Stops taking work, lets running tools finish within `limits.closeMs`, and hands its agents over. */
  close(): Promise<void>;
}

export const runtimeOptionsSchema = z.strictObject({
  agents: z.array(z.unknown()).optional(),
  bus: busSchema,
  limits: limitsSchema.optional(),
  logger: loggerSchema.optional(),
  clock: clockSchema.optional(),
  inspect: functionSchema.optional(),
});

/** What the package adds to the kernel, which imports none of it. */
export interface Extensions extends Pick<ArrivalOptions, "adoptRecords"> {
  log: Log;
  telemetry: Telemetry;
  /** The built-in plugins for a kind. */
  pluginsFor(definition: AgentDefinition): readonly Plugin<unknown>[];
  /** Adds the methods that those plugins give a handle, and the requests that they take from plain clients. */
  extendHandle(handle: AgentHandle): AgentHandle;
  requests: Record<string, RequestHandler>;
  /** Starts what belongs to no kind, once the kinds are served. */
  startServices(host: RuntimeHost): (Service & { started: Promise<void>; stop(): Promise<unknown> })[];
}

/** The part of a plugin's host that is the same for all kinds. */
type RuntimeHost = Omit<PluginHost, "kind" | "create" | "activeAgents" | "onServing">;

/** After `retire`, a runtime has handed its agents over, and goes on as a client. */
export type StartedRuntime = Runtime & { retire(): Promise<void> };

/** How long a close waits for a store that cannot take the last charges to budgets. */
const CHARGES_MS = 5000;

/** It takes options and definitions that have been checked. */
export async function startRuntime(options: RuntimeOptions, extensions: Extensions): Promise<StartedRuntime> {
  const { agents = [], clock = systemClock } = options;
  const { log, telemetry } = extensions;
  const { report, inform } = log;
  refuseRepeats("agents", agents);
  const kinds = agents.map((definition) => {
    const plugins = [...extensions.pluginsFor(definition), ...(definition.plugins ?? [])];
    refuseRepeats(`plugins of ${definition.name}, counting the built-in ones,`, [
      { name: "clean-up" },
      ...plugins,
    ]);
    return { definition, plugins, limits: resolveLimits(options.limits, definition.limits) };
  });
  const limitsOf = (name: string): Limits =>
    kinds.find(({ definition }) => definition.name === name)?.limits ?? resolveLimits(options.limits);
  // A throw in an inspector would kill the actor.
  const inspect: Kind["inspect"] =
    options.inspect &&
    ((event) => {
      try {
        options.inspect?.(event);
      } catch (error) {
        report(error);
      }
    });

  const names = agents.map(({ name }) => name);
  const bus = await options.bus.connect({ clock, report, inform, kinds: names });
  const client = new Client(bus, { telemetry, clock });
  const agentsBus = bus.forAgents ? { ...bus, ...bus.forAgents } : bus;
  const worker = {
    clock,
    bus: agentsBus,
    inspect,
    telemetry,
    report,
    budgets: new TenantBudgets(agentsBus, { clock, report }),
    crashLoopGuard: new CrashLoopGuard(),
    idleCache: new IdleCache(),
    knownSecrets: new KnownSecrets(),
  };
  const owners = new Set<AgentOwner>();
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const handleOf = (address: Address): AgentHandle =>
    extensions.extendHandle(createHandle(client, address, { limits: limitsOf(address.kind), handleOf }));
  const directory: Pick<Runtime, "agent" | "list"> = {
    agent: <Meta>(kind: string | DefinedAgent<Meta>, name: string) =>
      handleOf({ kind: Object(kind).name ?? kind, name }) as AgentHandle<Meta>,
    async list({ kind }) {
      keyOf({ kind, name: "any" });
      return (await client.bus.list(kind)).sort().map(addressOf);
    },
  };
  const host: RuntimeHost = {
    ...directory,
    clock,
    signal: closing.signal,
    shared: agentsBus.shared,
    groups: bus.groups,
    limitsOf,
    report,
  };
  const whenServing: (() => Promise<void>)[] = [];

  const hostFor = (kind: string): PluginHost => ({
    ...host,
    kind,
    onServing: (callback) => void whenServing.push(callback),
    create: async (name) => command(client, keyOf({ kind, name }), { command: "create" }),
    activeAgents: (plugin) =>
      [...owners].flatMap(({ activeAgent: agent }) =>
        agent?.address.kind === kind ? agent.plugins.viewFor(plugin) : [],
      ),
  });

  function serve(kind: WorkerKind): Promise<void> {
    const { name, plugins = [] } = kind.definition;
    return bus.serve(name, {
      own(lease) {
        const owner: AgentOwner = new AgentOwner(kind, lease, () => owners.delete(owner));
        owners.add(owner);
        return owner;
      },
      check: checkJournal,
      ...requestsFor({ client, handleOf, plugins, more: extensions.requests }),
    });
  }

  let services: ReturnType<Extensions["startServices"]> = [];
  async function handOver(): Promise<void> {
    closing.abort();
    await Promise.all(services.map(({ stop }) => stop()));
    await bus.drain();
    await Promise.all([...owners].map((owner) => owner.close()));
  }
  let retired: Promise<void> | undefined;
  const retire = (): Promise<void> => (retired ??= handOver());
  async function shutDown(): Promise<void> {
    await retire();
    client.close();
    await Promise.all([client.settled(), within(CHARGES_MS, worker.budgets.settled())]);
    // Lets the requests that the close has cut short send their answers.
    await new Promise(setImmediate);
    await bus.close();
  }

  try {
    await allOf(
      kinds.flatMap(({ definition, plugins }) =>
        plugins.map(async (each) => each.start?.(hostFor(definition.name))),
      ),
    );
    // Together, so that an agent which resumes at once finds the kinds that it may spawn.
    await allOf(kinds.map((kind) => serve({ ...worker, ...kind })));
    await allOf(whenServing.map(async (callback) => callback()));
    services = extensions.startServices(host);
    await allOf(services.map(({ started }) => started));
  } catch (error) {
    await shutDown();
    throw error;
  }

  let closed: Promise<void> | undefined;
  const find: Runtime["find"] = async (search) => findAgents(client.bus, search);
  const health: Runtime["health"] = (options) =>
    checkHealth(options, { bus, services, isClosed: Boolean(closed), handedOver: retired && names });
  const transfer: Pick<Runtime, "export" | "import"> = {
    export: (which) => exportBus(client, which),
    import: new Importer({ holder: client, adoptRecords: extensions.adoptRecords }).run,
  };
  return { ...directory, ...transfer, find, health, retire, close: () => (closed ??= shutDown()) };
}

function refuseRepeats(what: string, all: readonly { name: string }[]): void {
  const repeat = all.find(({ name }, index) => all.findIndex((other) => other.name === name) < index);
  if (repeat) throw new SafepointError("invalid_config", `Two ${what} are named ${repeat.name}.`);
}

/** Like `Promise.all`, but it lets all end before it rejects, so that a shutdown finds nothing under way. */
async function allOf(promises: readonly Promise<void>[]): Promise<void> {
  const failure = (await Promise.allSettled(promises)).find((result) => result.status === "rejected");
  if (failure) throw failure.reason;
}
