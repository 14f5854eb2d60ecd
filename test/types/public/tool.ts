import { defineTool, type Identity, type Json, type Tool, type ToolContext } from "safepoint";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const about = { name: "work", description: "" };

// `run`, `cancel` and `needsApproval` get the schema's output.
const tool = defineTool({
  ...about,
  input: z.object({ count: z.string().transform(Number), note: z.string().default("") }),
  needsApproval: (input) => expectTypeOf(input.count).toEqualTypeOf<number>(),
  cancel: (input) => expectTypeOf(input.count).toEqualTypeOf<number>(),
  run(input, context) {
    expectTypeOf(input).toEqualTypeOf<{ count: number; note: string }>();
    expectTypeOf(context).toEqualTypeOf<ToolContext>();
  },
});
tool satisfies Tool;

// @ts-expect-error The schema has no such field.
defineTool({ ...about, input: z.object({ count: z.number() }), run: ({ total }) => total });
// @ts-expect-error `run` cannot ask for another type than the schema gives.
defineTool({ ...about, input: z.object({ count: z.string() }), run: (input: { count: number }) => input });
// @ts-expect-error `run` is required.
defineTool(about);

declare const context: ToolContext;

// The kernel's members.
expectTypeOf(context.signal).toEqualTypeOf<AbortSignal>();
expectTypeOf(context.spawn({ agent: "researcher", task: "Look." })).toEqualTypeOf<Promise<Json>>();

// The members that the built-in plugins add.
context.timers.set({ id: "tea", at: context.now() + 1, note: "Tea.", timezone: "UTC" });
expectTypeOf(context.timers.cancel("tea")).toEqualTypeOf<boolean>();
expectTypeOf(context.tell({ text: "Done." })).toEqualTypeOf<Promise<string>>();
expectTypeOf(context.identity()).toEqualTypeOf<Promise<Identity>>();
expectTypeOf(context.subscriptions.connect("github")).toEqualTypeOf<Promise<void>>();
// @ts-expect-error A timer needs a time.
context.timers.set({ id: "tea", note: "Tea.", timezone: "UTC" });
// @ts-expect-error There is no such urgency.
context.tell({ text: "Done.", urgency: "whenever" });
// @ts-expect-error No plugin adds this.
context.calendar;
