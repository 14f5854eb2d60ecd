// The feed of usage. Each record is stored in the journal entry of its `usage` output, and stays until it is handed over.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Plugin, PluginHost } from "../../actors/index.ts";
import { addressSchema } from "../../base/address.ts";
import { sleep } from "../../base/clock.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { Jobs } from "../../base/jobs.ts";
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

const usageError = (cause: unknown): SafepointError =>
  new SafepointError("hook_failed", `onUsage failed, and will be called again: ${messageOf(cause)}`, {
    cause,
  });

/** What an agent has given up unsent, as at its delete, is a shared value in this group. */
const orphansOf = (kind: string): string => `usage of ${kind}`;
const RETRY = { firstMs: 5000, maxMs: 3_600_000 };
const ORPHANS_EVERY_MS = 60_000;

/** A record that fails, or hangs, does not hold up the others. The first failure is thrown at the end. */
async function handOverOrphans(host: PluginHost, onUsage: Handler): Promise<void> {
  const { shared, kind, signal } = host;
  const jobs = new Jobs(host.clock, host.report);
  const ms = host.limitsOf(kind).hookMs;
  const failures: unknown[] = [];
  for (const value of await shared.values(orphansOf(kind))) {
    signal.throwIfAborted();
    try {
      const usage = recordSchema.parse(value);
      await jobs.withTimeout({ ms, signal }, (own) => onUsage(usage, { signal: own }));
      await shared.set(orphansOf(kind), usage.id, undefined);
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw usageError(failures[0]);
}

async function watchOrphans(host: PluginHost, onUsage: Handler): Promise<void> {
  const { clock, signal, report } = host;
  while (!signal.aborted) {
    await handOverOrphans(host, onUsage).catch((error: unknown) => signal.aborted || report(error));
    await sleep(clock, ORPHANS_EVERY_MS, signal).catch(() => {});
  }
}

/** A record's data is `null` once it has been handed over. */
type UsagePlugin = Plugin<UsageRecord | null>;

/** On a worker with no `onUsage`, it leaves the records that it finds for one that has. */
const passingOn: UsagePlugin = {
  name: "usage-feed",
  schema: recordSchema.nullable(),
  outlivesTask: true,
  alarm: () => ({ next: "delete" }),
  async cleanup({ data }, { address, shared }) {
    if (data) await shared.set(orphansOf(address.kind), data.id, data as Json);
  },
};

export function usagePlugin(onUsage: Handler | undefined): UsagePlugin {
  if (!onUsage) return passingOn;
  let host: PluginHost | undefined;
  return {
    ...passingOn,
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
        if (!signal.aborted) host?.report(usageError(error));
        const age = agent.now() - Date.parse(data.at);
        return { next: agent.now() + Math.min(Math.max(age, RETRY.firstMs), RETRY.maxMs) };
      }
      agent.records.put({ ...record, data: null });
      return { next: "delete" };
    },
  };
}
