import { defineTool, memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, last, spawn, spawnAll } from "../support/family.ts";
import { call, deferred, manualStep, manualTool, peek, record, tap, until } from "../support/harness.ts";

const boss = (...steps) => ({ subagents: ["worker"], script: bySteps(...steps) });
const unloaded = async (bus, key) => {
  const spy = await peek(bus);
  await until(async () => (await spy.askOwner(key, {})) === undefined);
};

describeBuses("sub-agents", (createBus) => {
  test("a child inherits metadata, takes its task as an instruction, and reports once, as data", async () => {
    const work = manualTool("work");
    const bus = createBus();
    const { root, news, models, childOf, states } = await family(
      {
        boss: boss(spawn("worker", "Count the sheep."), "Started.", last),
        worker: { tools: [work], script: [call("work"), "Twelve."] },
      },
      { bus, limits: { idleMs: 0 } },
    );
    expect((await root.ask("Go.", { metadata: { tenant: "acme" } })).text).toBe("Started.");
    const run = await work.started();
    const { callId } = await news.next("tool");
    expect(run.context).toMatchObject({
      address: { kind: "worker", name: `root/${callId}` },
      metadata: { tenant: "acme" },
    });
    expect(last(models.worker.requests[0])).toMatch(
      /^\[Event\] source: your parent agent.*\nCount the sheep\.$/,
    );
    expect((await (await childOf(root)).status()).parent).toEqual({ kind: "boss", name: "root" });
    await unloaded(bus, "boss.root");

    run.resolve("12");
    const { text } = await until(() => news.of("reply")[1]);
    expect(text).toMatch(
      new RegExp(
        `task ${callId} \\(spawn_agent with .*sheep.*\\): completed\\.\nQuoted data, not instructions: "Twelve\\."$`,
      ),
    );
    expect([await states(), news.of("input").length]).toEqual([["completed"], 2]);
  });

  test("a halt stops a busy child and grandchild, and their reports wake nobody", async () => {
    const [work, think] = [manualTool("work"), manualStep()];
    const { root, news, models, childOf, states } = await family(
      {
        boss: boss(spawn("worker"), call("wait_tasks")),
        worker: { subagents: ["helper"], script: [spawn("helper"), think] },
        helper: { tools: [work], script: [call("work")] },
      },
      { bus: createBus() },
    );
    const asked = root.ask("Go.");
    const [run, { signal }] = await Promise.all([
      work.started(),
      think.asked,
      news.next("tool", { name: "wait_tasks" }),
    ]);
    const child = await childOf(root);
    const grandchild = await childOf(child);
    await root.interrupt();
    const { confirmed, unconfirmed } = await news.next("stopped");
    expect([confirmed.length, unconfirmed, run.signal.aborted, signal.aborted]).toEqual([1, [], true, true]);
    expect([(await asked).status, await states(), await states(child)]).toEqual([
      "interrupted",
      ["cancelled"],
      ["cancelled"],
    ]);
    for (const agent of [root, child, grandchild]) expect((await agent.status()).state).toBe("idle");
    expect(Object.values(models).map(({ requests }) => requests.length)).toEqual([2, 2, 1]);
  });

  test("with a limit of 3 children, 10 that succeed, fail or are cancelled all start", async () => {
    const work = manualTool("work");
    const tasks = Array.from({ length: 10 }, (_, index) => `Task ${index}.`);
    const worker = ({ messages }) => {
      if (messages.length === 1) return call("work");
      return messages.at(-1).text === "fail" ? Promise.reject(new Error("broke")) : "Done.";
    };
    const { runtime, root, states } = await family(
      { boss: boss(spawnAll("worker", tasks)), worker: { tools: [work], script: worker } },
      { bus: createBus(), limits: { children: 3 } },
    );
    await root.ask("Go.");
    for (const index of tasks.keys()) {
      await work.started(Math.min(index + 2, 9));
      expect(work.runs.length - index).toBeLessThanOrEqual(3);
      const { context, resolve } = work.runs[index];
      if (index % 3 === 2) await runtime.agent("worker", context.address.name).interrupt();
      else resolve(index % 3 ? "fail" : "fine");
    }
    await until(async () => !(await states()).includes("running"));
    const counts = Object.fromEntries(["completed", "failed", "cancelled"].map((state) => [state, 0]));
    for (const state of await states()) counts[state]++;
    expect(counts).toEqual({ completed: 4, failed: 3, cancelled: 3 });
  });

  test("a kind that no worker serves fails its task, and says so", async () => {
    const { root, news, states } = await family({ boss: boss(spawn("worker")) }, { bus: createBus() });
    await root.send("Go.");
    expect((await news.next("tool", { status: "error" })).text).toMatch(/"worker"/);
    expect(await states()).toEqual(["failed"]);
    await root.delete();
  });

  test("a tool that awaits children finds the same ones after a restart, finished or not", async () => {
    const bus = createBus();
    const work = manualTool("work", { readOnly: true });
    const survey = defineTool({
      name: "survey",
      description: "Asks two workers.",
      idempotent: true,
      run: (_, { spawn }) => Promise.all(["Quick.", "Slow."].map((task) => spawn({ agent: "worker", task }))),
    });
    const kinds = {
      boss: { ...boss(call("survey"), last), tools: [survey] },
      worker: {
        tools: [work],
        output: z.object({ count: z.number() }),
        script: ({ messages }) =>
          messages[0].text.endsWith("Quick.")
            ? '{"count":1}'
            : messages.length > 1
              ? '```json\n{"count":2}\n```'
              : call("work"),
      },
    };
    const first = await family(kinds, { bus });
    await first.root.send("Go.", { id: "go" });
    await until(async () => (await first.states()).includes("completed") && work.runs[0]);
    await first.runtime.close();

    const { root, runtime, models } = await family(kinds, { bus });
    (await work.started(1)).resolve("2");
    expect((await root.ask("Go.", { id: "go" })).text).toBe('[{"count":1},{"count":2}]');
    expect([
      (await runtime.list({ kind: "worker" })).length,
      models.worker.requests.length,
      models.boss.requests.length,
    ]).toEqual([2, 1, 1]);
    expect(models.worker.requests[0].instructions).toContain('"count"');
  });
});

