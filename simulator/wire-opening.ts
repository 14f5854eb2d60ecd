import { z } from "zod";

const reasoning = z
  .string()
  .min(1)
  .refine(
    (text) => !/<\/(\w+:)?think>|\[\/THINK\]|<[|｜][^\s<>]+>|<channel\|>/.test(text),
    "holds a tag that would end the reasoning",
  );

const role = z.literal("assistant");
const noText = z.literal("").nullish();
const absent = z.undefined().optional();

const llamaCpp = z.object({
  last: z.strictObject({ role, content: noText, reasoning_content: reasoning }),
  continue_final_message: z.literal(["reasoning_content", true]),
  add_generation_prompt: z.literal(false, "must be false to continue a message"),
});

const thinking = z.strictObject({
  type: z.literal("thinking"),
  thinking: z.tuple([z.strictObject({ type: z.literal("text"), text: reasoning })]),
  closed: z.literal(false),
});

const mistral = z.object({
  last: z.strictObject({ role, content: z.tuple([thinking]), prefix: z.literal(true) }),
  add_generation_prompt: absent,
});

const NO_TOOLS = "a prefix cannot go with tools or their results";
const deepseek = z.object({
  last: z.strictObject({ role, content: noText, reasoning_content: reasoning, prefix: z.literal(true) }),
  tools: z.undefined(NO_TOOLS).optional(),
  messages: z.array(z.looseObject({ role: z.string().refine((name) => name !== "tool", NO_TOOLS) })),
});

const outline = z.looseObject({ messages: z.array(z.looseObject({})) });

/**
 * Splits off a last message that leaves reasoning open, in llama.cpp's, Mistral's or DeepSeek's form. What remains
 * must be an ordinary request.
 */
export function splitOpening(json: unknown): { rest: unknown; reasoning?: string; error?: z.ZodError } {
  const body = outline.safeParse(json).data;
  const last = body?.messages.at(-1);
  if (!body || !(last?.prefix || body.continue_final_message)) return { rest: json };
  const form = body.continue_final_message
    ? llamaCpp.transform(({ last }) => last.reasoning_content)
    : Array.isArray(last?.content)
      ? mistral.transform(({ last }) => last.content[0].thinking[0].text)
      : deepseek.transform(({ last }) => last.reasoning_content);
  const { data, error } = form.safeParse({ ...body, last });
  return { rest: { ...body, messages: body.messages.slice(0, -1) }, reasoning: data, error };
}
