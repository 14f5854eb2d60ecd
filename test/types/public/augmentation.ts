// A user's plugin adds to `ToolContext` as the built-in ones do.
import { defineTool, type Plugin } from "safepoint";
import { expectTypeOf } from "vitest";

interface Notebook {
  write(text: string): void;
}

declare module "safepoint" {
  interface ToolContext {
    readonly notebook: Notebook;
  }
}

({
  name: "notebook",
  toolContext: {
    notebook: (agent, call) => ({ write: (text) => agent.records.put({ id: call.id, data: text }) }),
  },
}) satisfies Plugin<string>;
// @ts-expect-error It must make what it declared.
({ name: "notebook", toolContext: { notebook: () => "A notebook." } }) satisfies Plugin;
// @ts-expect-error It must declare what it makes.
({ name: "diary", toolContext: { diary: () => "A diary." } }) satisfies Plugin;

defineTool({
  name: "note",
  description: "",
  run(_, { notebook, callId, timers }) {
    expectTypeOf(notebook).toEqualTypeOf<Notebook>();
    // The kernel's members and the built-in plugins' are still there.
    expectTypeOf(callId).toEqualTypeOf<string>();
    expectTypeOf(timers.cancel("tea")).toEqualTypeOf<boolean>();
  },
});
