import { once } from "node:events";
import { now } from "../workload.ts";
import { handleOf, type Rig } from "./rig.ts";

const SENDERS = 256;

/** Queues events behind a tool, halts the agent, and waits until they have all settled. */
export async function backlog(rig: Rig, { events }: { events: number }) {
  const { conversation, signal, release } = await rig.stick("unaided");
  const handle = handleOf(conversation);
  if (!signal) throw new Error("The tool was given no signal.");

  const start = now();
  let sent = 0;
  const feed = async (): Promise<void> => {
    while (sent < events)
      await handle.send({ id: `news-${sent++}`, source: { type: "feed" }, content: "News." });
  };
  await Promise.all(Array.from({ length: SENDERS }, feed));
  const stored = now();

  const outputs = handle.outputs();
  const [halted] = await Promise.all([once(signal, "abort").then(now), handle.interrupt()]);
  release();
  const outcomes: Record<string, number> = {};
  let settled = 0;
  for await (const news of outputs) {
    if (news.type !== "settled" || !news.id.startsWith("news-")) continue;
    outcomes[news.status] = (outcomes[news.status] ?? 0) + 1;
    if (++settled === events) break;
  }
  return {
    storeSeconds: (stored - start) / 1000,
    haltMs: halted - stored,
    drainSeconds: (now() - halted) / 1000,
    peakMb: process.resourceUsage().maxRSS / 1024,
    outcomes,
  };
}
