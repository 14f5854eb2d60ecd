// npm run bench:cache. How much of each request's body repeats the start of an earlier one, which a provider can cache.
import { once } from "node:events";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { createRuntime, defineTool, type Model, memoryBus, openaiModel, responsesModel } from "safepoint";
import { anthropicModel } from "safepoint/anthropic";
import { manualClock, type StrictServer, strictServer } from "safepoint/simulator";
import { table } from "./report/table.ts";

const LEAST_PERCENT = 95;
const HISTORY = { messages: 20, chars: 5000 };

const model = "test";
const ADAPTERS: Record<string, (server: StrictServer) => Model> = {
  openaiModel: ({ baseURL, apiKey }) => openaiModel({ client: new OpenAI({ baseURL, apiKey }), model }),
  responsesModel: ({ baseURL, apiKey }) => responsesModel({ client: new OpenAI({ baseURL, apiKey }), model }),
  anthropicModel: ({ baseURL, apiKey }) =>
    anthropicModel({ client: new Anthropic({ baseURL: new URL(baseURL).origin, apiKey }), model }),
};

const answering: Model = {
  async generate({ messages, onText }) {
    if (messages.at(-1)?.text === "Work.") return { text: "", calls: [{ name: "work", arguments: "{}" }] };
    onText("HEARTBEAT_OK");
    return { text: "HEARTBEAT_OK", calls: [] };
  },
};

/** In the order in which providers cache it. Where the cache marks lie is no part of the prompt. */
function promptOf(body: unknown): string {
  const { tools, system, instructions, messages, input } = body as Record<string, unknown>;
  return JSON.stringify([tools, system, instructions, messages, input], (key, value) =>
    key === "cache_control" ? undefined : value,
  );
}

function sharedLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

async function measure(connect: (server: StrictServer) => Model): Promise<number[]> {
  const server = await strictServer({ models: { [model]: answering } });
  const clock = manualClock();
  const started = new EventTarget();
  const work = defineTool({
    name: "work",
    description: "Works until it is aborted.",
    run(_, { signal }) {
      started.dispatchEvent(new Event("start"));
      return once(signal, "abort");
    },
  });
  const look = defineTool({ name: "look", description: "Looks.", readOnly: true, run: () => "Nothing." });
  const heartbeat = { every: "1m", content: "Look around." };
  const runtime = await createRuntime({
    agents: [
      {
        name: "bench",
        instructions: "Be brief.",
        model: connect(server),
        tools: [work, look],
        heartbeat,
      },
    ],
    bus: memoryBus(),
    clock,
    limits: { closeMs: 0 },
  });
  const agent = runtime.agent("bench", "one");
  function lastShare(): number {
    const [last = "", ...earlier] = server.requests.map(promptOf).reverse();
    return (100 * Math.max(...earlier.map((each) => sharedLength(last, each)))) / last.length;
  }

  for (let index = 0; index < HISTORY.messages; index++)
    await agent.ask(`${index} ${"x".repeat(HISTORY.chars)}`);
  const outputs = agent.outputs();
  await clock.advance(60_000);
  for await (const output of outputs) if (output.type === "usage" && output.purpose === "heartbeat") break;
  const shares = [lastShare()];
  await Promise.all([once(started, "start"), agent.send("Work.")]);
  for (const strategy of ["parallel", "preempt"] as const) {
    await agent.ask("How far are you?", { strategy });
    shares.push(lastShare());
  }
  await runtime.close();
  await server.close();
  return shares;
}

const rows: string[][] = [];
for (const [name, connect] of Object.entries(ADAPTERS)) {
  const shares = await measure(connect);
  if (shares.some((share) => share < LEAST_PERCENT)) process.exitCode = 1;
  rows.push([`\`${name}\``, ...shares.map((share) => `${share.toFixed(1)}%`)]);
}
console.log(table(["", "Heartbeat", "Side question", "First preempt"], rows));
