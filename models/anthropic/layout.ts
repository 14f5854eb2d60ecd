// A reply has one text and a list of calls, and Claude's message has blocks in any order. The layout, kept in the
// reply's `native`, restores the blocks without storing their text or input a second time.
import { createHash } from "node:crypto";
import { z } from "zod";
import type { ModelReply, Native } from "../../actors/index.ts";
import { byIdentity } from "../shared/by-identity.ts";
import { parseObject } from "../shared/json.ts";

const partSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string() }),
  z.object({ type: z.literal("redacted_thinking"), data: z.string() }),
  z.object({ type: z.literal("text"), start: z.int(), end: z.int() }),
  z.object({ type: z.literal("tool_use"), id: z.string().optional() }),
]);
const layoutSchema = z.object({ seal: z.string(), parts: z.array(partSchema) });

export type Part = z.infer<typeof partSchema>;
type Reply = Pick<ModelReply, "text" | "calls" | "native">;

/** `prefix` is the digest of all that comes before the reply in a request: tools, system prompt and messages. */
export type Place = { origin: string; prefix: string };

export const digest = (...values: unknown[]): string =>
  createHash("sha256").update(JSON.stringify(values)).digest("base64url");

export const isThinking = ({ type }: { type?: unknown }): boolean =>
  type === "thinking" || type === "redacted_thinking";

const sealOf = ({ text, calls }: Reply, prefix: string): string =>
  digest(prefix, text, ...calls.map((call) => [call.name, parseObject(call.arguments)]));

const readLayout = byIdentity(({ fields }: Native) => layoutSchema.safeParse(fields).data);

/** A reply with no thinking needs no layout. */
export function withLayout(reply: ModelReply, parts: readonly Part[], { origin, prefix }: Place): ModelReply {
  const last = parts.findLastIndex(isThinking);
  if (last < 0) return reply;
  // A call goes back under our id, by which events name it, unless later thinking is bound to Claude's.
  const kept = parts.map((part, index) =>
    part.type === "tool_use" && index > last ? { type: part.type } : part,
  );
  return { ...reply, native: { origin, fields: { seal: sealOf(reply, prefix), parts: kept } } };
}

/**
 * The API refuses thinking if anything before it has changed, as after a summary, a clip or a change of tools.
 * Such a reply goes without its thinking, as does another model's.
 */
export function partsOf(reply: Reply, { origin, prefix }: Place): readonly Part[] {
  const own = reply.native?.origin === origin ? readLayout(reply.native) : undefined;
  if (own && own.seal === sealOf(reply, prefix)) return own.parts;
  return [
    { type: "text", start: 0, end: reply.text.length },
    ...reply.calls.map((): Part => ({ type: "tool_use" })),
  ];
}