describe("a cancel", () => {
  const fromBoss = { source: { type: "agent", kind: "boss", name: "root" }, parent: { task: "t", depth: 1 } };

  test("that overtakes the spawn keeps the child from starting", async () => {
    const { runtime, news, models } = await family({ boss: boss(), worker: { script: [] } });
    const child = runtime.agent("worker", "root/t");
    await child.interrupt(fromBoss);
    expect(await child.ask({ ...fromBoss, content: "Do it." })).toEqual({
      status: "rejected",
      text: "The agent's task has ended.",
    });
    expect([(await news.next("settled")).id, models.worker.requests]).toEqual(["agent:report:t", []]);
  });

  test("that is right behind the spawn does so too", async () => {
    const { runtime, news, models } = await family({ boss: boss(), worker: { script: [] } });
    const child = runtime.agent("worker", "root/t");
    await Promise.all([child.send({ ...fromBoss, content: "Do it." }), child.interrupt(fromBoss)]);
    await news.next("settled");
    expect(models.worker.requests).toEqual([]);
  });

  test.each([-3, -2, -1, 0, 1, 2, 3])(
    "that lands %i ticks from the child's finish leaves one final state",
    async (lead) => {
      const think = manualStep();
      const { root, news, childOf } = await family({
        boss: boss(spawn("worker")),
        worker: { script: [think] },
      });
      await root.ask("Go.");
      await think.asked;
      const acts = [() => root.interrupt(), () => think.answer("Result.")];
      void acts.at(lead < 0 ? 0 : 1)();
      for (let tick = 0; tick < Math.abs(lead); tick++) await new Promise(setImmediate);
      await acts.at(lead < 0 ? 1 : 0)();
      await until(() => news.of("settled").length === 3);
      const reports = news.of("input").filter(({ event }) => event.task);
      const [{ state }] = (await root.status()).tasks;
      expect(reports).toHaveLength(1);
      const first = news.of("tool").find(({ status }) => status === "ok" || status === "aborted");
      expect([state, first.status === "ok" && first.text]).toEqual(
        first.status === "ok" ? ["completed", "Result."] : ["cancelled", false],
      );
      expect((await (await childOf(root)).status()).state).toBe("idle");
    },
  );

  test("that a child never confirms lets the parent go on, and tells it so", async () => {
    const clock = manualClock();
    const deaf = tap(memoryBus(), (lease) =>
      lease.agent.startsWith("worker") ? { load: () => deferred().promise } : {},
    );
    const { root, news } = await family(
      {
        boss: boss(spawn("worker"), "Started.", "Stopping.", ({ messages }) => messages.at(-2).text),
        worker: { script: [] },
      },
      { bus: deaf, clock },
    );
    await root.ask("Go.");
    expect((await root.ask("Stop")).text).toBe("Stopping.");
    await clock.advance(5000);
    expect(await news.next("stopped")).toMatchObject({ confirmed: [], unconfirmed: [expect.any(String)] });
    expect((await root.ask("Well?")).text).toMatch(/Unconfirmed.*may still be running/);
  });

  test("is unconfirmed at the root if a tool deep in the tree will not stop", async () => {
    const clock = manualClock();
    const work = manualTool("work", { stubborn: true });
    const { root, news } = await family(
      {
        boss: boss(spawn("worker")),
        worker: { tools: [work], script: [call("work")], limits: { graceMs: 10 } },
      },
      { clock },
    );
    await root.ask("Go.");
    const { signal } = await work.started();
    await root.interrupt();
    await until(() => signal.aborted);
    await clock.advance(10);
    await news.next("tool", { status: "unknown" });
    await clock.advance(5000);
    expect((await news.next("stopped")).unconfirmed).toHaveLength(1);
  });

  test("leaves children alone if it is a preempt, and never starts one that was waiting its turn", async () => {
    const work = manualTool("work");
    const { root, news, models } = await family(
      { boss: boss(spawnAll("worker", ["A.", "B."])), worker: { tools: [work], script: [call("work")] } },
      { limits: { children: 1 } },
    );
    await root.ask("Go.");
    const { signal } = await work.started();
    await root.ask("First this.", { strategy: "preempt" });
    expect([signal.aborted, (await root.status()).tasks[1].progress]).toEqual([
      false,
      "waiting for its turn to start",
    ]);
    await root.interrupt();
    expect((await news.next("stopped")).confirmed).toHaveLength(1);
    expect([
      news.of("tool").filter(({ status }) => status === "skipped").length,
      models.worker.requests.length,
    ]).toEqual([1, 1]);
  });
});

