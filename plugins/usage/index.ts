// The feed of usage. Each record is stored in the journal entry of its `usage` output, and stays until it is handed over.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Plugin, PluginHost } from "../../actors/index.ts";
import { addressSchema } from "../../base/address.ts";
import { sleep } from "../../base/clock.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";

declare module "../../actors/index.ts" {
  interface RuntimeOptions {
    /**
     * Gets each request to a model by this worker's agents, at least once: use `id` to drop a repeat. If it throws,
     * or the worker dies, it is called again.
     */
    onUsage?: ((usage: UsageRecord, context: { signal: AbortSignal }) => unknown) | undefined;
  }
}

const count = z.number().optional();

const recordSchema = z.object({
  id: z.string(),
  at: z.string(),
  address: addressSchema,
  root: addressSchema,
  metadata: z.record(z.string(), z.json()),
  purpose: z.string(),
  model: z.string().optional(),
  inputTokens: count,
  outputTokens: count,
  cachedTokens: count,
  cacheWriteTokens: count,
  reasoningTokens: count,
  stopped: z.boolean().optional(),
  estimated: z.boolean().optional(),
});
/** A `usage` output, with whose it is. */
export type UsageRecord = z.infer<typeof recordSchema>;

type Handler = (usage: UsageRecord, context: { signal: AbortSignal }) => unknown;

/** What a deleted agent had not handed over is a shared value in this group. */
const orphansOf = (kind: string): string => `usage of ${kind}`;
const RETRY = { firstMs: 5000, maxMs: 3_600_000 };
const ORPHANS_EVERY_MS = 60_000;

async function handOverOrphans(host: PluginHost, onUsage: Handler): Promise<void> {
  const { shared, kind, signal } = host;
  for (const value of await shared.values(orphansOf(kind))) {
    const usage = recordSchema.parse(value);
    await onUsage(usage, { signal });
    await shared.set(orphansOf(kind), usage.id, undefined);
  }
}

async function watchOrphans(host: PluginHost, onUsage: Handler): Promise<void> {
  const { clock, signal, report } = host;
  while (!signal.aborted) {
    await handOverOrphans(host, onUsage).catch((error: unknown) => signal.aborted || report(error));
    await sleep(clock, ORPHANS_EVERY_MS, signal).catch(() => {});
  }
}

/** A record's data is `null` once it has been handed over. */
export function usagePlugin(onUsage: Handler): Plugin<UsageRecord | null> {
  let host: PluginHost | undefined;
  return {
    name: "usage-feed",
    schema: recordSchema.nullable(),
    outlivesTask: true,
    start(given) {
      host = given;
      given.onServing(async () => void watchOrphans(given, onUsage));
    },
    on: {
      usage(output, { address, root, metadata, records, now }) {
        const data = recordSchema.parse({ ...output, id: randomUUID(), address, root, metadata });
        records.put({ id: data.id, data, at: now() });
      },
    },
    async alarm(record, agent, signal) {
      const { data } = record;
      if (!data) return { next: "delete" };
      try {
        await agent.withTimeout({ ms: agent.limits.hookMs, signal }, (own) => onUsage(data, { signal: own }));
      } catch (error) {
        // It is logged and not thrown, since an `error` output would show in the person's chat.
        if (!signal.aborted)
          host?.report(
            new SafepointError(
              "hook_failed",
              `onUsage failed, and will be called again: ${messageOf(error)}`,
              { cause: error },
            ),
          );
        const age = agent.now() - Date.parse(data.at);
        return { next: agent.now() + Math.min(Math.max(age, RETRY.firstMs), RETRY.maxMs) };
      }
      agent.records.put({ ...record, data: null });
      return { next: "delete" };
    },
    async cleanup({ data }, { address, shared }) {
      if (data) await shared.set(orphansOf(address.kind), data.id, data as Json);
    },
  };
}
