import { z } from "zod";
import type { TraceHeaders } from "../../base/trace.ts";
import { traceSchema } from "../../base/trace.ts";

export const spanLinksSchema = z.object({
  /** The newest turn or interrupt. */
  latest: traceSchema.optional(),
  /** What that turn is a child of. */
  cause: traceSchema.optional(),
  /** The span that each call's messages and late results follow from. */
  calls: z.array(z.tuple([z.string(), traceSchema])),
});
export type StoredSpanLinks = z.infer<typeof spanLinksSchema>;

/** The spans that an agent's later work follows from. The journal keeps them, so a trace goes on after the agent has left memory. */
export class SpanLinks {
  #turn: Omit<StoredSpanLinks, "calls">;
  readonly #calls: Map<string, TraceHeaders>;
  #changed = false;

  constructor({ calls, ...turn }: StoredSpanLinks = { calls: [] }) {
    this.#turn = turn;
    this.#calls = new Map(calls);
  }

  get turn(): Omit<StoredSpanLinks, "calls"> {
    return this.#turn;
  }

  set turn(turn: Omit<StoredSpanLinks, "calls">) {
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
  save(calls: readonly { id: string }[], snapshot: boolean): StoredSpanLinks | undefined {
    if (!this.#changed && !(snapshot && this.#turn.latest)) return undefined;
    this.#changed = false;
    const known = new Set(calls.map(({ id }) => id));
    for (const id of this.#calls.keys()) if (!known.has(id)) this.#calls.delete(id);
    return { ...this.#turn, calls: [...this.#calls] };
  }
}
