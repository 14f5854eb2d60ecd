import { defineAgent, type Json, type Model, type Plugin, type PluginRecord } from "safepoint";
import { expectTypeOf } from "vitest";
import { z } from "zod";

type Reminder = { note: string; count: number };

const reminders: Plugin<Reminder> = {
  name: "reminders",
  schema: z.object({ note: z.string(), count: z.number().default(0) }),
  alarm({ data, at }, agent) {
    expectTypeOf(data).toEqualTypeOf<Reminder>();
    expectTypeOf(at).toEqualTypeOf<number>();
    expectTypeOf(agent.records.list()).toEqualTypeOf<PluginRecord<Reminder>[]>();
    expectTypeOf(agent.for(notes).records.get("first")?.data).toEqualTypeOf<string | undefined>();
    return { next: "keep", data: { ...data, count: data.count + 1 } };
  },
  on: {
    created(_, agent) {
      agent.records.put({ id: "tea", data: { note: "Tea.", count: 0 } });
      // @ts-expect-error It is not this plugin's data.
      agent.records.put({ id: "tea", data: "Tea." });
    },
    callEnded: (event) => expectTypeOf(event.callId).toEqualTypeOf<string>(),
    reply: (output) => expectTypeOf(output.type).toEqualTypeOf<"reply">(),
  },
  commands: { add: (body) => expectTypeOf(body).toEqualTypeOf<Json>() },
  queries: { notes: (_, records) => records.map(({ data }) => data.note) },
};

const notes: Plugin<string> = { name: "notes" };

// @ts-expect-error The schema gives other data.
({ name: "notes", schema: z.number() }) satisfies Plugin<string>;
// @ts-expect-error The alarm gives other data.
({ name: "notes", alarm: () => ({ next: "keep", data: 1 }) }) satisfies Plugin<string>;
// @ts-expect-error An alarm must say what becomes of its record.
({ name: "notes", alarm: () => ({}) }) satisfies Plugin<string>;
// @ts-expect-error There is no such event.
({ name: "notes", on: { started() {} } }) satisfies Plugin;

// Plugins for different data go in one list.
declare const model: Model;
declare const untyped: Plugin;
defineAgent({ name: "assistant", model, plugins: [reminders, notes, untyped, { name: "inline" }] });
