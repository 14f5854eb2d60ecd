// npm run bench:thinking. The runtime is real. The model is simulated and the time is virtual, so each run is the same.
// The prompt has about 2,000 tokens, which are counted in full at each call, with no cache.
import { type AgentHandle, createRuntime, defineTool, type Model, memoryBus } from "safepoint";
import { type ManualClock, manualClock } from "safepoint/simulator";
import { sleep } from "../base/clock.ts";
import { tokensIn, tokensOf } from "../machines/size.ts";

const FIRST_TOKEN_MS = 300;
const TOKEN_MS = 20;
const PROMPT = "Some instructions. ".repeat(370);
/** The reasoning that an answer takes: a plan, which needs no result, and a conclusion, which does. */
const PLAN = 200;
const CONCLUSION = 50;
const REPLY = 20;
const CALL = 20;
const LOOKUP_MS = 2000;

interface Case {
  name: string;
  /** The task starts with a tool that takes this long. */
  toolMs?: number;
  /** The answer also needs a read-only lookup. */
  lookup?: boolean;
  /** What is planned early turns out to be of no use. */
  wasted?: boolean;
  /** The user's part. Time is counted from its end. */
  speak?(agent: AgentHandle, wait: (ms: number) => Promise<void>): Promise<void>;
}

const CASES: Case[] = [
  { name: "A tool of 0.3 s", toolMs: 300 },
  { name: "A tool of 2 s", toolMs: 2000 },
  { name: "A tool of 10 s", toolMs: 10_000 },
  { name: "A tool of 10 s, and then a lookup", toolMs: 10_000, lookup: true },
  { name: "A tool of 10 s, whose result spoils the plan", toolMs: 10_000, wasted: true },
  {
    name: "A message that is spoken over 4 s",
    async speak(agent, wait) {
      for (const words of ["Plan", "Plan the", "Plan the whole", "Plan the whole trip"]) {
        await agent.partial(words);
        await wait(1000);
      }
    },
  },
  {
    name: "A preempt after 3 s of thought",
    async speak(agent, wait) {
      await agent.send("Plan.");
      await wait(3000);
    },
  },
];

/** It writes at a fixed rate, and does not think again what it finds in its notes. */
function simulatedModel({ toolMs, lookup, wasted }: Case, used: { input: number; output: number }): Model {
  return {
    async generate({ purpose, instructions, messages, signal, clock, onReasoning }) {
      used.input += tokensIn(instructions) + tokensOf(messages);
      const write = async (tokens: number, word = ""): Promise<void> => {
        for (let token = 0; token < tokens; token++) {
          await sleep(clock, TOKEN_MS, signal);
          used.output++;
          if (word) onReasoning?.(word);
        }
      };
      const call = async (name: string) => {
        await write(CALL);
        return { text: "", calls: [{ name, arguments: "{}" }] };
      };
      await sleep(clock, FIRST_TOKEN_MS, signal);
      const seen = messages.map(({ text }) => text).join("\n");
      if (toolMs && messages.length === 1) return call("work");
      if (lookup && !seen.includes("looked up")) return call("lookup");
      const planned = wasted && purpose === "turn" ? 0 : (seen.match(/ ~/g)?.length ?? 0);
      await write(PLAN - planned, " ~");
      if (purpose === "ahead") return { text: "", calls: [] };
      await write(CONCLUSION + REPLY);
      return { text: "Done.", calls: [] };
    },
  };
}

/** Moves the clock from timer to timer until the work ends. */
async function drive<Result>(clock: ManualClock, work: Promise<Result>): Promise<Result> {
  let over = false;
  const result = work.finally(() => {
    over = true;
  });
  for (;;) {
    for (let tick = 0; tick < 20; tick++) await new Promise(setImmediate);
    if (over) return result;
    await clock.advance(clock.pending()[0] ?? 0);
  }
}

async function measure(each: Case, thinking: "discard" | "continuous") {
  const clock = manualClock();
  const used = { input: 0, output: 0 };
  const tool = (name: string, ms: number, result: string) =>
    defineTool({
      name,
      description: name,
      readOnly: name === "lookup",
      run: (_, { signal }) => sleep(clock, ms, signal).then(() => result),
    });
  const tools = [tool("work", each.toolMs ?? 0, "worked"), tool("lookup", LOOKUP_MS, "looked up")];
  const model = simulatedModel(each, used);
  const agents = [{ name: "bench", instructions: PROMPT, model, tools, thinking }];
  const runtime = await createRuntime({ agents, bus: memoryBus(), clock });
  const agent = runtime.agent("bench", "one");
  const converse = async (): Promise<number> => {
    await each.speak?.(agent, (ms) => sleep(clock, ms, new AbortController().signal));
    const began = clock.now();
    const { text } = await agent.ask("Plan the whole trip.", { strategy: "preempt" });
    if (text !== "Done.") throw new Error(`${each.name} ended with: ${text}`);
    return (clock.now() - began) / 1000;
  };
  const seconds = await drive(clock, converse());
  await runtime.close();
  return { seconds, ...used };
}

console.log("| Case | Seconds to the answer | Output tokens | Input tokens |\n|---|---|---|---|");
for (const each of CASES) {
  const [before, after] = [await measure(each, "discard"), await measure(each, "continuous")];
  const cells = (["seconds", "output", "input"] as const).map((figure) =>
    [before, after].map((run) => run[figure].toLocaleString("en", { maximumFractionDigits: 1 })).join(" → "),
  );
  console.log(`| ${each.name} | ${cells.join(" | ")} |`);
}
