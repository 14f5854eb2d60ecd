import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { embeddedBus, memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import {
  call,
  deferred,
  manualStep,
  manualTool,
  mortal,
  peek,
  start,
  tempDir,
  until,
} from "../support/harness.ts";

describeBuses("after a crash", (createBus) => {
  test.each([
    ["in the middle of the child's work", undefined],
    ["between the spawn and its message", ({ data }) => data.mail?.some(({ spawns }) => spawns)],
    [
      "between the child's finish and its report",
      ({ data }) => data.mail?.some(({ id }) => id.includes("report")),
    ],
  ])("%s, the parent gets one outcome", async (when, diesAt) => {
    const bus = createBus();
    const look = manualTool("look", { readOnly: true });
    const kinds = {
      boss: { subagents: ["worker"], script: bySteps(spawn("worker")) },
      worker: { tools: [look], script: bySteps(diesAt ? "Result." : call("look"), "Result.") },
    };
    const life = mortal(bus, diesAt);
    const first = await family(kinds, { bus: life });
    await first.root.send("Go.");
    if (!diesAt) await look.started().then(life.kill);
    await until(() => life.dead);

    const { root, states, runtime, models } = await family(kinds, { bus });
    if (!diesAt) (await look.started(1)).resolve("seen");
    await until(async () => (await states())[0] === "completed");
    await root.ask("Anything else?");
    const reports = (await root.history()).filter(({ role }) => role === "event");
    expect([reports.map(({ text }) => text), (await runtime.list({ kind: "worker" })).length]).toEqual([
      ["Result."],
      1,
    ]);
    expect(models.worker.requests).toHaveLength(when.includes("finish") ? 0 : 1);
  });

  test("a reply that was stored but not sent goes out, and the model is not asked again", async () => {
    const bus = createBus();
    const life = mortal(bus, ({ data }) => data.outputs.some(({ type }) => type === "reply"));
    await (await start({ bus: life, script: ["Once."] })).agent.send("Go.", { id: "go" });
    await until(() => life.dead);
    expect(await (await start({ bus })).agent.ask("Go.", { id: "go" })).toEqual({
      status: "answered",
      text: "Once.",
    });
  });
});

async function heldAtTheGate(tool) {
  const [think, router] = [manualStep(), manualStep()];
  const life = mortal(memoryBus());
  const { agent, news } = await start({
    bus: life,
    tools: [tool],
    script: { turn: [think], router: [router] },
  });
  await agent.send("Go.");
  await think.asked;
  await agent.send("Thanks.");
  await router.asked;
  think.answer(call("pay", { amount: 5 }));
  await news.next("state", { state: "tool-running" });
  await life.kill();
  return life.bus;
}

describe("a call that was held at the gate when its worker died", () => {
  const pay = (options) => manualTool("pay", { input: z.object({ amount: z.number() }), ...options });
  const resumed = async (tools) =>
    start({ bus: await heldAtTheGate(pay()), tools, script: { turn: ["Ok."], router: ["queue"] } });

  test("runs once, even if its description has changed", async () => {
    const tool = pay({
      description: "Reworded.",
      input: z.object({ amount: z.number().describe("Euros.") }),
    });
    const { news, transcript } = await resumed([tool]);
    (await tool.started()).resolve("paid");
    await news.next("reply");
    expect([tool.runs.length, transcript()[2].text]).toEqual([1, "paid"]);
  });

  test.each([
    ["is gone", [], /no tool "pay".*did not run/],
    [
      "has another schema",
      [pay({ input: z.object({ amount: z.number(), currency: z.string().default("USD") }) })],
      /has changed.*did not run/,
    ],
  ])("is closed without running if its tool %s", async (_, tools, text) => {
    const { news, transcript } = await resumed(tools);
    await news.next("reply");
    expect([transcript()[2].text, tools.flatMap(({ runs }) => runs)]).toEqual([
      expect.stringMatching(text),
      [],
    ]);
  });
});

test("an agent that keeps killing its worker is parked, keeps what it is sent, and can be resumed", async () => {
  const bus = memoryBus();
  const poison = manualTool("poison", { readOnly: true });
  const options = { tools: [poison], limits: { recoveries: 2 }, script: bySteps(call("poison"), "Back.") };
  for (const attempt of [0, 1, 2]) {
    const life = mortal(bus);
    const { agent } = await start({ ...options, bus: life });
    if (attempt === 0) await agent.send("Go.", { id: "go" });
    await poison.started(attempt).then(life.kill);
  }
  const { agent, news, turns, transcript } = await start({ ...options, bus });
  const parked = { status: "failed", text: expect.stringMatching(/parked.*resume/) };
  expect([await agent.ask("Go.", { id: "go" }), await agent.ask("Hello?")]).toEqual([parked, parked]);
  expect([(await agent.status()).parked, poison.runs.length, turns()]).toEqual([true, 3, []]);
  await agent.resume();
  await news.next("reply", { text: "Back." });
  expect(
    transcript()
      .map(({ text }) => text)
      .join(),
  ).toMatch(/may already have taken effect.*Hello\?.*asked to resume/s);
});

test("the agent that kills its worker is parked even if it replies each time, and a bystander is not", async () => {
  const [bus, clock] = [memoryBus(), manualClock()];
  const [poison, look] = [
    manualTool("poison", { background: true, idempotent: true }),
    manualTool("look", { readOnly: true }),
  ];
  const script = ({ messages }) => (messages.length === 1 ? call(messages[0].text) : "Ok.");
  const options = { clock, tools: [poison, look], limits: { recoveries: 2 }, script };
  for (const attempt of [0, 1, 2]) {
    const life = mortal(bus);
    const { runtime, news } = await start({ ...options, bus: life, name: "poisoner" });
    if (attempt === 0)
      await Promise.all([
        runtime.agent("assistant", "bystander").send("look"),
        runtime.agent("assistant", "poisoner").send("poison"),
      ]);
    await look.started(attempt);
    if (attempt === 2) {
      expect(poison.runs).toHaveLength(2);
      await clock.advance(3000);
    }
    (await poison.started(attempt)).context.notify("About to crash.");
    await news.next("reply");
    await life.kill();
  }
  const { runtime } = await start({ ...options, bus });
  await look.started(3);
  await until(async () => (await runtime.agent("assistant", "poisoner").status()).parked);
  expect([(await runtime.agent("assistant", "bystander").status()).parked, poison.runs.length]).toEqual([
    false,
    3,
  ]);
});

test("delete erases nothing if a child's kind is no longer there to be deleted", async () => {
  const dir = tempDir();
  const boss = { subagents: ["worker"], script: bySteps(spawn("worker")) };
  const first = await family({ boss, worker: { script: () => "Done." } }, { bus: embeddedBus({ dir }) });
  await first.root.ask("Go.");
  await until(async () => (await first.states())[0] === "completed");
  await first.runtime.close();
  const { root } = await family({ boss }, { bus: embeddedBus({ dir }) });
  await expect(root.delete()).rejects.toMatchObject({ code: "unknown_kind" });
  expect((await root.history())[0].text).toBe("Go.");
});

test("a call that is about to start when its runtime closes is handed over as not started", async () => {
  const [checked, pay] = [deferred(), manualTool("pay")];
  const options = {
    bus: memoryBus(),
    tools: [pay],
    limits: { closeMs: 60_000 },
    script: bySteps(call("pay")),
  };
  const first = await start({ ...options, hooks: { beforeTool: () => checked.promise } });
  await first.agent.send("Pay.");
  await first.news.next("state", { state: "tool-running" });
  const closed = first.runtime.close();
  const spy = await peek(options.bus);
  await until(async () => (await spy.journal("assistant.alice")).some(({ data }) => data.context.closing));
  checked.resolve();
  await closed;
  const { news } = await start({ ...options, limits: { closeMs: 1 } });
  expect([(await news.next("tool")).status, pay.runs.length]).toEqual(["started", 1]);
});

test("a handover is no crash, however often it happens", async () => {
  const bus = memoryBus();
  const look = manualTool("look", { readOnly: true });
  for (const attempt of [0, 1, 2, 3]) {
    const { agent, runtime } = await start({
      bus,
      tools: [look],
      limits: { recoveries: 1 },
      script: bySteps(call("look")),
    });
    if (attempt === 0) await agent.send("Go.");
    await look.started(attempt);
    await runtime.close();
  }
  expect(look.runs).toHaveLength(4);
});

describeBuses("delete", (createBus) => {
  test("stops the tree, removes its data, fences late results, and leaves the name free", async () => {
    const bus = createBus();
    const late = manualTool("late", { stubborn: true, background: true });
    const { runtime, root, news, models } = await family(
      {
        boss: {
          subagents: ["worker"],
          tools: [late],
          script: bySteps({ calls: [...spawn("worker").calls, { name: "late" }] }),
        },
        worker: { subagents: ["helper"], tools: [late], script: bySteps(spawn("helper"), call("late")) },
        helper: { script: () => "A secret." },
      },
      { bus, limits: { graceMs: 50 } },
    );
    const attachments = [{ mediaType: "image/png", data: Buffer.from("A secret.") }];
    await runtime.agent("boss", "other").send({ content: "Keep me.", expiresAt: new Date(0) });
    await root.ask("A secret.", { id: "a", metadata: { secret: true }, attachments });
    await late.started(1);
    const lists = () =>
      Promise.all(
        ["boss", "worker", "helper"].map(async (kind) =>
          (await runtime.list({ kind })).map(({ name }) => name),
        ),
      );
    const before = await until(async () => ((names) => names.flat().length === 4 && names)(await lists()));
    expect(before[0]).toEqual(["other", "root"]);

    await root.delete();
    const requests = Object.values(models).map((model) => model.requests.length);
    for (const run of late.runs) run.resolve("A secret.");
    expect([await lists(), late.runs.map(({ signal }) => signal.aborted)]).toEqual([
      [["other"], [], []],
      [true, true],
    ]);
    expect([await root.history(), await root.status()]).toMatchObject([[], { tasks: [], tokens: 0 }]);
    const spy = await peek(bus);
    for (const key of ["boss.root", `worker.${before[1]}`, `helper.${before[2]}`]) {
      expect(
        JSON.stringify([await spy.journal(key), await spy.outputs(key, { after: 0, limit: 99 })]),
      ).not.toMatch(/secret/);
    }
    expect(await spy.getBlob("boss.root", news.of("input")[0].event.attachments[0].blob)).toBeUndefined();
    expect(Object.values(models).map((model) => model.requests.length)).toEqual(requests);

    await root.ask("Afresh.", { id: "a" });
    expect(models.boss.requests[requests[0]].messages).toEqual([{ role: "user", text: "Afresh." }]);
    expect([(await lists())[0], (await root.history())[0].text]).toEqual([["other", "root"], "Afresh."]);
  });

  test("keeps its place among events, and is finished by the next owner", async () => {
    const bus = createBus();
    const life = mortal(bus, ({ data }) => data.erase !== undefined);
    // It wakes as the test ends, and may then be told that it can erase nothing.
    const first = await start({ bus: life, script: last, errors: [] });
    await first.agent.ask("Before.");
    first.agent.delete().catch(() => {});
    await until(() => life.dead);
    const { agent } = await start({ bus, script: last });
    await agent.ask("After.");
    expect((await agent.history()).map(({ text }) => text)).toEqual(["After.", "After."]);
  });
});

test("delete leaves no trace of a conversation in the files of a bus on disk", async () => {
  const dir = tempDir();
  const { agent, runtime } = await start({ bus: embeddedBus({ dir }), script: () => "Zq7xK9vWm" });
  const files = () =>
    readdirSync(join(dir, "store"))
      .map((file) => readFileSync(join(dir, "store", file), "latin1"))
      .join();
  await agent.ask("Hi.");
  expect(files()).toContain("Zq7xK9vWm");
  await agent.delete();
  await runtime.close();
  expect(files()).not.toContain("Zq7xK9vWm");
});