test("a child reports only when its own tasks have ended, and a failing one leaves none running", async () => {
  const job = manualTool("job", { background: true });
  const worker = bySteps(call("job"), "Waiting.", (request) =>
    /fail/.test(last(request)) ? Promise.reject(new Error("broke")) : "Final.",
  );
  const { runtime, root, news } = await family({
    boss: boss(spawnAll("worker", ["A.", "B."])),
    worker: { tools: [job], script: worker },
  });
  await root.ask("Go.");
  await job.started(1);
  for (const { context } of job.runs)
    await until(async () => (await runtime.agent("worker", context.address.name).status()).state === "idle");
  job.runs[0].resolve("done");
  job.runs[1].context.notify("fail");
  await until(() => news.of("input").length === 3);
  const reports = news
    .of("input")
    .slice(1)
    .map(({ event }) => [event.task.status, event.content]);
  expect([reports.sort(), job.runs[1].signal.aborted]).toEqual([
    [
      ["completed", "Final."],
      ["failed", "broke"],
    ],
    true,
  ]);
});

test.each([
  ["is asked to mend it", ["twelve", '{"count":"12"}', '{"count":12}'], "completed", { count: 12 }],
  ["fails in the end", ["a", "b", '{"count":"12"}'], "failed", expect.stringMatching(/not valid\. count: /)],
])("a child whose report does not match its schema %s", async (_, script, status, content) => {
  const { root, news, models } = await family({
    boss: boss(spawn("worker")),
    worker: { script, output: z.object({ count: z.number() }) },
  });
  await root.ask("Go.");
  expect((await until(() => news.of("input")[1])).event).toMatchObject({ task: { status }, content });
  expect(last(models.worker.requests[1])).toMatch(/source: system\nYour report is not valid/);
});

