import { type AgentRef, type Channel, createRuntime, defineAgent, type Model, memoryBus } from "safepoint";
import { expectTypeOf } from "vitest";

declare const model: Model;
declare const channel: Channel;
const base = { name: "assistant", model };

// The kernel's keys.
defineAgent({
  ...base,
  instructions: (agent) => `${expectTypeOf(agent).toEqualTypeOf<AgentRef>()}`,
  tools: async () => [],
  router: false,
  limits: { toolMs: 1000 },
});
// @ts-expect-error A model is required.
defineAgent({ name: "assistant" });
// @ts-expect-error There is no such key.
defineAgent({ ...base, schedule: [] });
// @ts-expect-error There is no such limit.
defineAgent({ ...base, limits: { toolSeconds: 1 } });

// The keys that the built-in plugins add.
const assistant = defineAgent({
  ...base,
  schedules: [{ name: "digest", cron: "0 8 * * *", content: "Write the digest." }],
  heartbeat: { every: "30m", content: "Anything new?" },
  hooks: {
    onTurnEnd: ({ text }) => expectTypeOf(text).toEqualTypeOf<string>(),
    beforeTool: ({ name }) => (name === "pay" ? { ask: "It costs money." } : undefined),
  },
  identity: ({ address }) => ({ email: `${address.name}@example.com` }),
  channels: ({ address }) => [address.name],
  messaging: { person: { present: true } },
});
// @ts-expect-error A schedule needs its `cron`.
defineAgent({ ...base, schedules: [{ name: "digest", content: "Write the digest." }] });
// @ts-expect-error `every` is a duration in words.
defineAgent({ ...base, heartbeat: { every: 30, content: "Anything new?" } });
// @ts-expect-error `beforeTool` gives a decision or nothing.
defineAgent({ ...base, hooks: { beforeTool: () => false } });
// @ts-expect-error An identity is an object.
defineAgent({ ...base, identity: "alice@example.com" });
// @ts-expect-error A definition names its channels, and the runtime holds them.
defineAgent({ ...base, channels: [channel] });
// @ts-expect-error A transport is an object.
defineAgent({ ...base, messaging: { transports: ["sms"] } });

createRuntime({ agents: [assistant], bus: memoryBus(), channels: [channel], telemetry: { content: true } });
// @ts-expect-error The runtime holds its channels, and a definition names them.
createRuntime({ bus: memoryBus(), channels: ["github"] });
