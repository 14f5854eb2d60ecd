import { setTimeout as sleep } from "node:timers/promises";
import type { Conversation } from "../subjects/subject.ts";
import { interruptionText, now } from "../workload.ts";
import { handleOf, type Rig } from "./rig.ts";

/** Bytes of heap and buffers that are still in use once the agents are at rest. */
async function retained(rig: Rig): Promise<number> {
  await rig.rest();
  // Finalizers run between collections, and let go of more.
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc?.();
    await sleep(20);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Bytes for each agent that has had one turn of two steps. It makes at least `agents`, for at least `ms`. */
export async function bytesAtRest(rig: Rig, { agents, ms }: { agents: number; ms: number }) {
  const kept: Conversation[] = [];
  const before = await retained(rig);
  let made = 0;
  for (const end = now() + ms; made < agents || now() < end; made++) {
    const conversation = await rig.converse({ steps: 2 });
    if (!rig.subject.stores) kept.push(conversation);
  }
  const bytes = ((await retained(rig)) - before) / made;
  return { bytes, agents: made, kept: kept.length };
}

const CHORES: ((rig: Rig) => Promise<unknown>)[] = [
  (rig) => rig.converse({ steps: 10 }),
  async function comeBack(rig) {
    const conversation = await rig.converse({ steps: 2 });
    await rig.rest();
    await conversation.send("And again.");
  },
  async function interruptAndReturnLate(rig) {
    const { id, conversation, release } = await rig.stick("unaided");
    await conversation.interrupt(interruptionText(id));
    release();
    while (!(await rig.sightings("seen", id)).some(({ hasResult }) => hasResult)) await sleep(20);
  },
  async function haltAndDelete(rig) {
    const { conversation, release } = await rig.stick("unaided");
    await handleOf(conversation).interrupt();
    release();
    await conversation.send("Go on.");
    await handleOf(conversation).delete();
  },
];

/** Mixed work on fresh agents, eight at a time, and then the memory that is left. */
export async function soakSpell(rig: Rig, { ms }: { ms: number }) {
  const end = now() + ms;
  let agents = 0;
  async function toil(): Promise<void> {
    while (now() < end) await CHORES[agents++ % CHORES.length]?.(rig);
  }
  await Promise.all(Array.from({ length: 8 }, toil));
  return { agents, heapMb: (await retained(rig)) / 2 ** 20, residentMb: process.memoryUsage.rss() / 2 ** 20 };
}
