import { randomUUID } from "node:crypto";
import { fromPromise, type PromiseActorLogic } from "xstate";
import type { AgentHandle, Envelope, Outcome } from "../../actors/index.ts";

/**
 * XState actor logic that asks an agent. Its input is an event and its output the outcome; stopping it halts that event.
 *
 * Every outcome goes to `onDone`, so check its `status`. `onError` gets what `ask` throws. A restored machine
 * invokes its actors again: give the input an `id`, and the agent acts on it only once.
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
    const settled = new AbortController();
    // The actor has stopped by the time that a halt can fail, so nobody is left to tell.
    const halt = (): void =>
      void agent.interrupt(undefined, { source: event?.source, context: { target: id } }).catch(() => {});
    void haltOnStop(agent, { id, halt, stopped: signal, settled: settled.signal });
    try {
      return await agent.ask(event, { id });
    } finally {
      settled.abort();
    }
  });
}

/**
 * A halt stops all of an agent's work. So while the event is queued behind other work, the halt is held back
 * until that has settled. Otherwise it is sent synchronously, which puts it before any event of the next state.
 */
async function haltOnStop(
  agent: AgentHandle,
  options: { id: string; halt(): void; stopped: AbortSignal; settled: AbortSignal },
): Promise<void> {
  const { id, halt, stopped, settled } = options;
  const otherEvents = new Set<string>();
  let queued = false;
  let heldBack = false;
  const onStop = (): void => {
    heldBack = queued;
    if (!heldBack) halt();
  };
  stopped.addEventListener("abort", onStop, { signal: settled });
  try {
    const updates = agent.outputs({ signal: settled });
    // After a restore, the event may be in the queue already.
    queued = await isQueued(agent, id);
    for await (const update of updates) {
      if (update.type === "settled" && update.id === id) return;
      if (update.type === "input" && update.id !== id) otherEvents.add(update.id);
      else if (update.type === "settled") otherEvents.delete(update.id);
      const mayHaveMoved = queued && (update.type === "state" || update.type === "settled");
      if (mayHaveMoved || (update.type === "input" && update.id === id)) queued = await isQueued(agent, id);
      if (heldBack && !queued && update.type === "settled" && otherEvents.size === 0) return halt();
    }
  } catch {
    // The agent cannot be watched, and stopping is safer than going on. `ask` reports a fault that lasts.
    queued = false;
    if (heldBack && !settled.aborted) halt();
  }
}

async function isQueued(agent: AgentHandle, id: string): Promise<boolean> {
  const { state, waiting } = await agent.status();
  return (state === "thinking" || state === "tool-running") && waiting.includes(id);
}
