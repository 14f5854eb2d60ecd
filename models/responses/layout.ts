// A reply has one text and a list of calls, and a response has items in any order. The layout, kept in
// the reply's `native`, gives the items back without storing their text or arguments a second time.
import { z } from "zod";
import type { Message, Native, ToolCall } from "../../actors/index.ts";
import { byIdentity } from "../shared/by-identity.ts";
import type { JsonObject } from "../shared/json.ts";
import { legalCall } from "../shared/legal-call.ts";
import type { Settings } from "./options.ts";

/** Stands between the messages of a reply in its text. */
export const SEPARATOR = "\n\n";

const id = z.string().optional();
const partSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("reasoning"), item: z.record(z.string(), z.json()) }),
  z.object({ type: z.literal("message"), id, length: z.int(), phase: z.string().optional() }),
  z.object({ type: z.literal("function_call"), id }),
]);
const layoutSchema = z.object({
  parts: z.array(partSchema),
  /** The first `parts` were written before the model had read the last `messages`. */
  steered: z.object({ parts: z.int(), messages: z.int() }).optional(),
});

export type Part = z.infer<typeof partSchema>;
export type Layout = z.infer<typeof layoutSchema>;
type AssistantMessage = Extract<Message, { role: "assistant" }>;

const readLayout = byIdentity(({ fields }: Native) => layoutSchema.safeParse(fields).data);

/** Only a call that this server marked may stay unanswered: it refuses any other that does. */
export function isAsync({ native }: ToolCall, { asyncTools, origin }: Settings): boolean {
  return asyncTools && native?.origin === origin && native.fields.async === true;
}

/** The items that a message came from. */
export function replay(
  message: AssistantMessage,
  settings: Settings,
): Pick<Layout, "steered"> & { items: JsonObject[] } {
  const { parts, steered } = layoutOf(message, settings.origin);
  const calls = [...message.calls];
  let offset = 0;
  const items = parts.map((part): JsonObject => {
    if (part.type === "reasoning") return part.item;
    if (part.type === "function_call") return callItem(calls.shift() as ToolCall, part.id, settings);
    const text = message.text.slice(offset, offset + part.length).toWellFormed();
    offset += part.length + SEPARATOR.length;
    const { type, id, phase } = part;
    if (!id) return { type, role: "assistant", content: text, phase };
    const content = [{ type: "output_text", text, annotations: [] }];
    return { type, id, role: "assistant", status: "completed", content, phase };
  });
  return { items, steered };
}

/** A message from another model, or one that has been clipped, goes with no reasoning and no item ids. */
export function layoutOf({ text, calls, native }: AssistantMessage, origin: string): Layout {
  const own = native?.origin === origin ? readLayout(native) : undefined;
  const lengths = own?.parts.flatMap((part) => (part.type === "message" ? part.length : [])) ?? [];
  const length = lengths.reduce((sum, each) => sum + SEPARATOR.length + each, -SEPARATOR.length);
  const callCount = own?.parts.filter(({ type }) => type === "function_call").length;
  if (own && Math.max(length, 0) === text.length && callCount === calls.length) return own;
  const said: Part[] = text ? [{ type: "message", length: text.length }] : [];
  return { parts: [...said, ...calls.map((): Part => ({ type: "function_call" }))] };
}

function callItem(call: ToolCall, id: string | undefined, settings: Settings): JsonObject {
  return {
    type: "function_call",
    id,
    call_id: call.id,
    ...legalCall(call),
    async: isAsync(call, settings) || undefined,
  };
}
