import { messageOf } from "../base/error.ts";
import type { StandardSchema } from "../base/schema/input-schema.ts";
import { explain } from "../base/validation.ts";
import type { StoredContext } from "./context.ts";
import type { Metadata } from "./event.ts";
import { merge } from "./rules/metadata.ts";

/** What would be wrong with the agent's metadata once the unread events, and then this patch, had taken effect. */
export function problemWithMetadata(
  { metadata, unreadMetadata }: StoredContext,
  { patch, bytes, schema }: { patch: Metadata; bytes: number; schema: StandardSchema | undefined },
): string | undefined {
  const merged = merge(metadata, [...unreadMetadata.map((each) => each.patch), patch]);
  if ([merged, patch].some((each) => Buffer.byteLength(JSON.stringify(each)) > bytes))
    return `over ${bytes} bytes (limits.metadataBytes).`;
  try {
    const verdict = schema?.["~standard"].validate(structuredClone(merged));
    if (!(verdict instanceof Promise)) return verdict?.issues && explain(verdict);
    verdict.catch(() => {});
    return "the definition's schema threw, or is async. It must give its verdict at once.";
  } catch (error) {
    return `the definition's schema threw: ${messageOf(error)}`;
  }
}