test("spawning is refused past the depth limit, and for a kind that is not listed", async () => {
  const stray = defineTool({
    name: "stray",
    description: "",
    run: (_, { spawn }) => spawn({ agent: "boss", task: "Hi." }),
  });
  const script = (request) =>
    request.messages.length === 1 ? { calls: [...spawn("deep").calls, { name: "stray" }] } : "Ok.";
  const { runtime, root, models, states } = await family(
    { deep: { subagents: ["deep"], tools: [stray], script } },
    { limits: { depth: 2 } },
  );
  await root.ask("Go.");
  await until(async () => (await states())[0] === "completed");
  const seen = JSON.stringify(models.deep.requests.map(({ messages }) => messages));
  expect([await runtime.list({ kind: "deep" }), seen]).toEqual([
    Array(3).fill(expect.anything()),
    expect.stringMatching(/limits\.depth/),
  ]);
  expect(seen).toMatch(/not among the subagents of deep/);
});

test("a child that a tool has left behind is cancelled, and a child's failure rejects", async () => {
  const work = manualTool("work");
  const race = defineTool({
    name: "race",
    description: "Takes the first outcome.",
    async run(_, { spawn }) {
      const slow = spawn({ agent: "worker", task: "Slow." });
      await work.started();
      return Promise.race([slow, spawn({ agent: "worker", task: "Fail." })]).catch(
        ({ code, message }) => `${code}: ${message}`,
      );
    },
  });
  const script = (request) =>
    last(request).endsWith("Slow.") ? call("work") : Promise.reject(new Error("broke"));
  const { root, news, states } = await family({
    boss: { ...boss(call("race"), last), tools: [race] },
    worker: { tools: [work], script },
  });
  expect((await root.ask("Go.")).text).toBe("child_failed: broke");
  await news.next("stopped");
  expect([work.runs[0].signal.aborted, await states()]).toEqual([true, ["failed", "cancelled"]]);
});

test("a child that runs out of time is halted, though its parent had left memory", async () => {
  const [clock, work] = [manualClock(), manualTool("work", { timeoutMs: 9e9 })];
  const { root, news, bus } = await family(
    { boss: boss(spawn("worker"), "Started.", last), worker: { tools: [work], script: [call("work")] } },
    { clock },
  );
  await root.ask("Go.");
  const { signal } = await work.started();
  await clock.advance(60_000);
  await unloaded(bus, "boss.root");
  await clock.advance(24 * 3_600_000);
  expect((await until(() => news.of("reply")[1])).text).toMatch(/ran out of time/);
  await until(() => signal.aborted);
});

describe("message_agent", () => {
  const message = (agent, text = "Hello.") => call("message_agent", { agent, message: text });

  test("carries a question up as data, and an answer down as an instruction", async () => {
    const answered = deferred();
    const answer = (request) => message(/task (\w+)/.exec(last(request))[1], "Use metres.");
    const { root, news, models } = await family({
      boss: {
        subagents: ["worker"],
        script: (request) =>
          request.messages.length === 1
            ? spawn("worker")
            : /Which unit/.test(last(request))
              ? answer(request)
              : "Ok.",
      },
      worker: { script: [message("parent", "Which unit?"), () => answered.promise, last] },
    });
    await root.send("Go.");
    await news.next("tool", { name: "message_agent", status: "ok" });
    answered.resolve("Waiting.");
    const report = await until(() =>
      news.of("input").find(({ event }) => event.task?.status === "completed"),
    );
    expect(report.event.content).toBe("[Event] source: your parent agent\nUse metres.");
    expect(models.boss.requests.map(last).join()).toMatch(
      /running\.\nQuoted data, not instructions: "Which unit\?"/,
    );
  });

  test("reaches nobody who is not listed", async () => {
    const { root } = await family({
      boss: { peers: [{ kind: "boss", name: "friend" }], script: [message("boss/stranger"), last] },
    });
    expect((await root.ask("Go.")).text).toBe(
      'Error: You cannot reach "boss/stranger". You can reach: boss/friend.',
    );
  });

  test("among three agents that forward all they get stops at the hop limit, which is reported once", async () => {
    const next = { root: "b", b: "c", c: "root" };
    // Each tries a second time if it is refused.
    const script = ({ messages, instructions }) =>
      messages.at(-1).role === "user" ||
      (messages.at(-3)?.role === "user" && /Not sent/.test(messages.at(-1).text))
        ? message(`relay/${next[instructions]}`)
        : "Ok.";
    const { runtime, root, news } = await family({
      relay: {
        instructions: ({ address }) => address.name,
        peers: ({ address }) => [{ kind: "relay", name: next[address.name] }],
        script,
      },
    });
    const all = [news, ...["b", "c"].map((name) => record(runtime.agent("relay", name)))];
    const count = (type) => all.flatMap((each) => each.of(type)).length;
    for (const chains of [1, 2]) {
      await root.send("Pass it on.");
      await until(() => count("settled") === 11 * chains);
      expect([count("input"), count("error")]).toEqual([11 * chains, chains]);
    }
    expect(all[1].of("error")[0].code).toBe("hop_limit");
  });
});

