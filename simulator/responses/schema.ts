// Shares no code with `responsesModel`, on purpose: a mistake made once must not pass on both sides.
import { z } from "zod";
import { SafepointError } from "../../base/error.ts";

const name = z.string().regex(/^[a-zA-Z0-9_-]{1,64}$/, "must be 1 to 64 of a-z, A-Z, 0-9, _ and -");
const callId = z.string().min(1).max(64);
const id = z.string().optional();
const status = z.enum(["in_progress", "completed", "incomplete"]).optional();
const type = z.literal("message").default("message");

const userPart = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("input_text"), text: z.string().min(1) }),
  z.strictObject({
    type: z.literal("input_image"),
    image_url: z.string().min(1),
    detail: z.string().optional(),
  }),
]);
const userItem = z.strictObject({
  type,
  role: z.literal("user"),
  content: z.union([z.string(), z.array(userPart).min(1)]),
});

const outputText = z.looseObject({ type: z.literal("output_text"), text: z.string() });
const item = z.union([
  userItem,
  z.strictObject({
    type,
    role: z.literal("assistant"),
    id,
    status,
    content: z.union([z.string(), z.array(outputText).min(1)]),
    phase: z.enum(["commentary", "final_answer"]).nullish(),
  }),
  z.strictObject({
    type: z.literal("reasoning"),
    id: z.string(),
    summary: z.array(z.strictObject({ type: z.literal("summary_text"), text: z.string() })),
    encrypted_content: z.string().nullish(),
  }),
  z.strictObject({
    type: z.literal("function_call"),
    id,
    status,
    call_id: callId,
    name,
    arguments: z.string(),
    async: z.boolean().optional(),
  }),
  z.strictObject({ type: z.literal("function_call_output"), call_id: callId, output: z.string() }),
]);

const orText = <List extends z.ZodType>(list: List) =>
  z.preprocess((input) => (typeof input === "string" ? [{ role: "user", content: input }] : input), list);
const stateless = z.undefined("must be omitted: this server stores nothing").optional();

const bodySchema = z
  .looseObject({
    model: z.string(),
    instructions: z.string().default(""),
    input: orText(z.array(item).min(1)),
    tools: z
      .array(
        z.strictObject({
          type: z.literal("function"),
          name,
          description: z.string().default(""),
          parameters: z.looseObject({ type: z.literal("object") }),
          strict: z.boolean().nullable(),
          async: z.boolean().optional(),
        }),
      )
      .default([]),
    max_output_tokens: z.int().min(16).optional(),
    store: z.literal(false, "must be false: this server stores nothing"),
    previous_response_id: stateless,
    conversation: stateless,
    background: stateless,
  })
  .refine(
    (body) => body.tools.length > 0 || !("tool_choice" in body || "parallel_tool_calls" in body),
    "tool_choice and parallel_tool_calls need tools",
  );

const steerSchema = z.strictObject({
  type: z.literal("response.steer"),
  previous_response_id: z.string(),
  input: orText(z.array(userItem).min(1)),
});

export type Item = z.infer<typeof item>;
export type UserItem = z.infer<typeof userItem>;
export type Body = z.infer<typeof bodySchema>;

const developerFirst = z.looseObject({
  instructions: z.undefined().optional(),
  input: z.tuple(
    [z.strictObject({ role: z.enum(["developer", "system"]), content: z.string() })],
    z.unknown(),
  ),
});

/** The instructions may also come as the first item. */
export function readBody(json: unknown): Body {
  const { data } = developerFirst.safeParse(json);
  return read(
    bodySchema,
    data ? { ...data, instructions: data.input[0].content, input: data.input.slice(1) } : json,
  );
}

export const readSteer = (json: unknown): z.infer<typeof steerSchema> => read(steerSchema, json);

function read<Data>(schema: z.ZodType<Data>, json: unknown): Data {
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  return refuse(
    error.issues.map(({ path, message }) => `${path.join(".") || "body"}: ${message}`).join("; "),
  );
}

export function refuse(problem: string): never {
  throw new SafepointError("model_rejected", `${problem}.`);
}
