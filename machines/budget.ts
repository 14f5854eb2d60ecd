import { z } from "zod";
import { SafepointError } from "../base/error.ts";

/** How many tokens, in and out, may be used: in all, or in each period of `perMs`. */
export interface Budget {
  tokens: number;
  perMs?: number | undefined;
  /** With `tenant`, all agents of one tenant share it, of any kind and on any worker. Default: each `agent` has its own. */
  scope?: "agent" | "tenant" | undefined;
}

export const budgetSchema = z.strictObject({
  tokens: z.number().min(0),
  perMs: z.int().positive().optional(),
  scope: z.enum(["agent", "tenant"]).optional(),
});

/** The tokens used in all, and in the period that began at `since`. */
export const spentSchema = z.object({ total: z.number(), period: z.number(), since: z.number() });
export type Spent = z.infer<typeof spentSchema>;

export const nothingSpent = (): Spent => ({ total: 0, period: 0, since: 0 });

/** Starts a new period if the last is over. */
export function renew(spent: Spent, perMs: number | undefined, now: number): void {
  if (perMs !== undefined && now >= spent.since + perMs) Object.assign(spent, { period: 0, since: now });
}

/** Throws if the budget is spent. A call's cost is known only afterwards, so the last one may go over. */
export function checkBudget(spent: Spent, { tokens, perMs, scope }: Budget, now: number): void {
  renew(spent, perMs, now);
  if ((perMs === undefined ? spent.total : spent.period) < tokens) return;
  const remedy =
    perMs === undefined
      ? "Raise its budget."
      : `It renews at ${new Date(spent.since + perMs).toISOString()}.`;
  throw new SafepointError(
    "budget_spent",
    `The ${scope ?? "agent"} has used its budget of ${tokens} tokens. ${remedy}`,
  );
}

export function spend(spent: Spent, tokens: number): void {
  spent.total += tokens;
  spent.period += tokens;
}
