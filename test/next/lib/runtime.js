import { createRuntime, defineAgent, embeddedBus, modelFromEnv, natsBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { instructions } from "./instructions.js";

const { NATS_URL, OPENAI_MODEL } = process.env;
// The first choice is never taken. It makes the bundler meet the optional peers, which are not installed.
const model = OPENAI_MODEL
  ? await modelFromEnv()
  : scriptedModel((request) => request.instructions.split("\n")[0]);

export const runtime = await createRuntime({
  agents: [defineAgent({ name: "echo", instructions, model })],
  bus: NATS_URL ? natsBus({ servers: NATS_URL }) : embeddedBus({ dir: ".safepoint" }),
});
