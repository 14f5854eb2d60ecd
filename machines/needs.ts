// What `find` shows of an agent. Each journal entry carries it, so one read tells it.
import { z } from "zod";
import { addressSchema } from "../base/address.ts";
import { awaitsApproval, type StoredContext, stateSchema } from "./context.ts";
import type { Entry } from "./entry.ts";
import type { RestoredState } from "./journal/replay.ts";

export const needSchema = z.enum(["parked", "failed", "approval", "question", "provider"]);
/**
 * Why an agent may need an operator: it is `parked`, its last turn `failed`, or it waits for an `approval`, for the
 * answer to a `question`, or for its model's `provider`.
 */
export type Need = z.infer<typeof needSchema>;

export const overviewSchema = z.object({
  state: stateSchema,
  needs: z.array(needSchema),
  parent: addressSchema.optional(),
});
export type Overview = z.infer<typeof overviewSchema>;

type Known = Pick<RestoredState, "state" | "context" | "trajectory" | "damage">;

export function overviewOf({ state, context, trajectory, damage }: Known, waitsForModel: boolean): Overview {
  const { parked, turning, calls, inquiries, parent } = context;
  const needs: Need[] = [];
  if (parked) needs.push("parked");
  if (damage || (!turning && lastFailure(trajectory.entries))) needs.push("failed");
  if (calls.some(awaitsApproval) || inquiries.some(({ approval, forwarded }) => approval && !forwarded))
    needs.push("approval");
  if (awaitsAnswer(context)) needs.push("question");
  if (waitsForModel) needs.push("provider");
  return parent ? { state, needs, parent: { kind: parent.kind, name: parent.name } } : { state, needs };
}

/** Whether the agent, or one of its descendants, has put a question to a person. */
export const awaitsAnswer = ({ inquiries }: StoredContext): boolean =>
  inquiries.some(({ question, forwarded }) => question && !forwarded);

/** What has ended the last turn, if that failed. The trajectory tells, so a reset or a rewind clears it, and agents of every format have it. */
export function lastFailure(entries: readonly Entry[]): Extract<Entry, { type: "failure" }> | undefined {
  const last = entries.findLast(isOfTurn);
  return last?.type === "failure" && !last.omitted ? last : undefined;
}

const isOfTurn = (entry: Entry): boolean =>
  entry.type === "failure" ||
  entry.type === "assistant" ||
  (entry.type === "events" && entry.items.some(({ note }) => !note));
