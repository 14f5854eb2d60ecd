import { setMaxListeners } from "node:events";
import type { InspectionEvent } from "xstate";
import { z } from "zod";
import { type Address, addressOf, keyOf } from "../base/address.ts";
import type { Clock } from "../base/clock.ts";
import { clockSchema, systemClock } from "../base/clock.ts";
import { SafepointError } from "../base/error.ts";
import { Log, type Logger, loggerSchema } from "../base/log.ts";
import { KnownSecrets } from "../base/masking/known-secrets.ts";
import { functionSchema, readOptions } from "../base/validation.ts";
import type { Bus } from "../bus/bus.ts";
import { busSchema } from "../bus/bus.ts";
import { untraced } from "../integrations/telemetry/propagation.ts";
import { Telemetry, type TelemetryOptions } from "../integrations/telemetry/telemetry.ts";
import type { Channel } from "../plugins/channels/channel.ts";
import { channelsSchema, runChannel } from "../plugins/channels/host.ts";
import { Declaration } from "../plugins/schedules/declaration.ts";
import type { Kind } from "./agent/agent.ts";
import { Client } from "./client/client.ts";
import { type AgentHandle, createHandle } from "./client/handle.ts";
import { answerRequest } from "./client/requests.ts";
import { type AgentDefinition, defineAgent } from "./definition.ts";
import { type Limits, limitsSchema, resolveLimits } from "./limits.ts";
import { CrashLoopGuard } from "./worker/crash-loop-guard.ts";
import { IdleCache } from "./worker/idle-cache.ts";
import { AgentOwner, checkJournal } from "./worker/owner.ts";

/** The options of `createRuntime`. */
export interface RuntimeOptions {
  /** The kinds that this process runs. With none, it is a client. */
  agents?: readonly AgentDefinition[];
  bus: Bus;
  /** Sources of events. Give each worker the same ones: an event is stored once, however many see it. */
  channels?: readonly Channel[];
  /** For every kind. A definition's own `limits` win. */
  limits?: Partial<Limits>;
  /** Any pino-style logger. Default: the console, for the errors that no caller and no output would show. */
  logger?: Logger;
  telemetry?: TelemetryOptions;
  clock?: Clock;
  /** XState's own inspection events, for statechart tools. They hold each agent's whole context. */
  inspect?(event: InspectionEvent): void;
}

/** This process's part on a bus. It runs its kinds, and gives a handle to any agent. */
export interface Runtime {
  /** A handle. It costs nothing: an agent exists as soon as it is addressed. */
  agent(kind: string, name: string): AgentHandle;
  /** The agents of a kind that have had an event and are not deleted, by name. */
  list(options: { kind: string }): Promise<Address[]>;
  /** Stops taking work, lets running tools finish within `limits.closeMs`, and hands its agents over. */
  close(): Promise<void>;
}

const optionsSchema = z.strictObject({
  agents: z.array(z.unknown()).optional(),
  bus: busSchema,
  channels: channelsSchema.optional(),
  limits: limitsSchema.optional(),
  logger: loggerSchema.optional(),
  telemetry: z.strictObject({ content: z.boolean().optional() }).optional(),
  clock: clockSchema.optional(),
  inspect: functionSchema.optional(),
});

/**
 * Connects to the bus, and resolves once its kinds can receive events.
 *
 * @example
 * const runtime = await createRuntime({ agents: [assistant], bus: memoryBus() });
 * const { text } = await runtime.agent("assistant", "alice").ask("Hello.");
 * await runtime.close();
 */
export async function createRuntime(options: RuntimeOptions): Promise<Runtime> {
  readOptions("createRuntime", optionsSchema, options);
  return untraced(() => startRuntime(options));
}

async function startRuntime(options: RuntimeOptions): Promise<Runtime> {
  const { agents = [], channels = [], clock = systemClock } = options;
  const kindLimits = new Map<string, Limits>();
  for (const { name, limits } of agents.map(defineAgent)) {
    if (kindLimits.has(name)) throw new SafepointError("invalid_config", `Two agents are named ${name}.`);
    kindLimits.set(name, resolveLimits(options.limits, limits));
  }
  const limitsOf = (kind: string): Limits => kindLimits.get(kind) ?? resolveLimits(options.limits);

  const log = new Log(options.logger);
  const { report, inform } = log;
  const telemetry = new Telemetry(log, options.telemetry);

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

  const bus = await options.bus.connect({ clock, report, inform });
  const client = new Client(bus);
  const crashLoopGuard = new CrashLoopGuard();
  const idleCache = new IdleCache();
  const knownSecrets = new KnownSecrets();
  const owners = new Set<AgentOwner>();

  const declarations = new Map(
    agents.map((each) => {
      const onChange = (): void => {
        for (const owner of owners) owner.follow(each);
      };
      return [each, new Declaration(client, each, { clock, report, onChange })];
    }),
  );

  function serve([definition, editions]: [AgentDefinition, Declaration]): Promise<void> {
    const kind: Kind = {
      definition,
      limits: limitsOf(definition.name),
      clock,
      bus,
      editions,
      channels,
      crashLoopGuard,
      idleCache,
      knownSecrets,
      inspect,
      telemetry,
      report,
    };
    return bus.serve(definition.name, {
      own(lease) {
        const owner: AgentOwner = new AgentOwner(kind, lease, () => owners.delete(owner));
        owners.add(owner);
        return owner;
      },
      check: checkJournal,
      request: (verb, agent, body, trace) => answerRequest(client, { verb, agent, body, trace }),
    });
  }

  const listening = new AbortController();
  const running: ReturnType<typeof runChannel>[] = [];

  async function shutDown(): Promise<void> {
    listening.abort();
    for (const each of declarations.values()) each.stop();
    await Promise.all(running.map(({ stop }) => stop()));
    await bus.drain();
    await Promise.all([...owners].map((owner) => owner.close()));
    client.close();
    await client.settled();
    // Lets the requests that the close has cut short send their answers.
    await new Promise(setImmediate);
    await bus.close();
  }

  try {
    await allOf([...declarations.values()].map((each) => each.join()));
    // Together, so that an agent which resumes at once finds the kinds that it may spawn.
    await allOf([...declarations].map(serve));
    await allOf([...declarations.values()].map((each) => each.announce()));
    setMaxListeners(0, listening.signal);
    const host = { client, clock, limitsOf, report, signal: listening.signal };
    running.push(...channels.map((channel) => runChannel(channel, host)));
    await allOf(running.map(({ started }) => started));
  } catch (error) {
    await shutDown();
    throw error;
  }

  let closed: Promise<void> | undefined;
  return {
    agent: (kind, name) => createHandle(client, { kind, name }, limitsOf(kind)),
    async list({ kind }) {
      keyOf({ kind, name: "any" });
      return (await client.bus.list(kind)).sort().map(addressOf);
    },
    close: () => (closed ??= shutDown()),
  };
}

/** Like `Promise.all`, but it lets all end before it rejects, so that a shutdown finds nothing under way. */
async function allOf(promises: readonly Promise<void>[]): Promise<void> {
  const failure = (await Promise.allSettled(promises)).find((result) => result.status === "rejected");
  if (failure) throw failure.reason;
}
