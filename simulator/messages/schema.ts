// The shape of a Messages API request, and the rules that one field puts on another.
import { z } from "zod";
import { SafepointError } from "../../base/error.ts";

export function refuse(problem: string): never {
  throw new SafepointError("model_rejected", problem);
}

const unicode = z.string().refine((text) => text.isWellFormed(), "has half of a surrogate pair");
const name = z.string().regex(/^[\w-]{1,64}$/);
const id = z.string().regex(/^[\w-]+$/);
const cacheControl = z.strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() });
const cacheable = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.strictObject({ type: z.literal(type), ...shape, cache_control: cacheControl.nullish() });

const text = cacheable("text", {
  text: unicode.regex(/\S/, "text content blocks must contain non-whitespace text"),
});
const image = cacheable("image", {
  source: z.discriminatedUnion("type", [
    z.strictObject({
      type: z.literal("base64"),
      media_type: z.enum(["image/jpeg", "image/png", "image/gif", "image/webp"]),
      data: z
        .base64()
        .min(1)
        .max(5 * 2 ** 20),
    }),
    z.strictObject({ type: z.literal("url"), url: z.url({ protocol: /^https?$/ }) }),
  ]),
});
const toolResult = cacheable("tool_result", {
  tool_use_id: id,
  content: z.union([unicode, z.array(z.discriminatedUnion("type", [text, image]))]).default(""),
  is_error: z.boolean().optional(),
  status: z.enum(["running", "completed", "failed"]).optional(),
})
  .refine(
    (block) => block.is_error === undefined || !block.status,
    "status and is_error cannot be sent together",
  )
  .refine(
    (block) => !block.is_error || block.content.length > 0,
    "content cannot be empty if is_error is true",
  );
const toolUse = cacheable("tool_use", {
  id,
  name,
  input: z.record(z.string(), z.json()),
  caller: z.strictObject({ type: z.literal("direct") }).optional(),
});
const thinking = z.strictObject({ type: z.literal("thinking"), thinking: z.string(), signature: z.string() });
const redacted = z.strictObject({ type: z.literal("redacted_thinking"), data: z.string() });

/** A string stands for one text block. */
const blocksOf = <Block extends z.ZodType>(block: Block) =>
  z.preprocess(
    (given) => (typeof given === "string" ? [{ type: "text", text: given }] : given),
    z.array(block).min(1),
  );

const message = z.discriminatedUnion("role", [
  z.strictObject({
    role: z.literal("user"),
    content: blocksOf(z.discriminatedUnion("type", [text, image, toolResult])),
  }),
  z.strictObject({
    role: z.literal("assistant"),
    content: blocksOf(z.discriminatedUnion("type", [text, toolUse, thinking, redacted])),
  }),
]);

const customTool = z.strictObject({
  type: z.literal("custom").optional(),
  name,
  description: z.string().optional(),
  input_schema: z
    .looseObject({ type: z.literal("object") })
    .refine(
      (schema) => !(schema.oneOf || schema.allOf || schema.anyOf),
      "does not support oneOf, allOf, or anyOf at the top level",
    ),
  strict: z.boolean().optional(),
  eager_input_streaming: z.boolean().nullish(),
  cache_control: cacheControl.nullish(),
});
const waitTool = cacheable("wait_20261101", {
  name: z.literal("wait"),
  max_wait_seconds: z.int().positive().optional(),
});

const display = z.string().nullish();
const serial = { disable_parallel_tool_use: z.boolean().optional() };
const unchecked = ["metadata", "output_config", "service_tier", "stop_sequences", "inference_geo", "top_p"];

const bodySchema = z.strictObject({
  ...(Object.fromEntries(unchecked.map((field) => [field, z.json().optional()])) as object),
  model: z.string(),
  max_tokens: z.int().min(1),
  stream: z.literal(true, "must be true: this server only streams"),
  system: blocksOf(text).default([]),
  messages: z.array(message).min(1),
  tools: z.array(z.discriminatedUnion("type", [customTool, waitTool])).default([]),
  tool_choice: z
    .discriminatedUnion("type", [
      z.strictObject({ type: z.enum(["auto", "any"]), ...serial }),
      z.strictObject({ type: z.literal("tool"), name, ...serial }),
      z.strictObject({ type: z.literal("none") }),
    ])
    .optional(),
  thinking: z
    .discriminatedUnion("type", [
      z.strictObject({ type: z.literal("enabled"), budget_tokens: z.int().min(1024), display }),
      z.strictObject({ type: z.literal("adaptive"), display }),
      z.strictObject({ type: z.enum(["disabled", "between_tools"]) }),
    ])
    .optional(),
  temperature: z.number().min(0).max(1).optional(),
  top_k: z.int().optional(),
});

export type Body = z.infer<typeof bodySchema>;
export type WireMessage = Body["messages"][number];
export type Block = WireMessage["content"][number];

/** Throws `model_rejected` if the API would refuse this body for its shape or its settings. */
export function readBody(posted: unknown): Body {
  const { data: body, error } = bodySchema.safeParse(posted);
  if (!body) refuse(error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; "));
  const { tools, tool_choice: choice, thinking } = body;
  const names = new Set(tools.map(({ name }) => name));
  if (names.size < tools.length) refuse("tools: Tool names must be unique");
  if (choice && tools.length === 0) refuse("tool_choice may only be specified while providing tools");
  if (choice?.type === "tool" && !names.has(choice.name))
    refuse(`Tool '${choice.name}' not found in provided tools`);
  if (thinking?.type !== "enabled") return body;
  if (body.max_tokens <= thinking.budget_tokens)
    refuse("max_tokens must be greater than thinking.budget_tokens");
  if (choice?.type === "any" || choice?.type === "tool")
    refuse("Thinking may not be enabled when tool_choice forces tool use");
  if ((body.temperature ?? 1) !== 1 || body.top_k !== undefined)
    refuse("temperature and top_k may not be set when thinking is enabled");
  return body;
}
