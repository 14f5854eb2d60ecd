import { z } from "zod";
import { type Address, addressSchema, keyOf } from "../base/address.ts";
import { callOption, modelSchema, passes, readOptions } from "../base/validation.ts";
import { type Budget, budgetSchema } from "../machines/budget.ts";
import type { AgentDefinition, AgentRef } from "./definition.ts";
import type { Model } from "./model.ts";
import type { Tool } from "./tools/tool.ts";

/** The tools that the kernel adds by itself. */
const RESERVED = new Set([
  "list_tasks",
  "wait_tasks",
  "cancel_task",
  "hand_back",
  "spawn_agent",
  "message_agent",
]);

export const toolsSchema = z
  .array(z.custom<Tool>((tool) => (tool as Partial<Tool> | null)?.spec, "expected a tool made by defineTool"))
  .superRefine((tools, context) => {
    const names = new Set<string>();
    for (const { name } of tools) {
      if (RESERVED.has(name)) context.addIssue(`${name} is the name of a built-in tool`);
      if (names.has(name)) context.addIssue(`two tools are named ${name}`);
      names.add(name);
    }
  });

/** The options of a definition that may be functions of the agent. */
export const dynamicOptionsSchema = z.object({
  instructions: z.string().optional(),
  model: modelSchema.optional(),
  router: z.union([z.literal(false), modelSchema], "expected a model, or false").optional(),
  tools: toolsSchema.optional(),
  peers: z.array(addressSchema.superRefine(passes(keyOf))).optional(),
  budget: budgetSchema.optional(),
  tenant: z.string().optional(),
});

type DynamicOptions = {
  instructions: string;
  model: Model;
  router: Model;
  tools: readonly Tool[];
  peers: readonly Address[];
  budget: Budget | undefined;
  tenant: string;
};

/** The value of one of these options for one agent. */
export async function resolveOption<Name extends keyof DynamicOptions>(
  definition: AgentDefinition,
  name: Name,
  ref: () => AgentRef,
): Promise<DynamicOptions[Name]> {
  const defaults = {
    instructions: "",
    tools: [],
    peers: [],
    budget: undefined,
    tenant: "",
    model: definition.model,
    router: definition.model,
  };
  const source = definition[name] || defaults[name];
  if (typeof source !== "function") return source as DynamicOptions[Name];
  const subject = `the ${name} function of ${definition.name}`;
  const value: unknown = await callOption<unknown>(subject, () => source(ref()));
  readOptions(subject, dynamicOptionsSchema, { [name]: value ?? null });
  return value as DynamicOptions[Name];
}
