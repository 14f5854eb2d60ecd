import { z } from "zod";
import { explain } from "../../../base/validation.ts";
import type { RouterCase } from "../case.ts";
import type { DataSet } from "./data-set.ts";

const wordsSchema = z.string().trim().min(1);
const typeSchema = z.enum(["addition", "modification", "retraction"]);

const tasksSchema = z.array(
  z.object({
    task_id: z.number(),
    transformed_initial_intent: wordsSchema,
    updates: z.array(wordsSchema),
    updates_type: z.array(z.string().trim().toLowerCase().pipe(typeSchema)).nullish(),
  }),
);

/** Only the mixed file gives each message's type. The others have it in their names. */
const FILE_TYPES: Record<string, z.infer<typeof typeSchema>> = {
  update: "addition",
  modification: "modification",
  retraction: "retraction",
};

/** The mapping is ours. Each message changes the task and none drops it, so `cancel` is always wrong. */
export const interruptBench: DataSet = {
  name: "InterruptBench",
  files: /^\d+(update|modification|retraction|mixed)\.json$/i,
  example: "1update.json",
  casesIn(text, name) {
    const tasks = tasksSchema.safeParse(JSON.parse(text));
    if (!tasks.success) throw new Error(explain(tasks.error));
    const fileType = FILE_TYPES[name.replace(/^\d+/, "").toLowerCase()];
    return tasks.data.flatMap(({ task_id, transformed_initial_intent, updates, updates_type }) =>
      updates.map((message, index): RouterCase => {
        const type = updates_type?.[index] ?? fileType;
        if (!type) throw new Error(`Task ${task_id} has no updates_type for its update ${index + 1}.`);
        const requests = [transformed_initial_intent, ...updates.slice(0, index)];
        return {
          id: `${name}-${task_id}-${index + 1}-${type}`,
          language: "en",
          work: { requests, writing: true, calls: [] },
          message,
          label: "preempt",
          alsoAccepted: type === "addition" ? ["queue"] : [],
        };
      }),
    );
  },
};
