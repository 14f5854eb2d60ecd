// One subject in a process of its own. It runs the probes that its parent names, one at a time.
import { backlog } from "./probes/backlog.ts";
import { behaviour, interruptTimes } from "./probes/interrupt.ts";
import { bytesAtRest, soakSpell } from "./probes/memory.ts";
import { createRig } from "./probes/rig.ts";
import { cpuTime, crowd, profile, warmUp } from "./probes/steps.ts";

const PROBES = {
  warmUp,
  cpuTime,
  profile,
  crowd,
  interruptTimes,
  behaviour,
  bytesAtRest,
  soakSpell,
  backlog,
};
export type Probes = typeof PROBES;

const rig = await createRig(JSON.parse(process.argv[2] ?? ""));

process.on("disconnect", () => process.exit());
process.on("message", async ({ probe, options }: { probe: keyof Probes; options: never }) =>
  process.send?.({ result: await PROBES[probe](rig, options) }),
);
process.send?.("ready");
