import { z } from "zod";
import type { Address } from "../base/address.ts";
import { kindSchema } from "../base/address.ts";
import { SafepointError } from "../base/error.ts";
import { jsonSchemaOf } from "../base/schema/input-schema.ts";
import { functionSchema, modelSchema, passes, readOptions } from "../base/validation.ts";
import type { Budget } from "../machines/budget.ts";
import type { Metadata } from "../machines/event.ts";
import { outputSchema } from "../machines/output.ts";
import type { Lifecycle } from "../machines/step.ts";
import { dynamicOptionsSchema } from "./dynamic-options.ts";
import { type Limits, limitsSchema } from "./limits.ts";
import type { Model } from "./model.ts";
import type { Plugin } from "./plugin/plugin.ts";
import type { Tool } from "./tools/tool.ts";

/** Which agent it is. */
export interface AgentRef {
  readonly address: Address;
  /** The agent at the top of its tree of sub-agents: itself, unless it has a parent. */
  readonly root: Address;
  readonly metadata: Metadata;
}

/** A value, or a function that gives it for one agent. It is asked before each model call, and never stored. */
export type PerAgent<Value> = Value | ((agent: AgentRef) => Value | Promise<Value>);

/** A kind of agent: its instructions, model, tools and limits. */
export interface AgentDefinition {
  /** The kind: letters, digits, `_` and `-`. It is part of each subject. */
  readonly name: string;
  /** The system prompt. */
  readonly instructions?: PerAgent<string>;
  readonly model: PerAgent<Model>;
  /** Decides what a user's message does to a busy agent. Default: `model`. With `false`, the message queues. */
  readonly router?: PerAgent<Model> | false;
  /**
   * The router also weighs third parties' events, for an idle agent too. It sees `instructions`, and may record,
   * queue or preempt such an event, but never cancel. Default: `false`.
   */
  readonly triage?: boolean;
  readonly tools?: PerAgent<readonly Tool[]>;
  /**
   * With `continuous`, an interrupt keeps the model's partial reasoning, and the model thinks ahead while tools run
   * or partial input arrives. Default: `discard`.
   */
  readonly thinking?: "discard" | "continuous";
  /** The kinds that it may spawn, on any worker. */
  readonly subagents?: readonly string[];
  /** The agents that it may write to, besides its parent and its children. */
  readonly peers?: PerAgent<readonly Address[]>;
  /** As a sub-agent it reports data that matches this schema, in place of text. */
  readonly output?: z.ZodType;
  /** Default: none. A sub-agent has its own kind's. */
  readonly budget?: PerAgent<Budget>;
  /** Whom it works for. Tenants share a busy model fairly. Default: the agent at the top of its tree. */
  readonly tenant?: PerAgent<string>;
  /** Features of your own, or of a library. */
  readonly plugins?: readonly Plugin<unknown>[];
  readonly limits?: Partial<Limits>;
}

const handlersSchema = z.record(z.string(), functionSchema, "expected an object of functions").optional();
const LIFECYCLE = [
  "created",
  "loaded",
  "metadataChanged",
  "turnStarted",
  "turnEnded",
  "interrupted",
  "callEnded",
  "deleting",
] satisfies Lifecycle["type"][];
const EVENT_TYPES = [...LIFECYCLE, ...outputSchema.options.map(({ shape }) => shape.type.value)];
const METHODS = [
  "start",
  "beforeModel",
  "tools",
  "prompt",
  "admit",
  "beforeTool",
  "alarm",
  "afterFailure",
  "cleanup",
];

const pluginSchema = z.object({
  ...Object.fromEntries(METHODS.map((name) => [name, functionSchema.optional()])),
  name: kindSchema,
  schema: z
    .custom((schema) => "~standard" in Object(schema), "expected a Standard Schema, such as zod's")
    .optional(),
  on: z.partialRecord(z.enum(EVENT_TYPES), functionSchema.optional()).optional(),
  toolContext: handlersSchema,
  commands: handlersSchema,
  queries: handlersSchema,
});

const definitionSchema = z.strictObject({
  ...Object.fromEntries(
    Object.keys(dynamicOptionsSchema.shape).map((name) => [name, z.unknown().optional()]),
  ),
  name: kindSchema,
  thinking: z.enum(["discard", "continuous"]).optional(),
  triage: z.boolean().optional(),
  plugins: z.array(pluginSchema).optional(),
  subagents: z.array(kindSchema).optional(),
  output: z
    .custom<z.ZodType>((output) => output instanceof z.ZodType, "expected a zod 4 schema")
    .superRefine(passes(jsonSchemaOf))
    .optional(),
  model: z.union([modelSchema, functionSchema], "expected a model, such as openaiModel({ client, model })"),
  limits: limitsSchema.optional(),
});

/** Throws unless the definition is valid. `more` has the schemas of the keys that plugins add. */
export function checkDefinition(definition: AgentDefinition, more: z.ZodRawShape): void {
  const subject = `the agent ${definition?.name}`;
  readOptions(subject, definitionSchema.extend(more), definition);
  if (definition.triage && definition.router === false)
    throw new SafepointError(
      "invalid_config",
      `Bad options for ${subject}. triage: it needs a router, so remove "router: false".`,
    );
  const fixed = Object.entries(definition).filter(([, value]) => typeof value !== "function");
  readOptions(subject, dynamicOptionsSchema, Object.fromEntries(fixed));
}
