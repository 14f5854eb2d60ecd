import { createRuntime, memoryBus, reliableModel } from "safepoint";
import { createPhone } from "safepoint/call";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { call, deferred, manualTool, mortal, pass, record, until } from "../../support/harness.ts";
import { BANK, replies, setUp, wholeText } from "./rig.ts";

test("a call's end withdraws its open approvals, which would hold up the summary for a week", async () => {
  const accept = manualTool("accept", { needsApproval: true });
  const rig = await setUp(replies([/An offer/, call("accept")]), { tools: [accept] });
  const { line, say, task } = await rig.connect();
  await say("An offer.");
  expect((await rig.parent.status()).calls).toHaveLength(1);
  await line.hangUp();
  expect(await rig.result(task)).toMatchObject({ status: "ok", text: "Summary." });
  expect([(await rig.parent.status()).calls, accept.runs]).toEqual([[], []]);
});

test("a second caller gets the busy signal, and does not change the first one's metadata", async () => {
  const answer = ({ from }) => ({ name: "desk", metadata: { from } });
  const rig = await setUp(replies(), { phone: { answer } });
  await rig.twilio.call({ from: "+12025550101" });
  await rig.settle();
  const second = await rig.twilio.call({ from: "+12025550102" });
  const { metadata } = await rig.runtime.agent("call", "desk").status();
  expect([second.status, metadata]).toEqual(["busy", { from: "+12025550101" }]);
});

test("of two callers at once, the one who gets through has their own metadata, from the start", async () => {
  const [bothAsked, asked, created] = [deferred(), [], []];
  async function answer({ from }) {
    if (asked.push(from) === 2) bothAsked.resolve();
    await bothAsked.promise;
    return { name: "desk", metadata: { from } };
  }
  const hooks = { onCreate: ({ metadata }) => void created.push(metadata) };
  const rig = await setUp(replies([/Greet/, "Hello."]), { phone: { answer }, hooks });
  const numbers = ["+12025550101", "+12025550102"];
  const lines = await Promise.all(numbers.map((from) => rig.twilio.call({ from })));
  await rig.wait(1000);
  const greeted = numbers.filter((_, index) => lines[index].heard.length > 0).map((from) => ({ from }));
  const { metadata } = await rig.runtime.agent("call", "desk").status();
  expect([[metadata], created]).toEqual([greeted, greeted]);
});

test("a caller whose metadata fails the kind's schema is not spoken to, and that is logged", async () => {
  const [errors, metadata] = [[], z.object({ plan: z.string() })];
  const phone = { answer: () => ({ metadata: { plan: 7 } }) };
  const rig = await setUp(replies([/Greet/, "Hello."]), { phone, metadata, errors });
  const line = await rig.twilio.call();
  await rig.wait(1000);
  expect([line.heard, line.status, rig.turns()]).toEqual([[], "completed", []]);
  expect(errors).toMatchObject([{ message: expect.stringContaining("plan") }]);
});

test("the app's functions may give null for nothing", async () => {
  const phone = { answer: () => ({ name: null, metadata: null }), transferTo: () => null };
  const rig = await setUp(replies([/Greet/, "Hello."]), { phone });
  const line = await rig.twilio.call();
  await rig.wait(1000);
  expect(line.heard).toEqual(["Hello."]);
});

