import { SafepointError } from "../../base/error.ts";
import { explain } from "../../base/validation.ts";
import { storedContextSchema } from "../../machines/context.ts";
import type { Patch } from "../../machines/patch.ts";
import { commitSchema } from "./replay.ts";

const newsSchema = commitSchema.extend({ context: storedContextSchema.partial() });

/**
 * Throws unless what an entry adds could be loaded again. Each value is checked where it comes from, so this is
 * the last resort: the agent goes on from its last entry, as after a crash, and is parked if it keeps happening.
 */
export function checkReadable(commit: { context: Patch }): void {
  const changes = Object.entries(commit.context).map(([field, change]) => [
    field,
    "set" in change ? change.set : change.put,
  ]);
  const news = { ...commit, context: Object.fromEntries(changes) };
  if (newsSchema.safeParse(news).success) return;
  // JSON mends some things, such as a key whose value is `undefined`.
  const { error } = newsSchema.safeParse(JSON.parse(JSON.stringify(news)));
  if (!error) return;
  throw new SafepointError(
    "unreadable_journal",
    `A change was not stored, since it could not be read back (${explain(error)}). Mend the model, tool, hook or clock that gave that value.`,
  );
}
