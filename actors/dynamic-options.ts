import { z } from "zod";
import { type Address, addressSchema, keyOf } from "../base/address.ts";
import { messageOf, SafepointError } from "../base/error.ts";
import { passes, readOptions } from "../base/validation.ts";
import { type Budget, budgetSchema } from "../machines/budget.ts";
import { type Identity, identitySchema } from "../plugins/identity/identity.ts";
import type { AgentDefinition, AgentRef } from "./definition.ts";
import { type Model, modelSchema } from "./model.ts";
import type { Tool } from "./tools/tool.ts";

/** The tools that the runtime adds by itself. */
export const RESERVED = new Set([
  ...["list_tasks", "wait_tasks", "cancel_task", "hand_back", "spawn_agent", "message_agent"],
  ...["connect_channel", "disconnect_channel"],
]);

const toolsSchema = z
  .array(z.custom<Tool>((tool) => (tool as Partial<Tool> | null)?.spec, "expected a tool made by defineTool"))
  .superRefine((tools, context) => {
    const names = new Set<string>();
    for (const { name } of tools) {
      if (RESERVED.has(name)) context.addIssue(`${name} is the name of a built-in tool`);
      if (names.has(name)) context.addIssue(`two tools are named ${name}`);
      names.add(name);
    }
  });

export const dynamicOptionsSchema = z.object({
  instructions: z.string().optional(),
  identity: identitySchema.optional(),
  model: modelSchema.optional(),
  router: z.union([z.literal(false), modelSchema], "expected a model, or false").optional(),
  tools: toolsSchema.optional(),
  peers: z.array(addressSchema.superRefine(passes(keyOf))).optional(),
  budget: budgetSchema.optional(),
  tenant: z.string().optional(),
});

type Parts = {
  instructions: string;
  identity: Identity;
  model: Model;
  router: Model;
  tools: readonly Tool[];
  peers: readonly Address[];
  budget: Budget | undefined;
  tenant: string;
};

/** One part of a definition, for one agent. */
export async function resolveOption<Part extends keyof Parts>(
  definition: AgentDefinition,
  part: Part,
  ref: () => AgentRef,
): Promise<Parts[Part]> {
  const defaults = {
    instructions: "",
    identity: {},
    tools: [],
    peers: [],
    budget: undefined,
    tenant: "",
    model: definition.model,
    router: definition.model,
  };
  const source = definition[part] || defaults[part];
  if (typeof source !== "function") return source as Parts[Part];
  const subject = `the ${part} function of ${definition.name}`;
  let value: unknown;
  try {
    value = await source(ref());
  } catch (cause) {
    throw new SafepointError("invalid_config", `Failure in ${subject}: ${messageOf(cause)}`, { cause });
  }
  readOptions(subject, dynamicOptionsSchema, { [part]: value ?? null });
  return value as Parts[Part];
}
