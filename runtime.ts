// Puts the kernel, the built-in plugins and telemetry together.

import { z } from "zod";
import type { AgentDefinition, DefinedAgent } from "./actors/definition.ts";
import { checkDefinition } from "./actors/definition.ts";
import type { Plugin } from "./actors/plugin/plugin.ts";
import type { Runtime, RuntimeOptions } from "./actors/runtime.ts";
import { runtimeOptionsSchema, startRuntime } from "./actors/runtime.ts";
import { kindSchema } from "./base/address.ts";
import { Log } from "./base/log.ts";
import { functionSchema, orFunction, readOptions } from "./base/validation.ts";
import type { Bus } from "./bus/bus.ts";
import type { TelemetryOptions } from "./integrations/telemetry/telemetry.ts";
import { OpenTelemetry } from "./integrations/telemetry/telemetry.ts";
import type { Metadata } from "./machines/event.ts";
import type { Channel } from "./plugins/channels/index.ts";
import { channelsSchema, runChannel } from "./plugins/channels/index.ts";
import { Declaration } from "./plugins/declaration/index.ts";
import { expiryPlugin, expirySchema } from "./plugins/expiry/index.ts";
import { heartbeatPlugin, heartbeatSchema } from "./plugins/heartbeat/index.ts";
import { hooksPlugin, hooksSchema } from "./plugins/hooks/index.ts";
import { identityPlugins, identitySchema } from "./plugins/identity/index.ts";
import { adoptRecords } from "./plugins/imported/index.ts";
import {
  MESSAGING_REQUESTS,
  messagingPlugins,
  messagingSchema,
  withMessaging,
} from "./plugins/messaging/index.ts";
import { schedulesPlugin, schedulesSchema } from "./plugins/schedules/index.ts";
import { subscriptionsPlugin } from "./plugins/subscriptions/index.ts";
import { timers } from "./plugins/timers/index.ts";
import { toolStartPlugins } from "./plugins/tool-start/index.ts";
import { usagePlugin } from "./plugins/usage/index.ts";
import { callerOf, startOrReplace } from "./reload.ts";

declare module "./actors/index.ts" {
  interface RuntimeOptions {
    /** Sources of events. Give each worker the same ones: an event is stored once, however many see it. */
    channels?: readonly Channel[];
    telemetry?: TelemetryOptions;
    /**
     * Whether it takes over from this process's earlier runtimes that run any of its kinds on the same bus. They go on
     * as clients, and close with it. Default: only after a hot reload. See docs/guides/deploying.md.
     */
    replace?: boolean;
  }
}

/** The keys of a definition that ask for built-in plugins. */
const PLUGIN_KEYS = {
  identity: orFunction(identitySchema),
  schedules: schedulesSchema.optional(),
  heartbeat: heartbeatSchema.optional(),
  expire: expirySchema,
  hooks: hooksSchema.optional(),
  channels: z.union([z.array(kindSchema), functionSchema]).optional(),
  messaging: messagingSchema.optional(),
};

/**
 * Every kind gets all of them, since an agent may hold records from an earlier definition. A plugin whose key is
 * absent has only the members that deal with such records, so it costs an agent nothing.
 */
function builtInPlugins(
  definition: AgentDefinition,
  { channels = [], onUsage }: RuntimeOptions,
): Plugin<unknown>[] {
  const declaration = new Declaration(definition);
  return [
    hooksPlugin(definition),
    declaration.plugin,
    timers,
    schedulesPlugin(definition, declaration),
    heartbeatPlugin(definition, declaration),
    expiryPlugin(definition, declaration),
    ...identityPlugins(definition, declaration),
    ...messagingPlugins(definition),
    subscriptionsPlugin(definition, channels),
    usagePlugin(onUsage),
    ...toolStartPlugins(definition),
    ...channels.flatMap(({ plugins = [] }) => plugins),
  ];
}

/**
 * Defines a kind of agent. Any number of agents of that kind exist, each as soon as it is addressed.
 *
 * @example
 * const assistant = defineAgent({ name: "assistant", instructions: "You are a secretary.", model, tools });
 */
export function defineAgent<Meta = Metadata>(given: AgentDefinition<Meta>): DefinedAgent<Meta> {
  // The runtime checks the metadata against the schema that `Meta` comes from.
  const definition = given as DefinedAgent<Meta>;
  checkDefinition(definition, PLUGIN_KEYS);
  return definition;
}

export const optionsSchema = runtimeOptionsSchema.extend({
  channels: channelsSchema.optional(),
  telemetry: z.strictObject({ content: z.boolean().optional() }).optional(),
  replace: z.boolean().optional(),
  onUsage: functionSchema.optional(),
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
  const { agents = [], channels = [] } = options;
  agents.forEach(defineAgent);
  const log = new Log(options.logger);
  const telemetry = new OpenTelemetry(log, options.telemetry);
  const start = (bus: Bus) =>
    telemetry.untraced(() =>
      startRuntime(
        { ...options, bus },
        {
          log,
          telemetry,
          pluginsFor: (definition) => builtInPlugins(definition, options),
          adoptRecords,
          extendHandle: withMessaging,
          requests: MESSAGING_REQUESTS,
          startServices: (host) => channels.map((channel) => runChannel(channel, host)),
        },
      ),
    );
  return startOrReplace(options, { caller: callerOf(createRuntime), log, start });
}
