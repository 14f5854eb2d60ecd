import { z } from "zod";
import type { Address } from "../base/address.ts";
import { kindSchema } from "../base/address.ts";
import { jsonSchemaOf } from "../base/schema/input-schema.ts";
import { functionSchema, passes, readOptions } from "../base/validation.ts";
import type { Budget } from "../machines/budget.ts";
import type { Metadata } from "../machines/event.ts";
import { type Heartbeat, heartbeatSchema } from "../plugins/heartbeat/index.ts";
import { type Hooks, hooksSchema } from "../plugins/hooks/index.ts";
import type { Identity } from "../plugins/identity/identity.ts";
import { type Messaging, messagingSchema } from "../plugins/messaging/messaging.ts";
import { type Schedule, schedulesSchema } from "../plugins/schedules/schedules.ts";
import { dynamicOptionsSchema } from "./dynamic-options.ts";
import { type Limits, limitsSchema } from "./limits.ts";
import { type Model, modelSchema } from "./model.ts";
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
  /** Its name and mail address. The model, tools and transports are told, and mail to the address finds it. */
  readonly identity?: PerAgent<Identity>;
  readonly model: PerAgent<Model>;
  /** Decides what a user's message does to a busy agent. Default: `model`. With `false`, the message queues. */
  readonly router?: PerAgent<Model> | false;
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
  readonly schedules?: readonly Schedule[];
  readonly heartbeat?: Heartbeat;
  readonly hooks?: Hooks;
  /** The names of the channels that it may subscribe itself to. */
  readonly channels?: readonly string[] | ((agent: AgentRef) => readonly string[]);
  /** With this it gets `reply_to_user`, `send_card`, `send_notification` and `ask_user`. */
  readonly messaging?: Messaging;
  readonly limits?: Partial<Limits>;
}

const definitionSchema = z.strictObject({
  ...Object.fromEntries(
    Object.keys(dynamicOptionsSchema.shape).map((part) => [part, z.unknown().optional()]),
  ),
  name: kindSchema,
  thinking: z.enum(["discard", "continuous"]).optional(),
  schedules: schedulesSchema.optional(),
  heartbeat: heartbeatSchema.optional(),
  hooks: hooksSchema.optional(),
  channels: z.union([z.array(kindSchema), functionSchema]).optional(),
  messaging: messagingSchema.optional(),
  subagents: z.array(kindSchema).optional(),
  output: z
    .custom<z.ZodType>((output) => output instanceof z.ZodType, "expected a zod 4 schema")
    .superRefine(passes(jsonSchemaOf))
    .optional(),
  model: z.union([modelSchema, functionSchema], "expected a model, such as openaiModel({ client, model })"),
  limits: limitsSchema.optional(),
});

/**
 * Defines a kind of agent. Any number of agents of that kind exist, each as soon as it is addressed.
 *
 * @example
 * const assistant = defineAgent({ name: "assistant", instructions: "You are a secretary.", model, tools });
 */
export function defineAgent(definition: AgentDefinition): AgentDefinition {
  const subject = `the agent ${definition?.name}`;
  readOptions(subject, definitionSchema, definition);
  const fixed = Object.entries(definition).filter(([, value]) => typeof value !== "function");
  readOptions(subject, dynamicOptionsSchema, Object.fromEntries(fixed));
  return definition;
}
