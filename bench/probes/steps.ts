import { writeFile } from "node:fs/promises";
import { Session } from "node:inspector/promises";
import { now, type Plan } from "../workload.ts";
import type { Rig } from "./rig.ts";

export async function warmUp(rig: Rig, { steps, ms }: { steps: number; ms?: number }): Promise<void> {
  const end = now() + (ms ?? Number.POSITIVE_INFINITY);
  for (let done = 0; done < steps && now() < end; done += 10) await rig.converse({ steps: 10 });
}

/** Milliseconds of this process's CPU, in all its threads, over whole conversations that fill `ms`. */
export async function cpuTime(
  rig: Rig,
  { ms, ...plan }: Omit<Plan, "id"> & { ms: number },
): Promise<{ cpuMs: number; steps: number }> {
  const before = process.cpuUsage();
  let done = 0;
  for (const end = now() + ms; now() < end; done += plan.steps) await rig.converse(plan);
  await rig.rest();
  const { user, system } = process.cpuUsage(before);
  return { cpuMs: (user + system) / 1000, steps: done };
}

export async function profile(rig: Rig, { file, ms }: { file: string; ms: number }): Promise<void> {
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.setSamplingInterval", { interval: 250 });
  await session.post("Profiler.start");
  await cpuTime(rig, { steps: 10, ms });
  await writeFile(file, JSON.stringify((await session.post("Profiler.stop")).profile));
  session.disconnect();
}

export async function crowd(rig: Rig, { agents }: { agents: number }) {
  const start = now();
  await Promise.all(Array.from({ length: agents }, () => rig.converse({ steps: 5, delayMs: 50 })));
  return { seconds: (now() - start) / 1000, peakMb: process.resourceUsage().maxRSS / 1024 };
}
