import {
  createRuntime,
  folderChannel,
  memoryBus,
  natsChannel,
  SafepointError,
  webhookChannel,
} from "safepoint";
import { emailChannel } from "safepoint/email";
import { manualClock } from "safepoint/simulator";
import { expect, onTestFinished, test, vi } from "vitest";
import { byHand } from "../integrations/channels/by-hand.ts";
import { describeBuses } from "../support/buses.ts";
import { bySteps, last } from "../support/family.ts";
import { call, peek, start, until } from "../support/harness.ts";

const alice = { kind: "assistant", name: "alice" };

const eventsOf = async (agent) => {
  await agent.ask("Anything?");
  return (await agent.history()).filter(({ role }) => role === "event").map(({ text }) => text);
};

describeBuses("channels", (createBus) => {
  test("a webhook that comes twice, to two workers and again after a restart, is one event", async () => {
    const bus = createBus();
    const worker = async () => {
      const channel = webhookChannel({
        port: 0,
        scheme: "bearer",
        secret: "a-long-enough-secret",
        to: alice,
      });
      return { channel, ...(await start({ bus, channels: [channel], router: false, script: () => "Ok." })) };
    };
    const headers = { authorization: "Bearer a-long-enough-secret", "idempotency-key": "7" };
    const post = async ({ channel }) =>
      (await fetch(channel.url, { method: "POST", headers, body: '{"strategy":"cancel"}' })).ok;
    const workers = [await worker(), await worker()];
    expect(await Promise.all(workers.map(post))).toEqual([true, true]);
    for (const { runtime } of workers) await runtime.close();
    const third = await worker();
    expect([await post(third), await eventsOf(third.agent)]).toEqual([true, ['{"strategy":"cancel"}']]);
  });

  test("an agent subscribes itself with a filter, stays so across a restart, and can leave", async () => {
    const bus = createBus();
    const connect = call("connect_channel", {
      channel: "feed",
      filter: [{ field: "content.topic", contains: "RUST" }],
    });
    const script = (request) =>
      ({ Join: connect, Leave: call("disconnect_channel", { channel: "feed" }) })[last(request)] ?? "Ok.";
    const options = (feed) => ({ bus, script, router: false, channels: [feed], offered: ["feed"] });
    const first = await start(options(byHand({ description: "News of languages." })));
    await first.agent.ask("Join");
    expect(first.turns()[0].tools[0].description).toContain("News of languages.");
    await first.runtime.close();

    const feed = byHand();
    const { agent } = await start(options(feed));
    await Promise.all([feed.say("1", { topic: "Rust 2" }), feed.say("2", { topic: "Go 2" })]);
    await eventsOf(agent);
    await agent.ask("Leave");
    await feed.say("3", { topic: "Rust 3" });
    expect(await eventsOf(agent)).toEqual(['{"topic":"Rust 2"}']);

    const spy = await peek(bus);
    await agent.ask("Join");
    expect(await spy.shared.values("subscribers feed")).toHaveLength(1);
    await agent.delete();
    expect(await spy.shared.values("subscribers feed")).toEqual([]);
  });

  test("a channel's state outlives its runtime, and is its own", async () => {
    const bus = createBus();
    const [before, after, other] = [byHand(), byHand(), byHand({ name: "other" })];
    const first = await createRuntime({ bus, channels: [before] });
    await Promise.all([before.link.state.set("a cursor.*", { uid: 7 }), before.link.state.set("gone", 1)]);
    await before.link.state.set("gone", undefined);
    await first.close();
    const second = await createRuntime({ bus, channels: [after, other] });
    onTestFinished(() => second.close());
    const values = [
      after.link.state.get("a cursor.*"),
      after.link.state.get("gone"),
      other.link.state.get("a cursor.*"),
    ];
    expect(await Promise.all(values)).toEqual([{ uid: 7 }, undefined, undefined]);
  });
});

test("an agent reaches only the channels that it is offered, and loses one that is withdrawn", async () => {
  const feed = byHand();
  const connect = (channel) => call("connect_channel", { channel });
  const offered = ({ metadata }) => (metadata.plan === "free" ? [] : ["feed"]);
  const { agent, transcript } = await start({
    channels: [feed, byHand({ name: "payroll" })],
    offered,
    script: bySteps(connect("payroll"), connect("feed")),
  });
  await agent.ask("Go.");
  expect(transcript()[2].text).toMatch(/no channel "payroll".*may connect to: feed/);
  await agent.ask("Downgrade.", { metadata: { plan: "free" } });
  await feed.say("1", "Paid news.");
  await agent.ask("Upgrade.", { metadata: { plan: "paid" } });
  await feed.say("2", "More paid news.");
  expect(await eventsOf(agent)).toEqual([]);
});

