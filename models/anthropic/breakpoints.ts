import type { ModelRequest } from "../../actors/index.ts";
import type { JsonObject } from "../shared/json.ts";
import type { WireMessage } from "./conversation.ts";

type Prompt = { tools: JsonObject[]; system: JsonObject[]; messages: WireMessage[] };

/** A cache write costs more than plain input, and no later request repeats the last message of these two. */
export const isWorthCaching = (purpose: ModelRequest["purpose"]): boolean =>
  purpose !== "router" && purpose !== "summary";

/**
 * Marks the ends of the tools, the system prompt and the last two user messages, in place. The earlier of those is
 * where the previous request ended: the API looks back only 20 blocks from a breakpoint, and one step may add more.
 */
export function addBreakpoints(
  { tools, system, messages }: Prompt,
  { cache, purpose }: { cache: true | "1h"; purpose: ModelRequest["purpose"] },
): void {
  const cache_control: JsonObject = { type: "ephemeral", ...(cache === "1h" && { ttl: cache }) };
  const last = isWorthCaching(purpose) ? messages.at(-1) : undefined;
  for (const blocks of [tools, system, messages.at(-3)?.content, last?.content]) {
    if (blocks?.length) blocks.push({ ...blocks.pop(), cache_control } as JsonObject);
  }
}
