// Shares no code with `openaiModel`, on purpose: a mistake made once must not pass on both sides.
import { z } from "zod";
import type { ModelRequest } from "../actors/model.ts";
import { SafepointError } from "../base/error.ts";
import type { Message } from "../machines/message.ts";
import { checkTranscript } from "./transcript-rules.ts";
import { splitOpening } from "./wire-opening.ts";

const functionName = z.string().regex(/^[a-zA-Z0-9_-]{1,64}$/, "must be 1 to 64 of a-z, A-Z, 0-9, _ and -");
const callId = z.string().regex(/^[a-zA-Z0-9]{9}$/, "must be exactly 9 letters and digits");
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).min(1, "must be omitted when empty");

const part = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("text"), text: z.string().min(1) }),
  z.strictObject({ type: z.literal("image_url"), image_url: z.object({ url: z.string().min(1) }) }),
]);

const call = z.strictObject({
  id: callId,
  type: z.literal("function"),
  function: z.strictObject({ name: functionName, arguments: z.string() }),
  extra_content: z.json().optional(),
});

const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.literal("system"), content: z.string() }),
  z.strictObject({ role: z.literal("user"), content: z.union([z.string(), z.array(part).min(1)]) }),
  z.strictObject({
    role: z.literal("assistant"),
    content: z.string().nullish(),
    tool_calls: listOf(call).optional(),
    reasoning_content: z.string().optional(),
  }),
  z.strictObject({ role: z.literal("tool"), tool_call_id: callId, content: z.string() }),
]);

const tool = z.strictObject({
  type: z.literal("function"),
  function: z.object({
    name: functionName,
    description: z.string().default(""),
    parameters: z.looseObject({ type: z.literal("object") }).default({ type: "object" }),
  }),
});

const bodySchema = z
  .looseObject({
    model: z.string(),
    stream: z.literal(true, "must be true: this server only streams"),
    stream_options: z.object({ include_usage: z.boolean().optional() }).optional(),
    messages: z.array(message),
    tools: listOf(tool).optional(),
    max_tokens: z.int().positive().nullish(),
    max_completion_tokens: z.int().positive().nullish(),
  })
  .refine(
    (body) => body.tools || !("tool_choice" in body || "parallel_tool_calls" in body),
    "tool_choice and parallel_tool_calls need tools",
  );

export type WireMessage = z.infer<typeof message>;

type WireRequest = Pick<ModelRequest, "instructions" | "messages" | "tools" | "maxTokens" | "resume"> & {
  body: z.infer<typeof bodySchema>;
};

/** Reads a Chat Completions body. Throws `model_rejected` if any known server would refuse it. */
export function readWireRequest(json: unknown): WireRequest {
  const opening = splitOpening(json);
  if (opening.error) refuse(problemsIn(opening.error));
  const { data: body, error } = bodySchema.safeParse(opening.rest);
  if (error) refuse(problemsIn(error));

  const [first] = body.messages;
  const system = first?.role === "system" ? first : undefined;
  const messages = body.messages.slice(system ? 1 : 0).map(toMessage);
  checkTranscript(messages);
  if (/mistral|mixtral|ministral|magistral|codestral|devstral|pixtral/i.test(body.model)) {
    checkAlternation(messages);
    if (body.max_completion_tokens)
      refuse("max_completion_tokens is unknown to Mistral, which takes max_tokens");
  }
  const tools = body.tools?.map((tool) => tool.function) ?? [];
  const maxTokens = body.max_completion_tokens ?? body.max_tokens ?? undefined;
  const resume = opening.reasoning ? { reasoning: opening.reasoning, notes: [] } : undefined;
  return { body, instructions: system?.content ?? "", messages, tools, maxTokens, resume };
}

const problemsIn = ({ issues }: z.ZodError): string =>
  issues.map(({ path, message }) => `${path.join(".") || "body"}: ${message}`).join("; ");

function toMessage(wire: WireMessage): Message {
  switch (wire.role) {
    case "system":
      return refuse("There may be one system message, and it must come first");
    case "tool":
      return { role: "tool", callId: wire.tool_call_id, text: wire.content };
    case "assistant": {
      const calls = wire.tool_calls?.map((call) => ({ id: call.id, ...call.function })) ?? [];
      return { role: "assistant", text: wire.content ?? "", calls };
    }
    case "user": {
      if (typeof wire.content === "string") return { role: "user", text: wire.content };
      const texts = wire.content.flatMap((part) => (part.type === "text" ? [part.text] : []));
      const images = wire.content.flatMap((part) => (part.type === "image_url" ? [part.image_url] : []));
      return { role: "user", text: texts.join("\n\n"), ...(images.length > 0 && { images }) };
    }
  }
}

function checkAlternation(messages: readonly Message[]): void {
  for (const [index, { role }] of messages.entries()) {
    const before = messages[index - 1]?.role;
    if (role === "user" && (before === "user" || before === "tool")) {
      refuse(
        `Mistral's models refuse message ${index + 1}: a user message straight after a ${before} message`,
      );
    }
  }
}

function refuse(problem: string): never {
  throw new SafepointError("model_rejected", `${problem}.`);
}
