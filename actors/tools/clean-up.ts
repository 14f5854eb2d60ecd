import { z } from "zod";
import { messageOf } from "../../base/error.ts";
import { whenContext } from "../agent/when-context.ts";
import { resolveOption } from "../dynamic-options.ts";
import { type ChoreType, choreEnded } from "../plugin/records.ts";

/** Calls the tools' `onDelete`. It is apart from the hook's chore, so that a hook that hangs leaves no data behind. */
export const cleanUpChore: ChoreType<null> = {
  name: "clean-up",
  schema: z.null(),
  outlivesTask: true,
  async run(agent, _, signal) {
    await choreEnded(agent, ({ id }) => id.startsWith("onDelete:"));
    // Calls and children that are still stopping may yet write to what is about to be removed.
    await whenContext(agent, ({ stop }) => stop === null);
    const tools = await resolveOption(agent.definition, "tools", agent.ref);
    signal.throwIfAborted();
    const cleaners = [...new Set(tools.map(({ onDelete }) => onDelete))];
    const results = await Promise.allSettled(cleaners.map(async (clean) => clean?.(agent.ref())));
    const failures = results.flatMap((each) => (each.status === "rejected" ? [each.reason] : []));
    if (failures.length > 0) throw new AggregateError(failures, failures.map(messageOf).join(" "));
    return {};
  },
};
