// A plugin's records are kept in the chart's context, which knows only when each is due.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import { SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { writeJson } from "../../base/json.ts";
import { explain, readOptions } from "../../base/validation.ts";
import type { StoredRecord } from "../../machines/context.ts";
import type { Agent } from "../agent/agent.ts";
import type { Plugin, PluginRecord } from "./plugin.ts";

/** Throws unless the plugin's schema accepts the data. Without a schema, it returns a copy. */
function check<Data>({ name, schema }: Plugin<Data>, data: unknown): Data {
  if (!schema) return structuredClone(data) as Data;
  const result = schema["~standard"].validate(structuredClone(data));
  if (result instanceof Promise) {
    result.catch(() => {});
    throw new SafepointError("invalid_config", `The schema of the plugin ${name} must be synchronous.`);
  }
  if (!result.issues) return result.value;
  throw new SafepointError("invalid_request", `Bad record for the plugin ${name}. ${explain(result)}`);
}

const idOf = ({ id, key }: StoredRecord): string => key ?? id;

/** A record that is running, or that was when its agent was parked, has the time that it was due. */
function timeOf({ when, due = 0, suspended }: StoredRecord): number | undefined {
  if (typeof when === "number") return when;
  return when === "now" || suspended ? due : undefined;
}

/** The record as its plugin sees it, or nothing if the schema refuses it. */
export function readStored<Data>(plugin: Plugin<Data>, stored: StoredRecord): PluginRecord<Data> | undefined {
  const at = timeOf(stored);
  try {
    return { id: idOf(stored), data: check(plugin, stored.data), ...(at !== undefined && { at }) };
  } catch {
    return undefined;
  }
}

export const recordsIn = <Data>(
  stored: readonly StoredRecord[],
  plugin: Plugin<Data>,
): PluginRecord<Data>[] =>
  stored.flatMap((each) => (each.type === plugin.name && !each.ending && readStored(plugin, each)) || []);

/** In milliseconds, up to the last that a `Date` holds. */
export const timeSchema = z.number().max(8.64e15);

const recordSchema = z.strictObject({ id: z.string().min(1), data: z.unknown(), at: timeSchema.optional() });

/** One plugin's records in one agent. */
export class Records<Data> {
  readonly #agent: Pick<Agent, "context" | "send" | "clock" | "limits">;
  readonly #plugin: Plugin<Data>;

  constructor(agent: Agent, plugin: Plugin<Data>) {
    this.#agent = agent;
    this.#plugin = plugin;
  }

  list(): PluginRecord<Data>[] {
    return recordsIn(this.#agent.context().chores, this.#plugin);
  }

  get(id: string): PluginRecord<Data> | undefined {
    const stored = this.#find(id);
    return stored && !stored.ending ? readStored(this.#plugin, stored) : undefined;
  }

  put(
    record: PluginRecord<Data>,
    { endsRun, failures }: { endsRun?: boolean; failures?: number } = {},
  ): void {
    const { name, outlivesTask, holdsTask, alarm } = this.#plugin;
    const { id, at } = readOptions(`a record of the plugin ${name}`, recordSchema, record);
    if (at !== undefined && !alarm)
      throw new SafepointError(
        "invalid_config",
        `The plugin ${name} has no alarm, so its records take no \`at\`.`,
      );
    const data: Json = JSON.parse(writeJson(record.data) ?? "null");
    check(this.#plugin, data);
    const { send, clock } = this.#agent;
    const old = this.#find(id);
    if (old && !old.ending && !old.unreadable && at === timeOf(old) && !endsRun) {
      send({ type: "plugin.put", record: { ...old, data } });
      return;
    }
    // An alarm that asks to run again at once waits for the bus, or it could starve the process.
    const time =
      at !== undefined && at <= clock.now() && !endsRun
        ? { when: "now" as const, due: at }
        : { when: at ?? ("never" as const) };
    const keys = old ? { id: old.id, key: old.key } : this.#newKeys(id);
    const stored = { ...keys, type: name, data, ...time, outlivesTask, holdsTask, failures };
    send({ type: "plugin.put", record: stored, restarts: true });
  }

  delete(id: string): void {
    const stored = this.#find(id);
    if (!stored || stored.ending) return;
    if (this.#plugin.cleanup)
      this.#agent.send({ type: "plugin.put", record: { ...stored, when: "now", ending: true } });
    else this.#agent.send({ type: "plugin.drop", id: stored.id });
  }

  #find(id: string): StoredRecord | undefined {
    return this.#agent.context().chores.find((each) => each.type === this.#plugin.name && idOf(each) === id);
  }

  /** The journal needs ids that are unique across plugins. */
  #newKeys(id: string): Pick<StoredRecord, "id" | "key"> {
    const { chores } = this.#agent.context();
    const { records } = this.#agent.limits;
    const { name } = this.#plugin;
    if (chores.length >= records && chores.filter(({ type }) => type === name).length >= records) {
      const problem = `The plugin ${name} may keep ${records} records for one agent (limits.records). Delete one first.`;
      throw new SafepointError("invalid_request", problem);
    }
    return chores.some((other) => other.id === id) ? { id: randomUUID(), key: id } : { id };
  }
}
