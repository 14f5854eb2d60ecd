import type { Usage } from "../../actors/index.ts";

/** Keeps the counts that a server has sent. Without both totals the usage is unknown. */
export function usageFrom(counts: { [Name in keyof Usage]: unknown }): Usage | undefined {
  if (typeof counts.inputTokens !== "number" || typeof counts.outputTokens !== "number") return undefined;
  const sent = Object.entries(counts).filter(([, count]) => typeof count === "number");
  return Object.fromEntries(sent) as unknown as Usage;
}
