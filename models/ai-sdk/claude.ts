// Handles what Claude needs and its provider does not do. Other providers ignore options under `anthropic`.
import type { ModelRequest } from "../../actors/index.ts";
import { isWorthCaching } from "../anthropic/breakpoints.ts";
import { asNumber, asObject, type JsonObject } from "../shared/json.ts";
import type { Quirk } from "../shared/quirks.ts";
import type { CallOptions } from "./language-model.ts";

const SMALLEST_BUDGET = 1024;
const CACHE_MARK = { anthropic: { cacheControl: { type: "ephemeral" } } };

/** The setting, if Claude is told to think with a budget of tokens. */
function budgeted({ providerOptions }: CallOptions): JsonObject | undefined {
  const thinking = asObject(providerOptions.anthropic?.thinking);
  return thinking?.type === "enabled" ? thinking : undefined;
}

function withThinking(options: CallOptions, thinking: object): CallOptions {
  const anthropic = { ...options.providerOptions.anthropic, thinking } as JsonObject;
  return { ...options, reasoning: undefined, providerOptions: { ...options.providerOptions, anthropic } };
}

/** The provider adds the budget to `maxOutputTokens`, but a request's bound is on both together. */
export function withThinkingInside(bound: number, options: CallOptions): CallOptions {
  const thinking = budgeted(options);
  if (!thinking) return options;
  const budgetTokens = Math.min(asNumber(thinking.budgetTokens) ?? SMALLEST_BUDGET, Math.floor(bound / 2));
  if (budgetTokens < SMALLEST_BUDGET) return withThinking(options, { type: "disabled" });
  const maxOutputTokens = Math.min(options.maxOutputTokens ?? bound, bound - budgetTokens);
  return withThinking({ ...options, maxOutputTokens }, { ...thinking, budgetTokens });
}

/** With a budget, a turn's first reply must start with thinking. So a turn that another model began ends without. */
export const thinkingQuirk = (options: CallOptions): Quirk<CallOptions> => ({
  // Only the provider knows whether the `reasoning` setting means a budget. If so, a refusal shows it.
  on: budgeted(options) !== undefined,
  sign: /expected .?thinking|start with a thinking block/i,
  apply(body) {
    const { prompt } = body;
    // A user message that follows results joins them, so the turn goes on.
    const start = prompt.findLastIndex(
      ({ role }, index) => role === "assistant" && prompt[index + 1]?.role !== "tool",
    );
    const first = prompt.slice(start + 1).find(({ role }) => role === "assistant");
    const isLegal = first?.role !== "assistant" || first.content[0]?.type === "reasoning";
    return isLegal ? body : withThinking(body, { type: "disabled" });
  },
});

/** Marks the instructions, and the last message if a later request will repeat it. */
export function withCacheMarks(options: CallOptions, purpose: ModelRequest["purpose"]): CallOptions {
  // Cache marks of two lifetimes must come in a certain order, so add none if the user has set their own.
  if (options.providerOptions.anthropic?.cacheControl) return options;
  const last = isWorthCaching(purpose) ? options.prompt.at(-1) : undefined;
  const prompt = options.prompt.map((message) =>
    message.role === "system" || message === last ? { ...message, providerOptions: CACHE_MARK } : message,
  );
  return { ...options, prompt };
}
