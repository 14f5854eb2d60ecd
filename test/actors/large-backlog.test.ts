import { memoryBus } from "safepoint";
import { expect, test } from "vitest";
import { replayJournal } from "../../machines/journal/replay.ts";
import { describeBuses } from "../support/buses.ts";
import { call, manualTool, peek, start, tap, until } from "../support/harness.ts";

const KB = 1000;
const body = (index, size) => `${index} ${"lorem ipsum ".repeat(size / 12)}`;

/** An agent in a long tool, with `count` events of `size` bytes behind it. */
async function behind({ bus, count, size, limits }) {
  const sizes = [];
  const tapped = tap(bus, (lease) => ({
    append(entry) {
      sizes.push(JSON.stringify(entry).length);
      return lease.append(entry);
    },
  }));
  const tool = manualTool("slow", { readOnly: true });
  const script = ({ messages }) => (messages.at(-1).text === "Go." ? call("slow") : "Yes.");
  const started = await start({ bus: tapped, script, tools: [tool], router: false, limits });
  await started.agent.send("Go.");
  const run = await tool.started();
  const send = (_, index) => started.agent.send({ source: { type: "webhook" }, content: body(index, size) });
  const sent = await Promise.all(Array.from({ length: count }, send));
  return { ...started, run, sizes, ids: sent.map(({ id }) => id) };
}

describeBuses("a backlog of large events", (createBus) => {
  test("waits in the inbox beyond queueBytes, and is all answered", async () => {
    const limits = { queueBytes: 25 * KB };
    const { agent, news, run, ids, transcript } = await behind({
      bus: createBus(),
      count: 10,
      size: 10 * KB,
      limits,
    });
    await until(async () => (await agent.status()).waiting.length >= 3);
    expect((await agent.status()).waiting).toEqual(ids.slice(0, 3));
    run.resolve("Done.");
    for (const id of ids) expect((await news.settled(id)).status).toBe("answered");
    const read = JSON.stringify(transcript());
    expect(ids.filter((_, index) => !read.includes(body(index, 10 * KB)))).toEqual([]);
  });

  test("is halted in entries of a bounded size, and stays whole in the history", async () => {
    const bus = createBus();
    const limits = { queueBytes: 400 * KB, contextTokens: 20_000 };
    const { agent, news, run, ids, sizes } = await behind({ bus, count: 60, size: 200 * KB, limits });
    await until(async () => (await agent.status()).waiting.length >= 2);
    expect((await agent.ask({ strategy: "cancel", id: "halt" })).status).toBe("answered");
    expect((await news.settled("halt")).seq).toBeLessThan((await news.settled(ids.at(-1))).seq);
    expect(run.signal.aborted).toBe(true);
    for (const id of ids) expect((await news.settled(id)).status).toBe("interrupted");

    const events = (await agent.history({ limit: 100 })).filter(({ role }) => role === "event");
    expect(events.filter(({ text }, index) => text === body(index, 200 * KB))).toHaveLength(60);
    expect(Math.max(...sizes)).toBeLessThan(4000 * KB);
    expect(JSON.stringify(await (await peek(bus)).journal("assistant.alice")).length).toBeLessThan(5000 * KB);
  });
});

test("a halted backlog of any length leaves a trajectory of a bounded size", async () => {
  const bus = memoryBus();
  const limits = { queueBytes: 5 * KB, contextTokens: 1000 };
  const { agent, news, ids, runtime } = await behind({ bus, count: 400, size: 600, limits });
  await agent.ask({ strategy: "cancel" });
  for (const id of ids) expect((await news.settled(id)).status).toBe("interrupted");
  const connection = await peek(bus);
  await runtime.close();
  expect(replayJournal(await connection.journal("assistant.alice"), 0).trajectory.tokens).toBeLessThan(
    10_000,
  );
});
