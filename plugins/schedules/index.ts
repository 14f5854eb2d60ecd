import { z } from "zod";
import type { AgentDefinition, Plugin } from "../../actors/index.ts";
import { PLAIN_NAME } from "../../base/address.ts";
import { readWith } from "../../base/time/reading.ts";
import { nextRun, readCron } from "../../base/time/recurrence.ts";
import { zoneSchema } from "../../base/time/zone.ts";
import type { Declaration } from "../declaration/index.ts";
import { reconcileRecords } from "../declaration/index.ts";
import type { TimerData } from "../timers/index.ts";
import { timers } from "../timers/index.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition {
    /** Instructions that its agents get at set times, by cron patterns. */
    readonly schedules?: readonly Schedule[];
  }
}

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

/** A schedule is a timer that the agent cannot cancel, so this plugin has no records of its own. */
export function schedulesPlugin(definition: AgentDefinition, declaration: Declaration): Plugin {
  const schedules = schedulesSchema.parse(definition.schedules ?? []);
  declaration.onApply((agent) => {
    const wanted = schedules
      .filter(({ to }) => to === undefined || to === agent.address.name)
      .map(({ name, cron, timezone, content }) => {
        const data = { note: content, timezone, repeat: { cron, timezone }, declared: true };
        return { id: `schedule:${name}`, data, firstRun: () => nextRun(data.repeat, agent.now()) };
      });
    reconcileRecords<TimerData>(
      agent.for(timers),
      wanted,
      ({ declared, note, repeat }) => declared && [note, repeat],
    );
  });
  return { name: "schedule" };
}
