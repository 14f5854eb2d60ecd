import { createRuntime, defineAgent, defineTool, type Model, memoryBus, type ToolContext } from "safepoint";
import { expectTypeOf } from "vitest";
import { z } from "zod";

declare const model: Model;
const metadata = z.object({ user: z.string(), plan: z.enum(["free", "paid"]).optional() });
type Account = z.input<typeof metadata>;

const refund = defineTool({
  name: "refund",
  description: "",
  run: (_, context: ToolContext<Account>) => expectTypeOf(context.metadata.user).toEqualTypeOf<string>(),
});

const assistant = defineAgent({
  name: "assistant",
  model,
  metadata,
  instructions: (agent) => `${expectTypeOf(agent.metadata).toEqualTypeOf<Account>()}`,
  tools: (agent) => (agent.metadata.plan === "paid" ? [refund] : []),
  // @ts-expect-error The schema has no such key.
  tenant: (agent) => agent.metadata.company,
  identity: (agent) => ({ name: agent.metadata.user }),
  hooks: { onCreate: (agent) => expectTypeOf(agent.metadata).toEqualTypeOf<Account>() },
  messaging: { link: (agent) => agent.metadata.user },
});

const runtime = await createRuntime({ agents: [assistant], bus: memoryBus() });
const agent = runtime.agent(assistant, "alice");
expectTypeOf((await agent.status()).metadata).toEqualTypeOf<Account>();
agent.setMetadata({ plan: null });
// @ts-expect-error There is no such plan.
agent.setMetadata({ plan: "gold" });
runtime.agent("assistant", "alice").setMetadata({ anything: 1 });

// `data` has the schema's output type, once the event is known to be answered.
const outcome = await agent.ask("When?", {
  output: z.object({ at: z.string().transform((at) => new Date(at)) }),
});
if (outcome.status === "answered") expectTypeOf(outcome.data).toEqualTypeOf<{ at: Date }>();
else expectTypeOf(outcome.data).toEqualTypeOf<undefined>();
expectTypeOf((await agent.ask("How many?", { output: { type: "integer" } })).data).toBeUnknown();