test("events are filtered before anyone wakes, routed by a function, and urgent only if the developer says so", async () => {
  const to = ({ content }) => (content.for ? { kind: "assistant", name: content.for } : undefined);
  const feed = byHand({
    to,
    filter: ({ content }) => !content.spam,
    urgent: ({ content }) => content.level > 5,
  });
  const { runtime, news } = await start({ channels: [feed], script: () => "Ok." });
  await feed.say("1", { for: "bob", spam: true });
  await feed.say("2", {});
  await feed.say("3", { for: "alice" }, { context: { Priority: "urgent", thread: 4 } });
  await feed.say("4", { for: "alice", level: 9 });
  await feed.say("5", { for: "alice", text: "x".repeat(3_000_000) });
  await until(() => news.of("settled").length === 3);
  expect(news.of("input").map(({ event }) => [event.channel, event.context])).toEqual([
    ["feed", { thread: 4 }],
    ["feed", { priority: "urgent" }],
    ["feed", {}],
  ]);
  expect([news.of("input")[2].event.content, await runtime.list({ kind: "assistant" })]).toEqual([
    expect.stringMatching(/left out/),
    [alice],
  ]);
});

test("an event whose name no agent can have is refused for good, so that it cannot block its source", async () => {
  const feed = byHand({ to: ({ content }) => ({ kind: content.kind ?? "assistant", name: content.thread }) });
  await start({ channels: [feed] });
  const codeOf = (content) => feed.say("1", content).catch(({ code }) => code);
  const contents = [{}, { thread: "" }, { thread: "x".repeat(600) }];
  expect(await Promise.all(contents.map(codeOf))).toEqual(contents.map(() => "invalid_event"));
  // The developer can mend a wrong kind, so the source must keep that event.
  expect(await codeOf({ kind: "no kind", thread: "one" })).toBe("invalid_address");
});

test("a channel that fails is reported and run again with backoff, and one that is set up wrongly stops the start", async () => {
  const [clock, errors] = [manualClock(), []];
  const run = vi.fn(() => Promise.reject(new Error("server down")));
  await start({ clock, errors, channels: [{ name: "flaky", run }] });
  const runs = [];
  for (const ms of [999, 1, 1999, 1]) runs.push(await clock.advance(ms).then(() => run.mock.calls.length));
  expect([runs, errors[0].message]).toEqual([[1, 2, 2, 3], "The channel flaky has a fault. server down"]);

  const [good, bad] = [
    byHand(),
    { name: "bad", run: () => Promise.reject(new SafepointError("invalid_config", "port in use")) },
  ];
  await expect(createRuntime({ bus: memoryBus(), channels: [good, bad] })).rejects.toThrow("port in use");
  await expect(createRuntime({ bus: memoryBus(), channels: [good, good] })).rejects.toThrow(
    /two channels have one name/,
  );
  expect(good.link.signal.aborted).toBe(true);
});

test("a channel's options make events wait, replace each other or be recorded, and an urgent one still wakes", async () => {
  const feed = byHand({
    to: alice,
    record: ({ content }) => content.sensor === "door",
    waitMs: 600_000,
    replaces: async ({ content }) => content.sensor,
    urgent: ({ content }) => content.value === "forced",
  });
  const { news, turns, transcript } = await start({ channels: [feed], script: ["Ok."] });
  await feed.say("1", { sensor: 7, value: "cold" });
  await feed.say("2", { sensor: 7, value: "warm", waitMs: 0 }, { waitMs: 0, strategy: "cancel" });
  await feed.say("3", { sensor: "door", value: "shut" });
  await until(() => news.of("settled").length === 2);
  expect([news.of("settled").map(({ status }) => status), turns()]).toEqual([["expired", "answered"], []]);
  await feed.say("4", { sensor: "door", value: "forced" });
  await news.next("reply");
  expect(transcript()[0].text.match(/cold|warm|shut|forced/g)).toEqual(["warm", "forced"]);
});

test("a bad waitMs stops the start. From a function it is reported, and the event still arrives", async () => {
  await expect(start({ channels: [byHand({ waitMs: -1 })] })).rejects.toThrow(/waitMs/);
  const errors = [];
  const feed = byHand({ to: alice, waitMs: ({ content }) => content.wait, replaces: "k".repeat(1000) });
  const { news } = await start({ channels: [feed], script: ["Ok."], errors });
  await feed.say("1", { wait: "for ever" });
  await news.next("reply");
  expect(errors).toMatchObject([{ message: expect.stringContaining("waitMs") }]);
});

test.each([
  [webhookChannel, { scheme: "bearer", secret: "a-long-enough-secret" }],
  [folderChannel, { dir: "inbox" }],
  [natsChannel, { servers: "127.0.0.1:4222", subject: "readings" }],
  [emailChannel, { host: "127.0.0.1", user: "alice", password: "secret" }],
])("%o takes record, waitMs and replaces", (create, own) => {
  const options = { record: true, waitMs: 5, replaces: () => "key" };
  expect(create({ ...own, ...options })).toMatchObject(options);
});
