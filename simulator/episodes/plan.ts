import { z } from "zod";
import { messageOf, SafepointError } from "../../base/error.ts";
import { functionSchema, readOptions } from "../../base/validation.ts";
import { strategySchema } from "../../machines/event.ts";
import { ANSWER_FORMAT, newCode } from "./codes.ts";
import { seededRandom } from "./random.ts";
import type { FactOptions, Plot, Scenario, ScenarioEvent, ScenarioKit } from "./scenario.ts";

export interface Fact extends FactOptions {
  value: string;
  asked: boolean;
}

/** A plot that has been checked, and its facts. */
export interface Plan extends Plot {
  events: readonly ScenarioEvent[];
  facts: readonly Fact[];
}

const factSchema = z.strictObject({
  subject: z.string().regex(/^[a-z\d]([a-z\d -]*[a-z\d])?$/i, 'expected letters, digits, spaces and "-"'),
  asked: z.boolean().default(true),
  shows: z.enum(["resumed", "batch"]).optional(),
});

const eventSchema = z.strictObject({
  when: z.union(
    [
      z.strictObject({ ms: z.number().min(0), tool: z.string().optional() }),
      z.strictObject({ thought: z.int().min(1), percent: z.number().min(0).lt(100) }),
      z.strictObject({ heard: functionSchema }),
    ],
    "expected { ms }, { tool, ms }, { heard } or { thought, percent }, with a percent below 100",
  ),
  content: z.string().min(1),
  strategy: strategySchema.optional(),
  source: z.string().min(1).optional(),
  stops: z.union([z.literal(true), functionSchema]).optional(),
});

const plotSchema = z.strictObject({
  instructions: z.string(),
  task: z.string().min(1),
  tools: z.array(
    z.looseObject({ ms: functionSchema, start: functionSchema.optional(), result: functionSchema }),
  ),
  events: z.array(eventSchema).optional(),
  goal: functionSchema.optional(),
  budget: z.strictObject({ ms: z.number().positive(), tokens: z.number().positive() }).optional(),
  triage: z.boolean().optional(),
});

/** Builds one episode of a scenario. Throws `invalid_config` if it could not be scored soundly. */
export function planOf(scenario: Scenario, seed: string, now: () => number): Plan {
  const title = `the scenario ${scenario.name}`;
  const random = seededRandom(`${scenario.name}/${seed}`);
  const facts: Fact[] = [];
  const plot = build(scenario, {
    random,
    now,
    tool: (tool) => tool,
    fact(options) {
      const fact = readOptions(`a fact of ${title}`, factSchema, options);
      let value = newCode(random);
      while (facts.some((each) => each.value === value)) value = newCode(random);
      facts.push({ ...fact, subject: fact.subject.toLowerCase(), value });
      return value;
    },
  });
  readOptions(title, plotSchema, plot);
  const instructions = `${plot.instructions}\n\n${facts.length > 0 ? ANSWER_FORMAT : ""}`.trim();
  const plan = { ...plot, instructions, events: plot.events ?? [], facts };
  const flaw = flawIn(plan);
  if (flaw) throw new SafepointError("invalid_config", `The scenario ${scenario.name} ${flaw}.`);
  return plan;
}

function build(scenario: Scenario, kit: ScenarioKit): Plot {
  try {
    return scenario.build(kit);
  } catch (cause) {
    const problem = `The scenario ${scenario.name} could not be built: ${messageOf(cause)}`;
    throw new SafepointError("invalid_config", problem, { cause });
  }
}

function flawIn({ instructions, task, tools, events, facts, goal }: Plan): string | undefined {
  if (!goal && new Set(facts.filter(({ asked }) => asked).map(({ subject }) => subject)).size < 2)
    return "must ask for facts about two subjects or more, or have a goal, or a model could score by repeating all that it sees";
  const prompt = [instructions, task, ...tools.map(({ description }) => description)].join("\n");
  const leaked = facts.find(({ value }) => prompt.includes(value));
  if (leaked) return `gives away the code of ${leaked.subject}. Put it only in a result or an event`;
  const cued = events.flatMap(({ when }) => ("tool" in when && when.tool) || []);
  const missing = cued.find((name) => !tools.some((tool) => tool.name === name));
  return missing && `has an event that waits for ${missing}, which is none of its tools`;
}
