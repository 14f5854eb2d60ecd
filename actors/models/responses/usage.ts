import { asNumber, asObject, type JsonObject } from "../api/json.ts";
import type { ModelReply, Usage } from "../model.ts";

export function usageOf(response: JsonObject): Usage | undefined {
  const usage = asObject(response.usage);
  const inputTokens = asNumber(usage?.input_tokens);
  const outputTokens = asNumber(usage?.output_tokens);
  if (inputTokens === undefined || outputTokens === undefined) return undefined;
  const cachedTokens = asNumber(asObject(usage?.input_tokens_details)?.cached_tokens);
  return { inputTokens, outputTokens, ...(cachedTokens !== undefined && { cachedTokens }) };
}

/** Adds what an earlier response cost. If the reply's own cost is unknown, so is the sum. */
export function withEarlierUsage(reply: ModelReply, earlier: Usage | undefined): ModelReply {
  const { usage } = reply;
  if (!usage || !earlier) return reply;
  const knowsCache = (usage.cachedTokens ?? earlier.cachedTokens) !== undefined;
  return {
    ...reply,
    usage: {
      inputTokens: usage.inputTokens + earlier.inputTokens,
      outputTokens: usage.outputTokens + earlier.outputTokens,
      ...(knowsCache && { cachedTokens: (usage.cachedTokens ?? 0) + (earlier.cachedTokens ?? 0) }),
    },
  };
}
