import { defineAgent, defineTool, memoryBus, timerTools } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { expect, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, spawn } from "../support/family.ts";
import { call, deferred, manualTool, mortal, pass, peek, start, tap, until } from "../support/harness.ts";

const DAY = 86_400_000;
const expire = { idle: "10d" };
const script = () => "Ok.";
const names = async (runtime) => (await runtime.find()).agents.map(({ address }) => address.name);
const days = (clock, count) => pass(clock, count * DAY, DAY);

describeBuses("expiry", (createBus) => {
  test("is an ordinary delete: of hooks, descendants and files", async () => {
    const deleted = [];
    const hooks = { onDelete: ({ address }) => deleted.push(address.kind) };
    const { runtime, root, bus } = await family(
      {
        boss: { expire: { idle: "300ms" }, hooks, subagents: ["worker"], script: bySteps(spawn("worker")) },
        worker: { hooks, script },
      },
      { bus: createBus() },
    );
    const data = Buffer.from("Buy milk.");
    await root.ask({ content: "Go.", attachments: [{ mediaType: "text/plain", data }] });
    const [{ blob }] = (await root.history())[0].event.attachments;
    await until(() => deleted.length === 2);
    await until(async () => (await names(runtime)).length === 0);
    const store = await peek(bus);
    await until(async () => !(await store.getBlob("boss.root", blob)));
    expect([deleted, await root.history()]).toEqual([["boss", "worker"], []]);
  });
});

test("by default nothing expires", async () => {
  const clock = manualClock();
  const { runtime, agent } = await start({ clock, script });
  await agent.ask("Hi.");
  await pass(clock, 3650 * DAY);
  expect(await names(runtime)).toEqual(["alice"]);
});

test("the period counts from the last activity, through a restart, and again in the agent's next life", async () => {
  const options = { clock: manualClock(), bus: memoryBus(), script, expire };
  const first = await start(options);
  await first.agent.ask("Hi.");
  await days(options.clock, 7);
  await first.agent.ask("Still here.");
  await first.runtime.close();
  const { runtime, agent } = await start(options);
  for (const _ of ["first life", "second life"]) {
    await days(options.clock, 9);
    expect(await names(runtime)).toEqual(["alice"]);
    await days(options.clock, 1);
    expect([await names(runtime), await agent.history()]).toEqual([[], []]);
    await agent.ask("Back.");
  }
});

test("a turn stores nothing for it", async () => {
  const stored = [];
  const bus = tap(memoryBus(), ({ append }) => ({
    append: (entry) => stored.push(entry.data) && append(entry),
  }));
  const { agent } = await start({ bus, clock: manualClock(), script, expire });
  await agent.ask("One.");
  expect(JSON.stringify(stored.splice(0))).toContain("expiry");
  await agent.ask("Two.");
  expect(stored.filter(({ context, mail }) => context.chores || mail)).toEqual([]);
});

const LONG = { toolMs: 99 * DAY, taskMs: 99 * DAY, approvalMs: 99 * DAY };
const dial = defineTool({
  name: "dial",
  description: "Calls.",
  background: true,
  run: (_, { defer }) => defer(),
});

test.each([
  ["a running tool", call("work")],
  ["a deferred task", call("dial")],
  ["an approval", call("pay")],
  ["a question", call("ask_user", { question: "Which?" })],
  ["a timer", call("set_timer", { in: "90d", note: "Stretch." })],
])("an agent with %s stays", async (_, step) => {
  const clock = manualClock();
  const tools = [manualTool("work"), manualTool("pay", { needsApproval: true }), dial, ...timerTools()];
  const options = { clock, expire: { idle: "1m" }, tools, messaging: {}, script: bySteps(step) };
  const { runtime, agent } = await start(options);
  await Promise.all([agent.send("Go."), pass(clock, 1)]);
  await pass(clock, 300_000, 60_000);
  expect(await names(runtime)).toEqual(["alice"]);
});

test("a parked agent stays", async () => {
  const [life, work] = [mortal(memoryBus()), manualTool("work")];
  const options = { clock: manualClock(), expire, tools: [work], script: bySteps(call("work")) };
  await (await start({ ...options, bus: life })).agent.send("Go.");
  await work.started().then(life.kill);
  const { runtime, news } = await start({ ...options, bus: life.bus, limits: { recoveries: 0 } });
  await news.next("error", { code: "parked" });
  await days(options.clock, 25);
  expect(await names(runtime)).toEqual(["alice"]);
});

