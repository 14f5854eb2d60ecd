import { z } from "zod";
import { backoff } from "../../base/backoff.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import { readOptions } from "../../base/validation.ts";
import type { StoredRecord } from "../../machines/context.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import { prepareInjection } from "../inbox/admission.ts";
import type { Plugin, PluginRecord } from "./plugin.ts";
import { decodePluginEvent } from "./plugin-agent.ts";
import { Records, readStored, timeSchema } from "./records.ts";

const RETRY = { firstMs: 5000, maxMs: 6 * 3_600_000 };
const UNREADABLE_RETRY = { firstMs: 60_000, maxMs: 3_600_000 };

const resultSchema = z.strictObject({
  next: z
    .union([timeSchema, z.enum(["keep", "delete"])], 'expected a time in milliseconds, "keep" or "delete"')
    .default("keep"),
  data: z.unknown().optional(),
  event: z.looseObject({}, "expected an event, such as { content }").nullish(),
});

interface Run {
  stored: StoredRecord;
  plugin: Plugin<unknown>;
  record: PluginRecord<unknown>;
}

const findStored = (agent: Agent, id: string): StoredRecord | undefined =>
  agent.context().chores.find((each) => each.id === id);

/** Runs a plugin's `alarm` or `cleanup` for one record, once the journal has it. */
export function runAlarm(agent: Agent, id: string): void {
  const { jobs, journal, inbox, plugins } = agent;
  jobs.start(`record ${id}`, async (signal) => {
    await journal.sync();
    // An unread command may cancel the record.
    if (inbox.isBehind) await new Promise<void>((resolve) => inbox.whenCurrent(resolve));
    const stored = findStored(agent, id);
    if (signal.aborted || stored?.when !== "now") return;
    const plugin = plugins.named(stored.type);
    const record = plugin && readStored(plugin, stored);
    if (plugin && record && (plugin.alarm || stored.ending)) callPlugin(agent, { stored, plugin, record });
    else postpone(agent, stored);
  });
}

export const abortAlarm = ({ jobs }: Agent, id: string): void => jobs.abort(`record ${id}`);

function callPlugin(agent: Agent, run: Run): void {
  const { stored, plugin, record } = run;
  const view = agent.plugins.viewFor(plugin);

  function failed(error: unknown): void {
    emitError(agent, asSafepointError(error, "hook_failed"), `The ${plugin.name} ${record.id} failed.`);
    const failures = (stored.failures ?? 0) + 1;
    const retryAt = agent.clock.now() + backoff(failures, RETRY);
    try {
      conclude(agent, run, { result: { next: plugin.afterFailure?.(record, view) ?? retryAt }, failures });
    } catch (second) {
      agent.report(second);
      conclude(agent, run, { result: { next: retryAt }, failures });
    }
  }

  agent.jobs.run(`record ${stored.id}`, {
    ms: agent.limits.toolMs,
    work: async (signal) =>
      stored.ending
        ? plugin.cleanup?.(record, view)
        : plugin.alarm?.({ ...record, at: record.at ?? 0 }, view, signal),
    done(result) {
      try {
        conclude(agent, run, { result });
      } catch (error) {
        failed(error);
      }
    },
    failed,
  });
}

/** Stores the result of a run. If the result is not valid, it throws and changes nothing. */
function conclude(
  agent: Agent,
  { stored, plugin, record }: Run,
  ended: { result: unknown; failures?: number },
): void {
  const current = findStored(agent, stored.id);
  if (!current) return;
  if (stored.ending) {
    // Otherwise the plugin has put the record again meanwhile.
    if (current.ending) agent.send({ type: "plugin.drop", id: stored.id });
    return;
  }
  const result = readOptions(`the result of ${plugin.name}'s alarm`, resultSchema, ended.result ?? {});
  const { next, data = current.data } = result;
  const inject = result.event && prepareInjection(agent, decodePluginEvent(plugin, result.event));
  const records = new Records(agent, plugin);
  // Otherwise the plugin has given the record another time meanwhile, and that stands.
  if (current.when === "now") {
    if (next === "delete") records.delete(record.id);
    else
      records.put(
        { id: record.id, data, at: next === "keep" ? undefined : next },
        { ...ended, endsRun: true },
      );
  }
  inject?.();
}

/** For an agent that has just been loaded: reports the records that this worker cannot read, even if none is due. */
export function checkRecords(agent: Agent): void {
  for (const stored of agent.context().chores) {
    if (stored.unreadable || stored.when === "now") continue;
    const plugin = agent.plugins.named(stored.type);
    if (!plugin || (plugin.schema && !readStored(plugin, stored))) setAside(agent, stored);
  }
}

/** Tries the record again later, perhaps on a worker that can read it. */
function postpone(agent: Agent, stored: StoredRecord): void {
  const now = agent.clock.now();
  const failures = (stored.failures ?? 0) + 1;
  setAside(agent, {
    ...stored,
    due: stored.due ?? now,
    failures,
    when: now + backoff(failures, UNREADABLE_RETRY),
  });
}

function setAside(agent: Agent, stored: StoredRecord): void {
  // One report is enough for a plugin that is missing, however many records it has.
  const isReported = agent.plugins.named(stored.type)
    ? stored.unreadable
    : agent.context().chores.some(({ type, unreadable }) => unreadable && type === stored.type);
  if (!isReported) {
    const error = new SafepointError(
      "unreadable_journal",
      `This worker cannot read the stored ${stored.type} ${JSON.stringify(stored.key ?? stored.id)} of ${agent.key}. ` +
        "It is kept until the agent is deleted. Run a worker with the release and the plugins that wrote it.",
    );
    agent.write({ output: { type: "error", code: error.code, message: error.message } });
    agent.report(error);
  }
  agent.send({ type: "plugin.put", record: { ...stored, unreadable: true } });
}
