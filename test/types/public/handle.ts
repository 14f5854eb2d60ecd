import type { AgentHandle, Delta, InboxItem, Json, Outcome, Output, Plugin, Runtime } from "safepoint";
import { expectTypeOf } from "vitest";

declare const runtime: Runtime;
declare const notes: Plugin<string>;
const agent = runtime.agent("assistant", "alice");

// The kernel's members.
expectTypeOf(agent).toEqualTypeOf<AgentHandle>();
expectTypeOf(agent.send({ content: { order: 7 } })).toEqualTypeOf<Promise<{ id: string; repeat?: true }>>();
expectTypeOf(agent.ask("Hello.")).toEqualTypeOf<Promise<Outcome>>();
expectTypeOf(agent.query(notes, "count")).toEqualTypeOf<Promise<Json>>();
// @ts-expect-error There is no such strategy.
agent.send("Hello.", { strategy: "shout" });

// The members that messaging adds.
expectTypeOf(agent.inbox()).toEqualTypeOf<Promise<InboxItem[]>>();
expectTypeOf(agent.mark({ id: "1", state: "delivered" })).toEqualTypeOf<Promise<void>>();
expectTypeOf(agent.answer({ id: "1", text: "Yes." })).toEqualTypeOf<Promise<void>>();
// @ts-expect-error A person cannot mark a message so.
agent.mark({ id: "1", state: "failed" });
// @ts-expect-error An answer needs its text.
agent.answer({ id: "1" });

// `type` narrows an output.
for await (const output of agent.outputs()) {
  expectTypeOf(output).toEqualTypeOf<Output | Delta>();
  if (output.type === "settled") expectTypeOf(output).toExtend<Outcome & { id: string; seq: number }>();
  if (output.type === "outgoing") expectTypeOf(output.message).toEqualTypeOf<InboxItem>();
  if (output.type === "error") expectTypeOf(output.message).toEqualTypeOf<string>();
  if (output.type === "plugin") output.data satisfies Json;
  // @ts-expect-error A delta is not stored, so it has no `seq`.
  if (output.type === "text") output.seq;
  // @ts-expect-error Not every output has text.
  output.text;
}
