import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Variant } from "../subjects/subject.ts";
import { interruptionText, now } from "../workload.ts";
import type { Rig, Stuck } from "./rig.ts";

/** A subject that has made no request by now is waiting for the tool. */
const PATIENCE_MS = 1500;
/** Time for a subject to do what it does with a late result. */
const AFTERMATH_MS = 1000;

/** Why an interrupt has no time. */
export type Miss = "waits for the tool" | "illegal transcript";

const ignore = (): void => {};

async function interrupt(rig: Rig, { id, conversation }: Stuck) {
  const next = Promise.race([rig.sightings("next", id), sleep(PATIENCE_MS, [])]);
  // The subject finishes what it does as a tool starts, and the server takes our question.
  await sleep(5);
  const start = now();
  // The server's view is what counts: a subject that sends an illegal transcript also throws.
  const answered = conversation.interrupt(interruptionText(id)).catch(ignore);
  const [sighting] = await next;
  return { start, sighting, answered };
}

/** Milliseconds from each interrupt until the server has the next request, for `trials` or until `ms` are up. */
export async function interruptTimes(
  rig: Rig,
  { variant, trials, ms }: { variant: Variant; trials: number; ms: number },
): Promise<number[] | Miss> {
  const times: number[] = [];
  for (const end = now() + ms; times.length < trials && now() < end; ) {
    const { start, sighting, answered } = await interrupt(rig, await rig.stick(variant));
    if (!sighting) return "waits for the tool";
    if (!sighting.legal) return "illegal transcript";
    times.push(sighting.at - start);
    await answered;
  }
  return times;
}

/** Interrupts a tool, lets it return, and then sends one more message, to see what the model gets to know. */
export async function behaviour(rig: Rig, { variant }: { variant: Variant }) {
  const stuck = await rig.stick(variant);
  const { sighting, answered } = await interrupt(rig, stuck);
  const cancelledAtOnce = stuck.signal?.aborted === true;
  if (stuck.signal && !cancelledAtOnce) await Promise.race([once(stuck.signal, "abort"), sleep(PATIENCE_MS)]);
  const cancelledEver = stuck.signal?.aborted === true;
  stuck.release();
  await answered;
  await sleep(AFTERMATH_MS);
  const unprompted = await rig.sightings("seen", stuck.id);
  await stuck.conversation.send(interruptionText(stuck.id)).catch(ignore);
  const all = [...unprompted, ...(await rig.sightings("seen", stuck.id))];
  return {
    prompt: sighting !== undefined,
    legal: all.length > 0 && all.every(({ legal }) => legal),
    taskKept: all[0]?.hasTask === true,
    callKnown: all[0]?.hasCall === true,
    resultAtOnce: unprompted.some(({ legal, hasResult }) => legal && hasResult),
    resultEver: all.some(({ legal, hasResult }) => legal && hasResult),
    cancelledAtOnce,
    cancelledEver,
  };
}
