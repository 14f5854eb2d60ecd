import fc from "fast-check";
import { createRuntime, defineTool, memoryBus } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { expect, test } from "vitest";
import { deferred, mortal } from "../support/harness.ts";

const oneOf = (...values) => fc.constantFrom(...values);
const move = (weight, type, fields = {}) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), pick: fc.nat(7), pause: fc.nat(4), ...fields }),
});
const tools = oneOf("spawn_agent", "spawn_agent", "delegate", "message_agent", "cancel_task", "wait_tasks");
const moves = fc.array(
  fc.oneof(
    move(3, "send", { strategy: oneOf("queue", "preempt", "cancel") }),
    move(14, "think", { calls: fc.array(tools, { maxLength: 3 }) }),
    move(1, "breakModel"),
    move(1, "haltRoot"),
    move(1, "haltAny"),
    move(1, "wait", { ms: oneOf(6000, 90_000_000) }),
    move(1, "restart", { crash: fc.boolean() }),
  ),
  { minLength: 10, maxLength: 50, size: "max" },
);

const ticks = async (count) => {
  for (let tick = 0; tick < count; tick++) await new Promise(setImmediate);
};

async function play(script, stats) {
  const [clock, bus, asked, faults] = [manualClock(), memoryBus(), [], []];
  const model = scriptedModel((request) => asked[asked.push({ ...request, ...deferred() }) - 1].promise);
  const delegate = defineTool({
    name: "delegate",
    description: "Awaits two children.",
    idempotent: true,
    run: (_, { spawn }) => Promise.all([1, 2].map(() => spawn({ agent: "node", task: "Help." }))),
  });
  const limits = { children: 2, depth: 3, closeMs: 0, recoveries: 1, modelMs: 9e15 };
  const logger = { error: (_, message) => faults.push(message) };
  let life;
  function boot() {
    const mine = mortal(bus);
    life = mine;
    const generate = (request) => (mine.dead ? deferred().promise : model.generate(request));
    const agents = [
      { name: "node", model: { generate }, tools: [delegate], subagents: ["node"], router: false },
    ];
    return createRuntime({ agents, bus: mine, clock, limits, logger });
  }
  let worker = await boot();
  const client = await createRuntime({ bus, logger });
  const root = client.agent("node", "root");
  const everyone = async () =>
    (await client.list({ kind: "node" })).map(({ name }) => client.agent("node", name));
  const live = () => asked.filter(({ signal, over }) => !signal.aborted && !over);
  const take = (pick) => Object.assign(live()[pick % live().length] ?? deferred(), { over: true });
  const zombies = [];

  const acts = {
    send: ({ strategy }) => root.send("Go.", { strategy }),
    think({ pick, calls }) {
      const request = take(pick);
      const task =
        request.messages?.flatMap((message) => message.calls ?? []).at(-1 - (pick % 2))?.id ?? "none";
      const inputs = {
        spawn_agent: { agent: "node", task: "Help." },
        message_agent: { agent: pick % 3 ? task : "parent", message: "Hi." },
      };
      request.resolve({
        text: "Done.",
        calls: calls.map((name) => ({ name, input: inputs[name] ?? { task } })),
      });
    },
    breakModel: ({ pick }) => live().length && take(pick).reject(new Error("down")),
    async haltRoot() {
      await root.interrupt();
      await ticks(40);
      if (live().length > 0) faults.push("a model call outlived a halt at the root");
    },
    haltAny: async ({ pick }) => ((all) => all[pick % all.length]?.interrupt())(await everyone()),
    wait: ({ ms }) => clock.advance(ms),
    async restart({ crash }) {
      if (crash) {
        await life.kill();
        zombies.push(worker);
        for (const request of live()) request.over = true;
      } else await worker.close();
      worker = await boot();
    },
  };

  await root.send("Go.");
  await ticks(3);
  for (const each of script) {
    await acts[each.type](each);
    await ticks(each.pause);
  }
  for (let quiet = 0; quiet < 12; quiet++) {
    if (live().length > 0) quiet = 0;
    while (live().length > 0) take(0).resolve("Done.");
    await ticks(1);
  }

  const family = await everyone();
  const reports = [];
  for (const agent of family) {
    const { state, tasks, waiting } = await agent.status();
    expect([state, waiting, tasks.filter((task) => task.state === "running")]).toEqual(["idle", [], []]);
    for (const { event } of await agent.history({ limit: 1000 })) {
      if (event?.task && event.task.status !== "running")
        reports.push([event.source.name, event.task.status]);
    }
  }
  await Promise.all([client, worker].map((runtime) => runtime.close()));
  await Promise.all(zombies.map((runtime) => runtime.close()));

  // Each child has reported exactly once.
  const children = family.map(({ address }) => address.name).filter((name) => name !== "root");
  expect(reports.map(([name]) => name).sort()).toEqual(children.sort());
  expect(faults).toEqual([]);
  model.assertDone();
  for (const [, status] of reports) stats[status] = (stats[status] ?? 0) + 1;
}

const numRuns = Number(process.env.FUZZ_RUNS ?? 50);

test("a tree of agents under random interleavings and crashes leaves no child orphaned", {
  timeout: 2000 * numRuns,
}, async () => {
  const stats = {};
  await fc.assert(
    fc.asyncProperty(moves, (script) => play(script, stats)),
    { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns },
  );
  for (const status of ["completed", "failed", "cancelled"]) expect(stats[status], status).toBeGreaterThan(5);
});
