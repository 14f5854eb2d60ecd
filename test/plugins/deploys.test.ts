import { memoryBus, timerTools } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { bySteps, last } from "../support/family.ts";
import { call, deferred, mortal, pass, peek, standby, start, tap, until } from "../support/harness.ts";

const [MINUTE, HOUR] = [60_000, 3_600_000];

const VERSIONS = {
  v1: { schedules: [{ name: "s", cron: "0 * * * *", content: "v1" }], identity: { email: "v1@example.com" } },
  v2: { schedules: [{ name: "s", cron: "0 * * * *", content: "v2" }], identity: { email: "v2@example.com" } },
  none: {},
};

async function site(bus = memoryBus()) {
  const [clock, spy, fired] = [manualClock(), await peek(bus), []];
  const script = (request) => {
    fired.push(...(/\bv\d\b/.exec(last(request)) ?? []));
    return "Ok.";
  };
  const listed = async (version) => (await spy.shared.values(`address ${version}@example.com`)).length;
  return {
    bus,
    clock,
    worker: (version, options) =>
      start({ bus, clock, script, router: false, limits: { idleMs: 0 }, ...VERSIONS[version], ...options }),
    addresses: async () => ({ v1: await listed("v1"), v2: await listed("v2") }),
    stored: () => spy.shared.get("schedules", "assistant"),
    /** What fires in an hour, once the workers have had five minutes to agree. */
    async fires() {
      await pass(clock, 5 * MINUTE, 10_000);
      fired.length = 0;
      await pass(clock, HOUR, MINUTE);
      return [...fired];
    },
  };
}

describe("in a deploy", () => {
  test("an agent whose first entry is still being written gets the new schedules", async () => {
    const { bus, clock, worker, fires } = await site();
    const [writing, written] = [deferred(), deferred()];
    const slow = tap(bus, (lease) => ({
      async append(entry) {
        writing.resolve();
        await written.promise;
        return lease.append(entry);
      },
    }));
    const old = await worker("v1", { bus: slow });
    const asked = old.agent.ask("Hi.");
    await writing.promise;
    await worker("v2");
    written.resolve();
    await asked;
    await pass(clock, 2, 1);
    await old.runtime.close();
    expect(await fires()).toEqual(["v2"]);
  });

  test("an old worker that restarts changes nothing, while it runs or afterwards", async () => {
    const { worker, fires, addresses, stored } = await site();
    const old = await worker("v1");
    await old.agent.ask("Hi.");
    await worker("v2");
    await old.runtime.close();
    expect(await fires()).toEqual(["v2"]);
    const before = await stored();
    const again = await worker("v1");
    expect([await fires(), await fires()]).toEqual([["v2"], ["v2"]]);
    await again.runtime.close();
    expect([await fires(), await addresses(), await stored()]).toEqual([["v2"], { v1: 0, v2: 1 }, before]);
  });

  test("an agent that an old worker creates takes up the new declaration", async () => {
    const { worker, fires, addresses, bus } = await site();
    const old = await worker("v1");
    const servesLater = standby(bus);
    await worker("v2", { bus: servesLater });
    await old.agent.ask("Hi.");
    await old.runtime.close();
    await servesLater.serve();
    expect([await fires(), await addresses()]).toEqual([["v2"], { v1: 0, v2: 1 }]);
  });

  test("a heartbeat that it adds outlasts an old worker's restart", async () => {
    const { worker, clock, bus } = await site();
    const heartbeat = { every: "1h", content: "Look.", check: () => beats++ < 0 };
    let beats = 0;
    const [first, second] = [await worker("none", { heartbeat }), standby(bus)];
    await first.agent.ask("Hi.");
    await worker("none", { heartbeat, bus: second });
    await first.runtime.close();
    const old = await worker("none");
    await old.agent.ask("Hi.");
    await old.runtime.close();
    await second.serve();
    await pass(clock, HOUR + MINUTE, MINUTE);
    expect(beats).toBe(1);
  });
});

