import type { StandardSchemaV1 } from "@standard-schema/spec";
import { z } from "zod";
import type { Address } from "../base/address.ts";
import { kindSchema } from "../base/address.ts";
import { SafepointError } from "../base/error.ts";
import { type InputSchema, jsonSchemaOf } from "../base/schema/input-schema.ts";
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
export interface AgentRef<Meta = Metadata> {
  readonly address: Address;
  /** The agent at the top of its tree of sub-agents: itself, unless it has a parent. */
  readonly root: Address;
  readonly metadata: Meta;
}

/** A value, or a function that gives it for one agent. It is asked before each model call, and never stored. */
export type PerAgent<Value, Meta = Metadata> = Value | ((agent: AgentRef<Meta>) => Value | Promise<Value>);

/** A kind of agent: its instructions, model, tools and limits. */
export interface AgentDefinition<Meta = Metadata> {
  /** The kind: 1 to 64 letters, digits, `_` and `-`. It is part of each subject. */
  readonly name: string;
  /** The system prompt. */
  readonly instructions?: PerAgent<string, Meta>;
  readonly model: PerAgent<Model, Meta>;
  /** Decides what a user's message does to a busy agent. Default: `model`. With `false`, the message queues. */
  readonly router?: PerAgent<Model, Meta> | false;
  /**
   * The router also weighs third parties' events, for an idle agent too. It sees `instructions`, and may record,
   * queue or preempt such an event, but never cancel. Default: `false`.
   */
  readonly triage?: boolean;
  readonly tools?: PerAgent<readonly Tool[], Meta>;
  /**
   * With `continuous`, an interrupt keeps the model's partial reasoning, and the model thinks ahead while tools run or
   * partial input arrives. Default: `discard`.
   *
   * Thinking ahead starts after `limits.aheadMs` of waiting for tools, and ends at any result or event. The next turn
   * gets the thoughts as `[Your Thoughts]`, and the results of read-only calls as `[Early Results]`. It counts towards
   * `budget`, with the purpose `ahead`. A halt, a reset or a restart drops it, and a failure gives only an `error`
   * output. A server that runs one request at a time must notice when it is aborted.
   */
  readonly thinking?: "discard" | "continuous";
  /** The kinds that it may spawn with `spawn_agent`, on any worker. Say in `instructions` what each is for. */
  readonly subagents?: readonly string[];
  /** The agents that it may write to, besides its parent and its children. */
  readonly peers?: PerAgent<readonly Address[], Meta>;
  /**
   * Its answers, and its report as a sub-agent, are data that matches this Standard Schema or JSON Schema. The model
   * is asked twice to correct a reply that does not match. The events of one turn share one answer.
   */
  readonly output?: InputSchema;
  /**
   * Checks and types its metadata. An event that would break it is rejected, and so is a first event that lacks a
   * required key. The schema must be synchronous, and its defaults and transforms are not applied. A sub-agent takes
   * its parent's metadata unchecked. In a tool, type the context as `ToolContext<YourMetadata>`.
   *
   * An event's metadata takes effect when the model reads the event, so never if that expires or is replaced unread.
   * That of an agent's first event, and of a halt, takes effect at once. A side session has its event's metadata at
   * once, and the agent gets it when the main turn has ended or reads newer metadata.
   */
  readonly metadata?: StandardSchemaV1<Meta, unknown>;
  /** Default: none. A sub-agent has its own kind's. */
  readonly budget?: PerAgent<Budget, Meta>;
  /** Whom it works for. Tenants share a busy model fairly, and may share a budget. Default: the agent at the top of its tree. */
  readonly tenant?: PerAgent<string, Meta>;
  /** Features of your own, or of a library. */
  readonly plugins?: readonly Plugin<unknown>[];
  readonly limits?: Partial<Limits>;
}

/** A definition that any runtime takes, and that keeps the type of its metadata for `runtime.agent`. */
export type DefinedAgent<Meta = Metadata> = AgentDefinition & Pick<AgentDefinition<Meta>, "metadata">;

const handlersSchema = z.record(z.string(), functionSchema, "expected an object of functions").optional();
/** An object, so that the compiler notices a missing type. */
const LIFECYCLE: Record<Lifecycle["type"], true> = {
  created: true,
  loaded: true,
  metadataChanged: true,
  turnStarted: true,
  turnEnded: true,
  interrupted: true,
  callEnded: true,
  questionAsked: true,
  questionEnded: true,
  deleting: true,
};
const EVENT_TYPES = [...Object.keys(LIFECYCLE), ...outputSchema.options.map(({ shape }) => shape.type.value)];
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

const standardSchema = z.custom(
  (schema) => "~standard" in Object(schema),
  "expected a Standard Schema, such as zod's",
);

const pluginSchema = z.object({
  ...Object.fromEntries(METHODS.map((name) => [name, functionSchema.optional()])),
  name: kindSchema,
  schema: standardSchema.optional(),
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
  metadata: standardSchema.optional(),
  output: z
    .custom<InputSchema>((output) => Object(output) === output, "expected a schema")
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
