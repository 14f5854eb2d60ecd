import { z } from "zod";
import type { AgentDefinition, Plugin, PluginAgent } from "../../actors/index.ts";
import { readDuration, readWith } from "../../base/time/reading.ts";
import type { Declaration } from "../declaration/index.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition<Meta> {
    /** Default: no agent is ever deleted unasked. */
    readonly expire?: Expiry;
  }
}

/** How long after its last event or output an agent is deleted, as in "30d". One with work or a timer never is. */
export interface Expiry {
  /** For any agent. */
  idle?: string | undefined;
  /** For a sub-agent whose task is over. Default: `idle`. */
  finished?: string | undefined;
}

const periodSchema = readWith(readDuration).nullish();

export const expirySchema = z.strictObject({ idle: periodSchema, finished: periodSchema }).nullish();

const RECORD = "expiry";
/** An agent that cannot expire is not woken more often than this, however short its period. */
const LEAST_WAIT_MS = 1000;
/** How long an old worker leaves an agent for one with the newer definition. */
const DEPLOY_MS = 60_000;

type Period = { ms: number };

/** An imported agent starts a new period, or a restored backup could be deleted at once. */
export const UNARMED = { data: { ms: 0 } satisfies Period };

/** An agent has one record, which turns leave alone. When that is due, the stored outputs tell how long it has been idle. */
export function expiryPlugin({ expire }: AgentDefinition, declaration: Declaration): Plugin<Period> {
  const { idle, finished } = expirySchema.parse(expire) ?? {};
  const periodOf = ({ root, address }: PluginAgent<Period>) =>
    root.name === address.name ? idle : (finished ?? idle);

  /** A new period counts from now, so a deploy with a wrong one can be undone before it deletes anything. */
  function arm(_: unknown, agent: PluginAgent<Period>): void {
    const ms = periodOf(agent);
    if (!ms || agent.stage === "new" || agent.stage === "deleting" || declaration.isOutdated(agent)) return;
    if (agent.records.get(RECORD)?.data.ms !== ms)
      agent.records.put({ id: RECORD, data: { ms }, at: agent.now() + ms });
  }

  return {
    name: "expiry",
    schema: z.object({ ms: z.number() }),
    outlivesTask: true,
    on: idle || finished ? { created: arm, loaded: arm } : undefined,
    async alarm({ data }, agent) {
      if (declaration.isOutdated(agent)) return { next: agent.now() + DEPLOY_MS };
      const ms = periodOf(agent);
      if (!ms) return { next: "delete" };
      if (ms !== data.ms) return { next: agent.now() + ms, data: { ms } };
      const waitMs = await agent.deleteIfIdle(ms);
      return { next: waitMs === 0 ? "delete" : agent.now() + Math.max(waitMs, LEAST_WAIT_MS) };
    },
  };
}
