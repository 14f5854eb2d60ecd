import { z } from "zod";
import type { TraceHeaders } from "../../base/trace.ts";
import { traceSchema } from "../../base/trace.ts";
import type { Call } from "../../machines/context.ts";

export const lineageSchema = z.object({
  /** The newest turn or interrupt. */
  latest: traceSchema.optional(),
  /** What that turn is a child of. */
  cause: traceSchema.optional(),
  /** The span that each call's letters and late results follow from. */
  calls: z.array(z.tuple([z.string(), traceSchema])),
});
export type StoredLineage = z.infer<typeof lineageSchema>;

/** The spans that an agent's later work follows from. The journal keeps them, so a trace outlives the agent's stay. */
export class Lineage {
  #turn: Omit<StoredLineage, "calls">;
  readonly #calls: Map<string, TraceHeaders>;
  #changed = false;

  constructor({ calls, ...turn }: StoredLineage = { calls: [] }) {
    this.#turn = turn;
    this.#calls = new Map(calls);
  }

  get turn(): Omit<StoredLineage, "calls"> {
    return this.#turn;
  }

  set turn(turn: Omit<StoredLineage, "calls">) {
    this.#changed ||= turn.latest !== this.#turn.latest;
    this.#turn = turn;
  }

  ofCall(id: string | undefined): TraceHeaders | undefined {
    return id === undefined ? undefined : this.#calls.get(id);
  }

  setCall(id: string, span: TraceHeaders | undefined): void {
    if (!span) return;
    this.#calls.set(id, span);
    this.#changed = true;
  }

  /** What a journal entry must hold, if anything. It forgets the calls that the agent has forgotten. */
  save(calls: readonly Call[], snapshot: boolean): StoredLineage | undefined {
    if (!this.#changed && !(snapshot && this.#turn.latest)) return undefined;
    this.#changed = false;
    const known = new Set(calls.map(({ id }) => id));
    for (const id of this.#calls.keys()) if (!known.has(id)) this.#calls.delete(id);
    return { ...this.#turn, calls: [...this.#calls] };
  }
}
