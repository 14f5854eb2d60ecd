import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { AgentDefinition } from "../../actors/definition.ts";
import type { Model } from "../../actors/model.ts";
import { defineTool, type ToolContext } from "../../actors/tools/tool.ts";
import { defineAgent } from "../../runtime.ts";
import { clock } from "./clock.ts";

const duration = z.object({ seconds: z.int().min(0).max(300) });

async function count({ seconds }: z.infer<typeof duration>, { signal, progress }: ToolContext) {
  for (let left = seconds; left > 0; left--) {
    progress(`${left} s left`);
    await sleep(1000, undefined, { signal });
  }
  return `${seconds} seconds have passed.`;
}

const wait = defineTool({
  name: "wait",
  description: "Wait for some seconds before you go on.",
  input: duration,
  run: count,
});

const countdown = defineTool({
  name: "countdown",
  description: "Start a countdown in the background. You are told when it ends.",
  input: duration,
  background: true,
  run: count,
});

export function realAssistant(model: Model): AgentDefinition {
  return defineAgent({
    name: "assistant",
    instructions: "You are a helpful assistant in a terminal. Keep your answers short, and write plain text.",
    model,
    tools: [clock, wait, countdown],
  });
}