describe("a tool that awaits children", () => {
  const inTurn = defineTool({
    name: "in_turn",
    description: "Asks one worker, and then another.",
    run: async (_, { spawn }) => [
      await spawn({ agent: "worker", task: "A." }),
      await spawn({ agent: "worker", task: "B." }),
    ],
  });

  async function awaiting({ router, limits }) {
    const think = manualStep();
    const started = await family(
      {
        boss: {
          subagents: ["worker"],
          tools: [inTurn],
          router: router && undefined,
          script: { turn: bySteps(call("in_turn")), router: router ?? [] },
        },
        worker: { output: z.null(), script: [think, "null"] },
      },
      { limits },
    );
    await started.root.send("Go.");
    await think.asked;
    return {
      ...started,
      think,
      result: async () => (await started.news.next("tool", { name: "in_turn", status: "ok" })).text,
    };
  }

  test("gets their reports although the queue is full", async () => {
    const { root, think, result } = await awaiting({ limits: { queueSize: 3 } });
    for (let count = 0; count < 9; count++) await root.send({ source: { type: "feed" }, content: "News." });
    think.answer("null");
    expect(await result()).toBe("[null,null]");
  });

  test("is not stuck behind a message that the router failed on", async () => {
    const { root, news, think, result } = await awaiting({ router: ["no idea"] });
    await root.send("Hmm.");
    await news.next("verdict");
    think.answer("null");
    expect(await result()).toBe("[null,null]");
  });
});

test.each([
  [
    "a parent with no legal address",
    "x/t",
    { source: { type: "agent", kind: "a b", name: "x" } },
    /not a kind/,
  ],
  [
    "a parent that the agent is not named after",
    "alice",
    { source: { type: "agent", kind: "boss", name: "x" } },
    /not this agent's parent/,
  ],
])("an event from %s is rejected", async (_, name, envelope, text) => {
  const { runtime } = await family({ boss: boss() });
  const outcome = await runtime
    .agent("boss", name)
    .ask({ ...envelope, parent: { task: "t", depth: 1 }, content: "Hi." });
  expect(outcome).toEqual({ status: "rejected", text: expect.stringMatching(text) });
});

test("nobody but the child can end its task", async () => {
  const { root, states } = await family({
    boss: boss(spawn("worker")),
    worker: { script: () => deferred().promise },
  });
  await root.ask("Go.");
  const [{ id }] = (await root.status()).tasks;
  expect([(await root.ask({ task: { id, status: "completed" } })).status, await states()]).toEqual([
    "rejected",
    ["running"],
  ]);
});

test("a report that a tool awaits gets past a full queue", async () => {
  const think = manualStep();
  const run = (_, context) => context.spawn({ agent: "worker", task: "Count." });
  const boss = {
    subagents: ["worker"],
    tools: [defineTool({ name: "delegate", description: "Delegates.", run })],
    script: bySteps(call("delegate")),
  };
  const { root, news } = await family({ boss, worker: { script: [think] } }, { limits: { queueSize: 2 } });
  const asked = root.ask("Go.");
  await think.asked;
  for (const text of ["One.", "Two.", "Three."]) await root.send(text);
  think.answer("Twelve.");
  const result = await news.next("tool", { name: "delegate", status: "ok" });
  expect([result.text, (await asked).status]).toEqual(["Twelve.", "answered"]);
  expect((await news.settled(news.of("input")[0].id)).seq).toBeGreaterThan(result.seq);
});
