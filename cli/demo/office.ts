// The agents of `demo --inspect`. Their models go by keywords, so they also answer what is typed in the page.
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { AgentDefinition } from "../../actors/definition.ts";
import type { Model, ModelRequest } from "../../actors/model.ts";
import { defineTool, type Tool } from "../../actors/tools/tool.ts";

type Move = string | [name: string, input: object][];

/** What a model has before it: the newest event's text, and how often it has answered since. */
type Script = (turn: { asked: string; step: number }) => Move;

/** The router's prompt tells of the work so far, and has the new message on its last line. */
const verdictOn = (prompt: string): string => {
  const text = prompt.slice(prompt.lastIndexOf("\n") + 1);
  if (/how far/i.test(text)) return "parallel";
  return /first|instead/i.test(text) ? "preempt" : "queue";
};

function moveFor({ purpose, messages }: ModelRequest, script: Script): Move {
  const index = messages.findLastIndex(({ role }) => role === "user");
  const asked = messages[index]?.text ?? "";
  if (purpose === "router") return verdictOn(asked);
  if (purpose !== "turn") return "The work is under way, and nothing has failed so far.";
  return script({ asked, step: messages.slice(index).filter(({ role }) => role === "assistant").length });
}

const modelOf = (script: Script): Model => ({
  async generate(request) {
    const { signal, purpose, messages, onText } = request;
    const move = moveFor(request, script);
    await sleep(purpose === "router" ? 150 : 450, undefined, { signal });
    const text = typeof move === "string" ? move : "";
    for (const word of text.match(/\S+\s*/g) ?? []) {
      onText(word);
      await sleep(30, undefined, { signal });
    }
    const calls = typeof move === "string" ? [] : move;
    return {
      text,
      calls: calls.map(([name, input]) => ({ name, arguments: JSON.stringify(input) })),
      usage: { inputTokens: 420 + 85 * messages.length, outputTokens: 12 + 30 * calls.length },
    };
  },
});

const lookUp = (name: string, ms: number, result: string): Tool =>
  defineTool({
    name,
    description: name,
    input: z.looseObject({}),
    readOnly: true,
    run: (_, { signal }) => sleep(ms, result, { signal }),
  });

const readPages = defineTool({
  name: "read_pages",
  description: "Read a site.",
  input: z.object({ pages: z.int() }),
  readOnly: true,
  async run({ pages }, { signal, progress }) {
    for (let page = 1; page <= pages; page++) {
      progress(`page ${page} of ${pages}`);
      await sleep(1000, undefined, { signal });
    }
    return `Read ${pages} pages.`;
  },
});

const refund = defineTool({
  name: "issue_refund",
  description: "Refund an order.",
  input: z.looseObject({}),
  needsApproval: true,
  run: () => "Refunded.",
});

const spawn = (agent: string, ...tasks: string[]): Move =>
  tasks.map((task) => ["spawn_agent", { agent, task }]);

const assistant: Script = ({ asked, step }) => {
  if (/weather/i.test(asked))
    return step ? "Lisbon will be sunny, 24 °C." : [["get_weather", { city: "Lisbon" }]];
  if (/End of Events|Late result/.test(asked)) return "Noted. The researchers are still at work.";
  if (!/^research/i.test(asked)) return 'I am scripted. Try "Research anything", or ask about the weather.';
  if (step === 0) return spawn("researcher", "Compare prices", "Check reviews");
  return step === 1 ? [["search_calendar", { month: "May" }]] : "Two researchers are on it.";
};

const researcher: Script = ({ asked, step }) => {
  if (step > 0 || !asked.includes("This is your task")) return "Here is what my readers have found.";
  return asked.includes("prices")
    ? spawn("reader", "Read the price lists", "Read the terms", "Read the brochures")
    : spawn("reader", "Read recent reviews", "Read the forums");
};

const reader: Script = ({ asked, step }) =>
  step ? "Nothing unusual." : [["read_pages", { pages: asked.includes("terms") ? 2 : 400 + asked.length }]];

const support: Script = ({ asked, step }) => {
  if (step === 0) return [["find_order", { query: asked }]];
  if (step === 1 && /refund/i.test(asked)) return [["issue_refund", { order: 12345, amount: "49.00 EUR" }]];
  return "I have looked into your order, and written to you.";
};

export const OFFICE: AgentDefinition[] = [
  {
    name: "assistant",
    model: modelOf(assistant),
    tools: [
      lookUp("search_calendar", 2600, "The team is free from 12 to 14 May."),
      lookUp("get_weather", 1400, "Sunny, 24 °C"),
    ],
    subagents: ["researcher"],
  },
  { name: "researcher", model: modelOf(researcher), subagents: ["reader"] },
  { name: "reader", model: modelOf(reader), tools: [readPages] },
  { name: "support", model: modelOf(support), tools: [lookUp("find_order", 700, "Sent on Monday."), refund] },
];
