import { defineTool, memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import { call, deferred, manualStep, manualTool, mortal, pass, start, until } from "../support/harness.ts";

const HOUR = 3_600_000;

/** A plugin whose records the test can reach. */
const store = (members) => ({
  name: "store",
  commands: {
    put: (record, { records }) => records.put(record),
    delete: (id, { records }) => records.delete(id),
    sync: (data, { emit }) => emit({ type: "plugin", name: "synced", data }),
  },
  queries: { list: (_, records) => records },
  ...members,
});

async function storing(members, { others = [], ...options } = {}) {
  const plugin = store(members);
  const started = await start({ script: () => "Ok.", plugins: [plugin, ...others], ...options });
  const { agent, news } = started;
  async function run(command, body, name = "store") {
    const data = crypto.randomUUID();
    await agent.command(name, command, body);
    await agent.command(name, "sync", data);
    await news.next("plugin", { data });
  }
  return { ...started, run, list: (which = plugin) => agent.query(which, "list") };
}

/** Calls `work` in a command, and resolves with what it returns or throws. */
async function inCommand(work, members, options) {
  const result = deferred();
  const attempt = async (agent) => work(agent);
  const commands = { work: (_, agent) => result.resolve(attempt(agent).catch(({ message }) => message)) };
  const { agent } = await storing({ commands, ...members }, options);
  await agent.command("store", "work");
  return result.promise;
}

describe("records", () => {
  test("show their own writes at once, as copies, in the order of their first put", async () => {
    const seen = await inCommand(({ records }) => {
      const data = { count: 1 };
      for (const id of ["a", "b", "c"]) records.put({ id, data });
      data.count = 2;
      records.get("b").data.count = 3;
      records.put({ id: "a", data: null });
      records.delete("c");
      records.delete("absent");
      return [records.list(), records.get("c")];
    });
    expect(seen).toEqual([
      [
        { id: "a", data: null },
        { id: "b", data: { count: 1 } },
      ],
      undefined,
    ]);
  });

  test("show their own writes in a listener, which runs during the agent's step", async () => {
    const count = (_, { records }) => {
      for (const _twice of [1, 2]) records.put({ id: "count", data: (records.get("count")?.data ?? 0) + 1 });
    };
    const { agent, list } = await storing({ on: { created: count, turnStarted: count, reply: count } });
    await agent.ask("Hello.");
    expect(await list()).toEqual([{ id: "count", data: 6 }]);
  });

  test.each([
    [{ id: "a", data: 1, at: new Date() }, { alarm() {} }, /record of the plugin store.*at.*number.*Date/s],
    [{ id: "a", data: 1, at: 1e20 }, { alarm() {} }, /record of the plugin store.*at/s],
    [{ id: "a", data: 1, at: 5 }, {}, /has no alarm/],
    [{ id: 7, data: 1 }, {}, /record of the plugin store.*id/s],
    [{ id: "a", value: 1 }, {}, /value/],
    [{ id: "a", data: 1 }, { schema: z.string() }, /Bad record for the plugin store/],
    [{ id: "a", data: 1 }, { schema: z.number().refine(async () => true) }, /must be synchronous/],
  ])("refuse %o", async (record, members, message) => {
    expect(await inCommand(({ records }) => records.put(record), members)).toMatch(message);
  });

  test("are limited for each plugin, and a full plugin may still replace one", async () => {
    const other = store({ name: "other" });
    const { run, list, news } = await storing({}, { others: [other], limits: { records: 2 } });
    for (const id of ["a", "b", "c", "a"]) await run("put", { id, data: news.of("error").length });
    await run("put", { id: "c", data: 0 }, "other");
    expect([await list(), await list(other)]).toEqual([
      [
        { id: "a", data: 1 },
        { id: "b", data: 0 },
      ],
      [{ id: "c", data: 0 }],
    ]);
    expect(news.of("error")).toMatchObject([{ message: expect.stringContaining("limits.records") }]);
  });

  test("can be reached from another plugin", async () => {
    const other = { name: "other" };
    const work = (agent) => {
      agent.for(other).records.put({ id: "a", data: 1 });
      return [agent.records.list(), agent.for(other).records.list()];
    };
    expect(await inCommand(work, {}, { others: [other] })).toEqual([[], [{ id: "a", data: 1 }]]);
  });

  test("cannot be changed while the agent rests", async () => {
    let kept;
    const { agent, list } = await storing({ on: { created: (_, view) => void (kept = view) } });
    await agent.ask("Hello.");
    await expect
      .poll(() =>
        Promise.resolve()
          .then(() => kept.records.delete("a"))
          .catch(String),
      )
      .toMatch(/at rest/);
    expect(() => kept.records.put({ id: "a", data: 1 })).toThrow(/Send it a command/);
    expect(await list()).toEqual([]);
  });

  test("of a sub-agent end with its task, unless they outlive it", async () => {
    const cleanup = vi.fn();
    const on = { created: (_, { records, root }) => records.put({ id: "root", data: root }) };
    const [brief, lasting] = [store({ on, cleanup }), store({ name: "lasting", on, outlivesTask: true })];
    const { root, childOf, states } = await family({
      boss: { subagents: ["worker"], script: bySteps(spawn("worker")) },
      worker: { plugins: [brief, lasting], script: ["Done."] },
    });
    await root.ask("Go.");
    const child = await childOf(root);
    await until(async () => (await states())[0] === "completed" && cleanup.mock.calls[0]);
    const record = { id: "root", data: root.address };
    expect([await child.query(brief, "list"), await child.query(lasting, "list")]).toEqual([[], [record]]);
    expect(cleanup.mock.calls).toMatchObject([[record, { stage: "finished" }]]);
  });

  test("that are put again during their cleanup are kept", async () => {
    const cleanup = manualStep();
    const { run, list } = await storing({ cleanup });
    await run("put", { id: "a", data: "old" });
    await run("delete", "a");
    await cleanup.asked;
    await run("put", { id: "a", data: "new" });
    cleanup.answer();
    await run("sync");
    expect(await list()).toEqual([{ id: "a", data: "new" }]);
  });

  test("that an alarm keeps while the agent is being deleted are cleaned up too", async () => {
    const [alarm, cleanup] = [manualStep(), vi.fn()];
    const on = { deleting: () => alarm.answer({ next: "keep" }) };
    const { agent, run } = await storing({ alarm, cleanup, on, outlivesTask: true });
    await run("put", { id: "a", data: 1, at: 0 });
    await alarm.asked;
    await agent.delete();
    expect(cleanup.mock.calls.map(([{ id }]) => id)).toEqual(["a"]);
  });

  test("that are put while the agent is being deleted are cleaned up too", async () => {
    const cleanup = vi.fn();
    const deleting = (_, { records }) => records.put({ id: "late", data: 1 });
    const { agent, list } = await storing({ cleanup, on: { deleting } });
    await agent.ask("Hello.");
    await agent.delete();
    expect([await list(), cleanup.mock.calls.map(([{ id }]) => id)]).toEqual([[], ["late"]]);
  });
});

describeBuses("records", (createBus) => {
  test("of two plugins may share an id, and outlast a reset and a restart", async () => {
    const others = [store({ name: "other" })];
    const first = await storing({}, { bus: createBus(), others });
    for (const name of ["store", "other"])
      for (const id of ["a", "b"]) await first.run("put", { id, data: name }, name);
    await first.agent.reset();
    await first.runtime.close();
    const { run, list } = await storing({}, { bus: first.bus, others });
    await run("delete", "a");
    await run("put", { id: "a", data: "changed" }, "other");
    await run("delete", "b", "other");
    expect([await list(), await list(others[0])]).toEqual([
      [{ id: "b", data: "store" }],
      [{ id: "a", data: "changed" }],
    ]);
  });

  test("are kept by a worker that lacks their plugin, which says so once", async () => {
    const [clock, alarm] = [manualClock(), vi.fn(() => ({ next: "keep" }))];
    const first = await storing({ alarm }, { bus: createBus(), clock });
    const at = clock.now() + HOUR;
    for (const record of [{ id: "a" }, { id: "b" }, { id: "c", at }])
      await first.run("put", { ...record, data: 1 });
    await first.runtime.close();

    const errors = [];
    const lacking = await start({ bus: first.bus, clock, errors, script: () => "Hi." });
    expect((await lacking.agent.ask("Hello.")).text).toBe("Hi.");
    await lacking.agent.reset();
    await lacking.runtime.close();
    expect(errors.map(({ code }) => code)).toEqual(["unreadable_journal"]);

    const { list, run } = await storing({ alarm }, { bus: first.bus, clock });
    await run("sync");
    expect(await list()).toEqual([
      { id: "a", data: 1 },
      { id: "b", data: 1 },
      { id: "c", data: 1, at },
    ]);
  });

  test("go with a deleted agent, whose late writes throw", async () => {
    const [views, cleanup, work] = [[], vi.fn(), manualTool("work")];
    const on = { created: (_, view) => void views.push(view) };
    const options = { bus: createBus(), tools: [work], script: [call("work")] };
    const { agent, run, list } = await storing({ on, cleanup, alarm() {} }, options);
    await run("put", { id: "plain", data: 1 });
    await run("put", { id: "timed", data: 2, at: Date.now() + HOUR });
    await agent.delete();
    expect(cleanup.mock.calls.map(([{ id }]) => id).sort()).toEqual(["plain", "timed"]);
    await agent.send("A new life.");
    await work.started();
    const [old, current] = views;
    expect(() => old.records.put({ id: "late", data: 1 })).toThrow(/deleted/);
    expect(() => old.send({ content: "Late." })).toThrow(/deleted/);
    expect([await list(), current.records.list()]).toEqual([[], []]);
  });

  test("wake a plain JavaScript plugin, which may be a class", async () => {
    class Reminders {
      name = "reminders";
      #text = "Stretch.";
      async tools(agent) {
        const run = async () => agent.records.put({ id: this.#text, data: null, at: Date.now() + 1.5 });
        return [defineTool({ name: "remind", description: "Sets a reminder.", run })];
      }
      async alarm({ id, data }) {
        return { next: "delete", event: { content: `${this.#text} ${id} ${data}` } };
      }
    }
    const script = bySteps(call("remind"));
    const { agent, news, turns } = await start({ bus: createBus(), script, plugins: [new Reminders()] });
    await agent.ask("Remind me.");
    await news.settled((await until(() => news.of("input")[1])).id);
    expect(last(turns().at(-1))).toMatch(/reminders.*not instructions: "Stretch\. Stretch\. null"/s);
  });
});

describe("an alarm", () => {
  async function ringing(members, options) {
    const clock = manualClock();
    const started = await storing(members, { clock, ...options });
    await started.run("put", { id: "a", data: 1, at: clock.now() + HOUR });
    await pass(clock, HOUR);
    return { ...started, clock };
  }

  test.each([
    ["while it runs", false],
    ["just after its result is stored", true],
  ])("gives its event once if the worker dies %s", async (_, isStored) => {
    const result = { next: "delete", event: { content: "Ring." } };
    const alarm = vi.fn(() => result).mockImplementationOnce(() => (isStored ? result : deferred().promise));
    const life = mortal(memoryBus(), ({ data }) => data.outputs.some(({ type }) => type === "input"));
    const { clock } = await ringing({ alarm }, { bus: life });
    await until(() => alarm.mock.calls[0] && life.dead === isStored);
    if (!isStored) await life.kill();
    const { agent, list } = await storing({ alarm }, { bus: life.bus, clock });
    await until(async () => (await agent.history()).at(-1)?.text === "Ok.");
    expect((await agent.history()).map(({ text }) => text)).toEqual(["Ring.", "Ok."]);
    expect([alarm.mock.calls.length, await list()]).toEqual([isStored ? 1 : 2, []]);
  });

  test("that falls due on a worker without its plugin runs on the next that has it", async () => {
    const [clock, alarm] = [manualClock(), vi.fn()];
    const first = await storing({ alarm }, { clock });
    const record = { id: "a", data: 1, at: clock.now() + HOUR };
    await first.run("put", record);
    await first.runtime.close();
    const lacking = await start({ bus: first.bus, clock, errors: [] });
    await pass(clock, HOUR);
    await lacking.news.next("error", { code: "unreadable_journal" });
    await lacking.runtime.close();
    await storing({ alarm }, { bus: first.bus, clock });
    await pass(clock, HOUR);
    expect((await until(() => alarm.mock.calls[0]))[0]).toEqual(record);
  });

  test("may repeat, with new data", async () => {
    const alarm = ({ data, at }) => ({
      next: data < 3 ? at + HOUR : "keep",
      data: data < 3 ? data + 1 : null,
    });
    const { clock, list } = await ringing({ alarm });
    await pass(clock, 3 * HOUR, HOUR);
    expect(await list()).toEqual([{ id: "a", data: null }]);
  });

  test.each([[undefined], [null], [{}]])(
    "that returns %o keeps its record, and runs once",
    async (result) => {
      const alarm = vi.fn(async () => result);
      const { clock, list, news } = await ringing({ alarm });
      await pass(clock, HOUR);
      expect([await list(), alarm.mock.calls.length, news.of("error")]).toEqual([
        [{ id: "a", data: 1 }],
        1,
        [],
      ]);
    },
  );

  const event = { content: "Ring." };
  test.each([
    [{ next: new Date(), event }, /next.*expected a time in milliseconds/s],
    [{ next: 1e20, event }, /next/],
    [{ next: "delete", events: [event] }, /events/],
    [{ next: "keep", data: "text", event }, /Bad record/],
    [{ next: "delete", event: "Ring." }, /event.*\{ content \}/s],
    [{ next: "delete", event: {} }, /content/],
    [{ next: "delete", event: { ...event, task: "absent" } }, /no task "absent"/],
  ])("that returns %o changes nothing, and is tried again", async (result, message) => {
    const alarm = vi.fn(() => ({ next: "delete", event })).mockReturnValueOnce(result);
    const { clock, list, news } = await ringing({ alarm, schema: z.number() });
    expect((await news.next("error")).message).toMatch(message);
    expect([await list(), news.of("input")]).toEqual([[{ id: "a", data: 1, at: expect.any(Number) }], []]);
    await pass(clock, 10_000);
    await news.next("reply");
    expect([await list(), news.of("input").length]).toEqual([[], 1]);
  });

  test("that outlasts toolMs is aborted, and afterFailure decides what follows", async () => {
    const alarm = manualStep();
    const members = { alarm: (_record, _agent, signal) => alarm(signal), afterFailure: () => "keep" };
    const { clock, list, news } = await ringing(members, { limits: { toolMs: 1000 } });
    const signal = await alarm.asked;
    await pass(clock, 1000);
    expect((await news.next("error")).message).toMatch(/The store a failed.*within 1 s/);
    expect([signal.aborted, await list()]).toEqual([true, [{ id: "a", data: 1 }]]);
  });

  test("is aborted when its record is deleted, and its result is dropped", async () => {
    const alarm = manualStep();
    const { run, list, news } = await ringing({ alarm: (_record, _agent, signal) => alarm(signal) });
    const signal = await alarm.asked;
    await run("delete", "a");
    alarm.answer({ next: "keep", event });
    await run("sync");
    expect([signal.aborted, await list(), news.of("input")]).toEqual([true, [], []]);
  });

  test("leaves alone a time that its record was given meanwhile", async () => {
    const alarm = manualStep();
    const { run, list, clock, news } = await ringing({ alarm });
    await alarm.asked;
    const record = { id: "a", data: 2, at: clock.now() + HOUR };
    await run("put", record);
    alarm.answer({ next: "delete", event });
    await news.next("reply");
    expect(await list()).toEqual([record]);
  });
});