describe("on a line that the test drives", () => {
  const ref = { id: "one", reference: "desk" };

  /** A worker whose carrier tells of a hang-up, and of a failed transfer, at once. */
  async function worker(
    script,
    { bus = memoryBus(), clock = manualClock(), limits, failedHangUps = 0, ...definition } = {},
  ) {
    let link;
    const hungUp = [];
    const logged = [];
    const carrier = {
      listen: (given) => void (link = given),
      dial: async () => ref.id,
      async hangUp(id) {
        if (hungUp.push(id) <= failedHangUps) throw new Error("The carrier is down.");
      },
    };
    function connect(transfer) {
      const hear = link.connected(
        { ...ref, transfer },
        {
          say: (_, { last }) => last && hear({ type: "played" }),
          transfer: () => connect("busy"),
          hangUp: () => void link.ended(ref, "completed"),
          release() {},
        },
      );
      return hear;
    }
    const { plugin } = createPhone({ carrier, answer: () => ({ name: "desk" }), transferTo: { user: BANK } });
    const model = scriptedModel(script);
    const runtime = await createRuntime({
      agents: [{ name: "call", model, plugins: [plugin], ...definition }],
      ...{
        bus,
        clock,
        limits: { closeMs: 0, ...limits },
        logger: { error: ({ err }) => logged.push(err.message) },
      },
    });
    onTestFinished(() => runtime.close());
    const agent = runtime.agent("call", "desk");
    const ring = (id = ref.id) => link.incoming({ id, from: BANK, to: BANK });
    const told = () => wholeText(model.requests.at(-1));
    return {
      runtime,
      clock,
      agent,
      hungUp,
      logged,
      told,
      ring,
      news: record(agent),
      open: () => ring().then(() => connect()),
    };
  }

  test("a call on hold outlasts the wait for a lost line", async () => {
    const { open, clock, hungUp } = await worker(replies());
    await open();
    await pass(clock, 600_000, 10_000);
    expect(hungUp).toEqual([]);
  });

  test.each([
    ["dies", (_, life) => life.kill()],
    ["closes", ({ runtime }) => runtime.close()],
  ])("if its worker %s and the carrier never tells again, the call ends in a minute", async (_, stop) => {
    const bus = memoryBus();
    const life = mortal(bus);
    const first = await worker(replies(), { bus: life });
    await first.open();
    await first.news.next("reply");
    await stop(first, life);
    const { clock, hungUp, told } = await worker(replies(), { bus });
    await pass(clock, 70_000, 1000);
    expect([hungUp, told()]).toEqual([["one"], expect.stringContaining("The line was lost.")]);
  });

  test.each([
    ["hang_up", {}, "You hung up."],
    [
      "transfer_call",
      { to: "user" },
      "The transfer did not succeed, and you are back on the line. The number was busy.",
    ],
  ])("%s is known to be done, however soon the carrier answers", async (name, input, outcome) => {
    const { open, clock, told } = await worker(replies([/Greet/, call(name, input)]));
    await open();
    await pass(clock, 2000, 500);
    expect(told()).toContain(outcome);
    expect(told()).not.toContain("may or may not");
  });

  test.each([
    [20_000, []],
    [70_000, ["one"]],
  ])("after a model outage of %i ms, these calls have been ended: %j", async (ms, ended) => {
    let isDown = true;
    async function generate() {
      if (isDown) throw Object.assign(new Error("Overloaded."), { status: 503 });
      return { text: "...", calls: [] };
    }
    const { open, clock, hungUp } = await worker([], { model: reliableModel({ generate }) });
    await open();
    await pass(clock, ms, 1000);
    isDown = false;
    await pass(clock, 60_000, 5000);
    expect(hungUp).toEqual(ended);
  });

  test.each([
    ["halted", (agent) => agent.interrupt()],
    ["deleted", (agent) => agent.delete()],
  ])("a hang-up that fails is retried until it works, when the agent is %s", async (_, stop) => {
    const { ring, agent, clock, hungUp, logged } = await worker(replies(), { failedHangUps: 2 });
    await ring();
    await stop(agent);
    await until(() => logged.length > 0);
    await pass(clock, 60_000, 1000);
    expect(hungUp).toEqual(["one", "one", "one"]);
    expect(logged).toEqual([expect.stringContaining("so that is retried. The carrier is down.")]);
  });

  test("the next worker goes on with a failed hang-up, and the one after it has nothing to do", async () => {
    const bus = memoryBus();
    const first = await worker(replies(), { bus, failedHangUps: Infinity });
    await first.ring();
    await first.agent.interrupt();
    await until(() => first.logged.length > 0);
    await first.runtime.close();
    for (const expected of [["one"], []]) {
      const { runtime, clock, hungUp } = await worker(replies(), { bus });
      await pass(clock, 10_000, 1000);
      expect(hungUp).toEqual(expected);
      await runtime.close();
    }
  });

  test("a hang-up that never works is given up after four hours, and logged", async () => {
    const { ring, agent, clock, hungUp, logged } = await worker(replies(), { failedHangUps: Infinity });
    await ring();
    await agent.interrupt();
    await until(() => logged.length > 0);
    await pass(clock, 3.9 * 3_600_000, 600_000);
    expect(logged).toHaveLength(1);
    await pass(clock, 3_600_000, 600_000);
    const attempts = hungUp.length;
    await pass(clock, 3_600_000, 600_000);
    expect([hungUp.length, logged[1]]).toEqual([attempts, expect.stringContaining("never hung up")]);
  });

  test("an agent that is parked hangs up, and takes no call", async () => {
    const bus = memoryBus();
    const poison = manualTool("poison", { readOnly: true });
    const start = (bus) =>
      worker(replies([/Greet/, call("poison")]), { bus, tools: [poison], limits: { recoveries: 1 } });
    for (const attempt of [0, 1]) {
      const life = mortal(bus);
      const { open } = await start(life);
      if (attempt === 0) await open();
      await poison.started(attempt).then(life.kill);
    }
    const { agent, clock, hungUp, ring } = await start(bus);
    await until(async () => (await agent.status()).parked);
    await pass(clock, 1000);
    expect([hungUp, await ring("two")]).toEqual([["one"], undefined]);
  });
});
