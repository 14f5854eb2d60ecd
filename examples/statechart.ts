// npm run example:statechart. Your own XState machine invokes an agent. The model is scripted.
import { createRuntime, defineAgent, defineTool, fromAgent, memoryBus, type Outcome } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { createActor, type DoneActorEvent, setup, toPromise } from "xstate";
import { z } from "zod";

const searchArchive = defineTool({
  name: "search_archive",
  description: "Search the archive. It is slow.",
  input: z.object({}),
  run: (_, { signal }) =>
    new Promise((_resolve, reject) => {
      console.log("  The search has started.");
      signal.addEventListener("abort", () => {
        console.log("  The search was aborted.");
        reject(signal.reason);
      });
      // A stand-in for a person who tires of waiting.
      actor.send({ type: "hurry" });
    }),
});

const model = scriptedModel([{ calls: [{ name: "search_archive" }] }, "Refunds take five days."]);
const support = defineAgent({ name: "support", model, tools: [searchArchive] });
const runtime = await createRuntime({ agents: [support], bus: memoryBus() });

// Each actor, guard and action has a name, so the config is plain data that Stately's tools can draw.
const ticket = setup({
  types: { events: {} as { type: "hurry" } | DoneActorEvent<Outcome> },
  actors: { support: fromAgent(runtime.agent("support", "ticket-42")) },
  guards: { isAnswered: ({ event }) => "output" in event && event.output.status === "answered" },
  actions: { showAnswer: ({ event }) => "output" in event && console.log(`  ${event.output.text}`) },
}).createMachine({
  id: "ticket",
  initial: "researching",
  states: {
    researching: {
      invoke: {
        src: "support",
        input: "How long do refunds take? Check the archive.",
        onDone: [{ guard: "isAnswered", target: "answered", actions: "showAnswer" }, { target: "escalated" }],
        onError: "escalated",
      },
      // Leaving the state, for either reason, halts the agent.
      on: { hurry: "guessing" },
      after: { 60000: "guessing" },
    },
    guessing: {
      invoke: {
        src: "support",
        input: "Answer from what you know.",
        onDone: [{ guard: "isAnswered", target: "answered", actions: "showAnswer" }, { target: "escalated" }],
        onError: "escalated",
      },
    },
    answered: { type: "final" },
    escalated: { type: "final" },
  },
});

const actor = createActor(ticket);
if (process.argv.includes("--config")) console.log(JSON.stringify(ticket.config, null, 2));
else {
  actor.subscribe(({ value }) => console.log(value));
  await toPromise(actor.start());
}
await runtime.close();
