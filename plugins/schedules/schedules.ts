import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import { followDefinition } from "../../actors/inbox/commands.ts";
import type { ChoreType } from "../../actors/plugin/records.ts";
import { choresOf, dropChore, putChore } from "../../actors/plugin/records.ts";
import { PLAIN_NAME } from "../../base/address.ts";
import { readWith } from "../../base/time/reading.ts";
import { nextRun, readCron } from "../../base/time/recurrence.ts";
import { zoneSchema } from "../../base/time/zone.ts";
import { heartbeatChore, heartbeatSchema } from "../heartbeat/index.ts";
import { timerChore } from "../timers/timers.ts";

/** An instruction that the developer has an agent get at set times. */
export interface Schedule {
  name: string;
  cron: string;
  /** Default: UTC. */
  timezone?: string;
  content: string;
  /** The name of the one agent that gets it, which is created if need be. Default: each agent of the kind. */
  to?: string;
}

export const schedulesSchema = z
  .array(
    z.strictObject({
      name: z.string().regex(PLAIN_NAME, 'expected letters, digits, "_" and "-"'),
      cron: readWith(readCron),
      timezone: zoneSchema.default("UTC"),
      content: z.string().min(1),
      to: z.string().min(1).optional(),
    }),
  )
  .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "two schedules have one name");

const RETRY_MS = 60_000;
const SLOW_RETRY_MS = 3_600_000;

/** Longer than any deploy. After that, old and new workers are running side by side on purpose. */
const RETRIES = 120;

const declaredSchema = z.object({
  /** The newest edition of its kind's declaration that the agent has heard of. */
  edition: z.int(),
  /** The edition that it has taken up, if that is an older one. */
  followed: z.int().optional(),
  retries: z.int(),
});

/** It wakes the agent until a worker with the newest edition has it. */
export const declarationChore: ChoreType<z.infer<typeof declaredSchema>> = {
  name: "declaration",
  schema: declaredSchema,
  async run(agent, { data }) {
    // This worker may have got that edition since it loaded the agent.
    if (agent.editions.own >= data.edition) {
      followDefinition(agent);
      return { when: "never" };
    }
    const wait = data.retries > 0 ? RETRY_MS : SLOW_RETRY_MS;
    return { when: agent.clock.now() + wait, data: { ...data, retries: Math.max(data.retries - 1, 0) } };
  },
};

/** Whether the agent follows a newer definition than this worker has. */
export const isOutdated = (agent: Agent): boolean =>
  choresOf(agent, declarationChore).some(({ data }) => (data.followed ?? data.edition) > agent.editions.own);

/** Makes the agent's declared timers and its heartbeat what its definition says, unless it follows a newer one. */
export function followSchedules(agent: Agent, announced = 0): void {
  const { definition, address, clock, editions } = agent;
  const { parent, created, deleting } = agent.context();
  if (!created || deleting || (parent && parent.state !== "working")) return;
  const { edition: heard = 0, followed: before = heard } = choresOf(agent, declarationChore)[0]?.data ?? {};
  const edition = Math.max(heard, announced, editions.latest);
  const followed = Math.max(before, editions.own);
  if (edition > heard || followed > before) {
    const data = { edition, retries: RETRIES, ...(followed < edition && { followed }) };
    dropChore(agent, "declaration");
    putChore(agent, declarationChore, {
      id: "declaration",
      when: followed < edition ? "now" : "never",
      data,
    });
  }
  if (followed > editions.own) return;

  const schedules = definition.schedules ? schedulesSchema.parse(definition.schedules) : [];
  const timers = schedules
    .filter(({ to }) => to === undefined || to === address.name)
    .map(({ name, cron, timezone, content }) => {
      const data = { note: content, timezone, repeat: { cron, timezone }, declared: true };
      return { id: `schedule:${name}`, data, first: () => nextRun(data.repeat, clock.now()) };
    });
  follow(agent, timerChore, timers, ({ declared, note, repeat }) => declared && [note, repeat]);

  const everyMs = definition.heartbeat && heartbeatSchema.parse(definition.heartbeat).every;
  const beats = everyMs ? [{ id: "heartbeat", data: { everyMs }, first: () => clock.now() + everyMs }] : [];
  follow(agent, heartbeatChore, beats, (data) => data);
}

/** `essence` is what a definition says of a chore, or nothing for one that the definition has no say in. */
function follow<Data>(
  agent: Agent,
  type: ChoreType<Data>,
  wanted: { id: string; data: Data; first(): number | undefined }[],
  essence: (data: Data) => unknown,
): void {
  const known = choresOf(agent, type).filter(({ data }) => essence(data));
  for (const { id } of known) if (!wanted.some((each) => each.id === id)) dropChore(agent, id);
  for (const { id, data, first } of wanted) {
    const old = known.find((each) => each.id === id);
    if (old && JSON.stringify(essence(old.data)) === JSON.stringify(essence(data))) continue;
    const when = first();
    if (old) dropChore(agent, id);
    if (when !== undefined) putChore(agent, type, { id, when, data });
  }
}
