import { z } from "zod";
import { jsonSchemaOf } from "../../base/schema/input-schema.ts";
import { clip } from "../../base/text.ts";
import { readOptions } from "../../base/validation.ts";
import { renderReport } from "../../machines/data-reply.ts";
import type { AgentEvent } from "../../machines/event.ts";
import type { Agent } from "../agent/agent.ts";
import { toolsOf } from "../calls/toolset.ts";
import { resolveOption } from "../dynamic-options.ts";
import type { Tool } from "../tools/tool.ts";
import { outputOf } from "./data.ts";

/** All of a request but the transcript. */
export interface Prompt {
  tools: readonly Tool[];
  instructions: string;
  /** What tools and plugins add behind the new events. It may be empty. */
  withEvents: string;
}

const paragraphs = (texts: readonly (string | undefined)[]): string => texts.filter(Boolean).join("\n\n");

const additionSchema = z
  .strictObject({ system: z.string().optional(), withEvents: z.string().optional() })
  .optional();

/** `events` are those that the model has not seen before. */
export async function buildPrompt(
  agent: Agent,
  events: readonly AgentEvent[],
  signal: AbortSignal,
): Promise<Prompt> {
  const { definition, plugins, ref, clock, secrets, limits } = agent;
  const [tools, own, added] = await Promise.all([
    toolsOf(agent),
    resolveOption(definition, "instructions", ref),
    plugins.ask(
      "prompt",
      async (plugin, view) =>
        readOptions(
          `the prompt of the plugin ${plugin.name}`,
          additionSchema,
          await plugin.prompt?.(view, structuredClone(events), signal),
        ),
      agent.metadata,
    ),
  ]);
  const output = outputOf(agent);
  const lines = [
    ...added.map((each) => each?.withEvents),
    ...new Set(tools.flatMap((tool) => tool.withEvents?.({ ...ref(), now: clock.now() }) ?? [])),
  ];
  return {
    tools,
    instructions: paragraphs([
      own,
      ...added.map((each) => each?.system),
      output && renderReport(jsonSchemaOf(output)),
    ]),
    withEvents: paragraphs(lines.map((line) => line && clip(secrets.mask(line), limits.resultChars))),
  };
}