describe("a rollback takes effect", () => {
  test.each([
    ["v1", ["v1"], 1],
    ["none", [], 0],
  ])("to %s, when the last new worker has closed", async (version, expected, v1) => {
    const { worker, fires, addresses } = await site();
    await (await worker(version)).runtime.close();
    const faulty = await worker("v2");
    await faulty.agent.ask("Hi.");
    await worker(version);
    await faulty.runtime.close();
    expect([await fires(), await addresses()]).toEqual([expected, { v1, v2: 0 }]);
  });

  test("on an old worker that never stopped, when the new one dies", async () => {
    const { worker, fires, bus } = await site();
    const [dying, old] = [mortal(bus), standby(bus)];
    await (await worker("none")).runtime.close();
    await worker("v1", { bus: old });
    await (await worker("v2", { bus: dying })).agent.ask("Hi.");
    await old.serve();
    expect(await fires()).toEqual(["v2"]);
    await dying.kill();
    expect(await fires()).toEqual(["v1"]);
  });
});

describeBuses("the declaration in force", (makeBus) => {
  test("is the newest that a running worker has", async () => {
    const { worker, stored, clock } = await site(makeBus());
    await (await worker("v1")).runtime.close();
    const newer = await worker("v2");
    await worker("v1");
    expect(await stored()).toMatchObject({ edition: 2, text: expect.stringContaining("v2") });
    await newer.runtime.close();
    await until(async () => {
      await clock.advance(10_000);
      return (await stored()).edition === 3;
    });
    expect((await stored()).text).toContain("v1");
  });
});

describe.each([
  ["of an unknown type", '"type":"timer"', '"type":"later"'],
  ["whose data the schema refuses", '"note":"Stretch."', '"words":"Stretch."'],
])("a stored record %s", (_, known, unknown) => {
  /** A bus on which each journal reads as if another release had written its timers. */
  function foreign(bus) {
    const swap = (value, from, to) => JSON.parse(JSON.stringify(value).replaceAll(from, to));
    return tap(bus, (lease) => ({
      load: async () => swap(await lease.load(), known, unknown),
      append: (entry) => lease.append(swap(entry, unknown, known)),
    }));
  }

  async function meet() {
    const options = { clock: manualClock(), bus: memoryBus(), tools: timerTools() };
    const script = bySteps(call("set_timer", { in: "1h", note: "Stretch." }), "Ok.");
    const writer = await start({ ...options, script });
    await writer.agent.ask("Remind me.");
    await writer.runtime.close();
    const errors = [];
    const other = await start({ ...options, bus: foreign(options.bus), script: () => "Ok.", errors });
    return { ...other, options, errors };
  }

  test("is reported once, is tried ever less often, and runs on a worker that can read it", async () => {
    const { agent, runtime, news, errors, options } = await meet();
    expect((await agent.ask("Hi.")).status).toBe("answered");
    await until(() => errors.length > 0);
    const spy = await peek(options.bus);
    const position = async () => (await spy.journalAfter("assistant.alice", 0)).position;
    const before = await position();
    await pass(options.clock, 6 * HOUR, MINUTE);
    expect((await position()) - before).toBeLessThan(60);
    expect(news.of("error")).toMatchObject([{ message: expect.stringMatching(/cannot read.*timer:.*kept/) }]);
    expect(errors).toHaveLength(1);
    await runtime.close();

    const { turns } = await start({ ...options, script: () => "Ok." });
    await pass(options.clock, 2 * HOUR, MINUTE);
    expect(turns().map(last)).toEqual([expect.stringMatching(/Stretch.*T01:00:00.*"late":true/s)]);
  });

  test("does not hold up a delete", async () => {
    const { agent, runtime } = await meet();
    await agent.delete();
    expect(await runtime.list({ kind: "assistant" })).toEqual([]);
  });
});
