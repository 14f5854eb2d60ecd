import { randomUUID } from "node:crypto";
import { fromPromise, type PromiseActorLogic } from "xstate";
import type { AgentHandle, Envelope, Outcome } from "../../actors/index.ts";

/**
 * XState actor logic that asks an agent. Its input is an event and its output the outcome; stopping it halts that event.
 *
 * Every outcome goes to `onDone`, so check its `status`. `onError` gets what `ask` throws. A restored machine
 * invokes its actors again: give the input an `id`, and the agent acts on it only once. Use a new id each time
 * that the machine enters the state. If the runtime has closed, the halt is dropped, and the next worker goes on.
 *
 * @example
 * setup({ actors: { writer: fromAgent(runtime.agent("writer", "alice")) } }).createMachine({
 *   initial: "drafting",
 *   states: {
 *     drafting: { invoke: { src: "writer", input: "Draft a reply.", onDone: "done" }, on: { cancel: "done" } },
 *     done: { type: "final" },
 *   },
 * });
 */
export function fromAgent(agent: AgentHandle): PromiseActorLogic<Outcome, string | Envelope> {
  return fromPromise(async ({ input, signal }) => {
    const event = typeof input === "string" ? { content: input } : input;
    const id = event?.id ?? randomUUID();
    // It is sent synchronously, which puts it before any event of the next state.
    // The actor has stopped by the time that a halt can fail, so nobody is left to tell.
    const halt = (): void =>
      void agent.interrupt(undefined, { source: event?.source, withdraws: id }).catch(() => {});
    signal.addEventListener("abort", halt);
    try {
      return await agent.ask(event, { id });
    } finally {
      signal.removeEventListener("abort", halt);
    }
  });
}