test("`finished` takes a sub-agent once its task is over, and no root", async () => {
  const [clock, work] = [manualClock(), manualTool("work")];
  const { runtime, root, childOf } = await family(
    {
      boss: { expire: { finished: "1d" }, subagents: ["worker"], script: bySteps(spawn("worker")) },
      worker: { expire: { finished: "2d", idle: "50d" }, tools: [work], script: bySteps(call("work")) },
    },
    { clock, limits: LONG },
  );
  await root.ask("Go.");
  const { address } = await childOf(root);
  const run = await work.started();
  await days(clock, 5);
  run.resolve("Done.");
  await until(async () => (await root.status()).tasks[0].state === "completed");
  await days(clock, 1);
  expect(await names(runtime)).toEqual(["root", address.name]);
  await days(clock, 1);
  expect(await names(runtime)).toEqual(["root"]);
  await root.delete();
});

test("a descendant that is in use keeps its root", async () => {
  const clock = manualClock();
  const { runtime, root, childOf } = await family(
    { boss: { expire, subagents: ["worker"], script: bySteps(spawn("worker")) }, worker: { script } },
    { clock },
  );
  await root.ask("Go.");
  const child = await childOf(root);
  await days(clock, 8);
  await child.send("A note.", { strategy: "record" });
  await pass(clock, 1);
  await days(clock, 9);
  expect(await names(runtime)).toHaveLength(2);
  await days(clock, 2);
  expect(await names(runtime)).toEqual([]);
});

test.each(["journal", "messages"])(
  "an event that comes while the check reads the %s keeps the agent",
  async (read) => {
    const [clock, inner, checking, goOn] = [manualClock(), memoryBus(), deferred(), deferred()];
    let holds = false;
    const connect = async (host) => {
      const connection = await inner.connect(host);
      const slow = async (...all) => {
        const result = await connection[read](...all);
        if (holds) {
          holds = false;
          checking.resolve();
          await goOn.promise;
        }
        return result;
      };
      return { ...connection, [read]: slow };
    };
    const { agent } = await start({ clock, bus: { connect }, script, expire });
    await agent.ask("One.");
    holds = true;
    await Promise.all([days(clock, 10), checking.promise]);
    await agent.ask("Two.");
    goOn.resolve();
    await pass(clock, 1);
    expect((await agent.history()).map(({ text }) => text)).toEqual(["One.", "Ok.", "Two.", "Ok."]);
  },
);

test("an agent that is restored from an old backup starts a new period", async () => {
  const first = await start({ clock: manualClock(0), script, expire });
  await first.agent.ask("Hi.");
  const clock = manualClock(100 * DAY);
  const { runtime } = await start({ clock, script, expire });
  await runtime.import(first.agent.export());
  await pass(clock, 1);
  await days(clock, 9);
  expect(await names(runtime)).toEqual(["alice"]);
  await days(clock, 2);
  expect(await names(runtime)).toEqual([]);
});

test("a crash during the delete does not stop it", async () => {
  const options = { clock: manualClock(), script, expire };
  const life = mortal(memoryBus(), ({ data }) => data.context.deleting?.set);
  await (await start({ ...options, bus: life })).agent.ask("Hi.");
  await days(options.clock, 10);
  expect(life.dead).toBe(true);
  const { runtime, agent } = await start({ ...options, bus: life.bus });
  await until(async () => (await names(runtime)).length === 0);
  expect(await agent.ask("Back.")).toMatchObject({ status: "answered" });
});

test.each([
  ["added", undefined, "3d", 3],
  ["shortened", "100d", "3d", 3],
  ["lengthened", "6d", "20d", 20],
  ["removed", "6d", undefined, undefined],
])("a period that a deploy has %s holds for stored agents, from then on", async (_, before, after, left) => {
  const [clock, bus] = [manualClock(), memoryBus()];
  const first = await start({ clock, bus, script, expire: before && { idle: before } });
  await first.agent.ask("Hi.");
  await days(clock, 5);
  await first.runtime.close();
  const { runtime } = await start({ clock, bus, script, expire: after && { idle: after } });
  await pass(clock, 1);
  await days(clock, (left ?? 50) - 1);
  expect(await names(runtime)).toEqual(["alice"]);
  await days(clock, 2);
  expect(await names(runtime)).toEqual(left ? [] : ["alice"]);
});

test.each([
  [{ idle: "30" }, /expire\.idle.*no unit/],
  [{ idle: 1000 }, /expire\.idle/],
  [{ after: "1d" }, /after/],
])("defineAgent refuses the expiry %j", (expire, message) => {
  expect(() => defineAgent({ name: "a", model: scriptedModel([]), expire })).toThrow(message);
});
