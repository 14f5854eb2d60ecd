import { systemClock } from "../../base/clock.ts";
import type { Bus, Lease } from "../../bus/bus.ts";
import { createRuntime } from "../../runtime.ts";

/** Leaves the agents `crowd.agent-1` and so on at rest, each after one real turn. */
export async function storeCrowd(bus: Bus, count: number): Promise<void> {
  const model = { generate: async () => ({ text: "Hello.", calls: [] }) };
  const runtime = await createRuntime({ agents: [{ name: "crowd", model }], bus });
  let asked = 0;
  async function work(): Promise<void> {
    while (asked < count) await runtime.agent("crowd", `agent-${++asked}`).ask("Hello.");
  }
  await Promise.all(Array.from({ length: 20 }, work));
  await runtime.close();
}

/** Writes `archive.long` a journal with no snapshot. A real agent would need a huge trajectory to have one so long. */
export async function storeLongJournal(bus: Bus, length: number): Promise<void> {
  const connection = await bus.connect({ clock: systemClock, report() {} });
  const lease = await new Promise<Lease>((resolve, reject) => {
    const own = (given: Lease) => {
      resolve(given);
      return { notify() {}, answer: async () => undefined, evict() {} };
    };
    connection
      .serve("archive", { own, check() {}, verbs: [], request: async () => ({}) })
      .then(() => connection.publish("archive.long", { lane: "input", body: Buffer.from("Start.") }))
      .catch(reject);
  });
  await lease.load();
  const cursor = (await lease.read(0))[0]?.seq ?? 0;
  let seq = 0;
  for (let index = 0; index < length; index++) {
    const at = new Date(Date.UTC(2030, 0, 1) + index * 700).toISOString();
    const { outputs, ...step } = index % 2 ? answer((index + 1) / 2) : question(index / 2 + 1);
    const stamped = outputs.map((output) => ({ v: 1, seq: ++seq, at, ...output }));
    const data = { v: 1, at, ...step, outputs: stamped, seq, spent: { total: index, period: 0, since: 0 } };
    await lease.append({ cursor, resting: index === length - 1, snapshot: false, listed: true, data });
  }
  await connection.drain();
  lease.release();
  await connection.close();
}

function question(turn: number) {
  const id = `q${turn}`;
  const event = { id, type: "user.input", source: { type: "user" }, content: `Question ${turn}.` };
  return {
    state: "thinking",
    context: { turn: { set: turn }, open: { drop: [], put: [{ id, turn, awaits: [] }] } },
    entries: [{ type: "events", items: [{ event }] }],
    outputs: [{ type: "input", id, event, strategy: "queue", rule: "default" }],
  };
}

function answer(turn: number) {
  const text = `Answer ${turn}.`;
  return {
    state: "idle",
    context: { open: { drop: [`q${turn}`], put: [] } },
    entries: [{ type: "assistant", id: `a${turn}`, text, calls: [] }],
    outputs: [
      { type: "usage", purpose: "turn", inputTokens: 1, outputTokens: 1 },
      { type: "reply", messageId: `a${turn}`, text, parallel: false },
      { type: "settled", id: `q${turn}`, status: "answered", text },
    ],
  };
}
