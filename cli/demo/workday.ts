import { setTimeout as sleep } from "node:timers/promises";
import type { Runtime } from "../../actors/runtime.ts";

const mail = (sender: string, content: string) => ({
  source: { type: "email", sender },
  channel: "mail",
  content,
});

/** Plays the people and the mail around the office. It leaves work running, and a call to approve. */
export async function playWorkday(runtime: Runtime, signal: AbortSignal): Promise<void> {
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal });
  const alice = runtime.agent("assistant", "alice");
  const bob = runtime.agent("assistant", "bob");
  await runtime.agent("support", "ticket-4821").send("Order 12345 came broken. Please refund it.");
  await runtime.agent("support", "ticket-4822").send("Where is order 12388?");
  await bob.send("Research standing desks.");
  await alice.send("Research venues for the Lisbon offsite.");
  await pause(1600);
  await alice.send("First, what is the weather there?");
  await pause(1000);
  await bob.interrupt();
  await alice.send("How far are you?");
  await pause(500);
  await alice.send(mail("finance@example.com", "The offsite budget is 18,000 EUR."));
  await alice.send("Keep it near the river.", { strategy: "queue" });
}
