import type { z } from "zod";
import type { ErrorCode } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import type { Chore, StoredContext } from "../../machines/context.ts";
import type { AgentEvent } from "../../machines/event.ts";
import type { Agent } from "../agent/agent.ts";
import { whenContext } from "../agent/when-context.ts";

export type ChoreOf<Data> = Omit<Chore, "data" | "type"> & { data: Data };

/** One sort of chore: something that is stored with an agent, and runs when it is due. */
export interface ChoreType<Data> {
  readonly name: string;
  readonly schema: z.ZodType<Data>;
  /** For the `error` output, if it throws. Default: `hook_failed`. */
  readonly errorCode?: ErrorCode;
  /** The limit on one run. Default: `toolMs`. */
  readonly limit?: "hookMs";
  /** It goes on when a sub-agent's task has ended. */
  readonly outlivesTask?: boolean;
  /**
   * It is called once the journal has the chore, and again if its owner dies first. What it returns is
   * stored as one change: the chore's next time (without one it is dropped), its data, and an event.
   */
  run(agent: Agent, chore: ChoreOf<Data>, signal: AbortSignal): Promise<Sequel<Data>>;
  /** When to try again after `run` has thrown. Default: never. */
  afterFailure?(agent: Agent, data: Data): number | "never" | undefined;
  /** Undoes what it has set up outside the agent. */
  end?(agent: Agent, data: Data): Promise<void>;
}

export interface Sequel<Data> {
  when?: number | "never" | undefined;
  data?: Data;
  event?: AgentEvent | undefined;
}

export function putChore<Data>(agent: Agent, type: ChoreType<Data>, chore: ChoreOf<Data>): void {
  const { name, outlivesTask } = type;
  const data = JSON.parse(JSON.stringify(type.schema.parse(chore.data))) as Json;
  agent.send({ type: "chore.put", chore: { ...chore, type: name, data, outlivesTask } });
  agent.journal.touch();
}

export function dropChore(agent: Agent, id: string): void {
  agent.send({ type: "chore.drop", id });
  agent.journal.touch();
}

/** It leaves out a record whose data the schema refuses, which another release has written. */
export const choresOf = <Data>(
  agent: { context(): StoredContext },
  type: ChoreType<Data>,
  id?: string,
): ChoreOf<Data>[] =>
  agent
    .context()
    .chores.filter((chore) => chore.type === type.name && (id === undefined || chore.id === id))
    .flatMap((chore) => {
      const parsed = type.schema.safeParse(chore.data);
      return parsed.success ? { ...chore, data: parsed.data } : [];
    });

/** Resolves once no chore that `matches` is running. */
export const choreEnded = (agent: Agent, matches: (chore: Chore) => boolean): Promise<void> | undefined =>
  whenContext(agent, ({ chores }) => !chores.some((chore) => chore.when === "now" && matches(chore)));

const FIRST_RETRY_MS = 5000;
const GIVE_UP_MS = 86_400_000;

/** For a fault in the developer's own functions: the wait doubles, since it is as long as all before it. */
export function retryAfter({ clock }: Agent, since: number): number | undefined {
  const age = clock.now() - since;
  return age < GIVE_UP_MS ? clock.now() + Math.max(age, FIRST_RETRY_MS) : undefined;
}
