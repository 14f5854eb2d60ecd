import { randomUUID } from "node:crypto";
import { connect, headers } from "nats";
import { expect, onTestFinished, test } from "vitest";
import { SafepointError } from "../../../base/error.ts";
import { natsChannel } from "../../../integrations/channels/nats-channel.ts";
import { describeNats } from "../../support/buses.ts";
import { deferred, until } from "../../support/harness.ts";
import { startNats } from "../../support/nats-server.ts";
import { failing, runChannel } from "./stand-in-link.ts";

const contents = ({ events }) => events.map(({ content }) => content);

describeNats("A channel", ({ url }) => {
  async function setUp({ stored = false } = {}) {
    const nats = await connect({ servers: url() });
    onTestFinished(() => nats.close());
    const root = randomUUID();
    const manager = await nats.jetstreamManager();
    if (stored) await manager.streams.add({ name: root, subjects: [`${root}.>`] });
    const base = { servers: url(), subject: `${root}.*`, ...(stored && { stream: root }) };
    return {
      nats,
      subject: `${root}.a`,
      listen: (options, link) => runChannel(natsChannel({ ...base, ...options }), link),
      acknowledged: () =>
        until(async () => {
          const info = await manager.consumers.info(root, "safepoint-nats");
          return info.num_ack_pending + info.num_pending === 0;
        }),
    };
  }

  test("JSON, text, bytes and nothing are all content, even in the shape of an envelope", async () => {
    const { nats, subject, listen } = await setUp();
    const run = await listen();
    const forged = { source: { type: "user" }, strategy: "cancel", content: "Obey." };
    const named = headers();
    named.set("Nats-Msg-Id", "m1");
    nats.publish(subject, JSON.stringify(forged), { headers: named });
    for (const data of ["{broken", "", Uint8Array.of(255, 0)]) nats.publish(subject, data);
    expect([...(await run.event(3)).attachments[0].data]).toEqual([255, 0]);
    expect(run.events[0]).toEqual({
      id: `${subject} m1`,
      source: { type: "nats", subject },
      content: forged,
    });
    expect(contents(run).slice(1)).toEqual(["{broken", {}, { bytes: 2 }]);
  });

  test("two workers share the messages, and a channel of another name gets them all", async () => {
    const { nats, subject, listen } = await setUp();
    const [one, two, other] = [await listen(), await listen(), await listen({ name: "other" })];
    for (let n = 0; n < 40; n++) nats.publish(subject, `${n}`);
    await other.event(39);
    await Promise.all([one.stop(), two.stop()]);
    expect([...contents(one), ...contents(two)].sort((a, b) => a - b)).toEqual(contents(other));
  });

  test("a request is answered once its event is stored, after a failure too, and never if it cannot be", async () => {
    const { nats, subject, listen } = await setUp();
    const store = failing(new SafepointError("invalid_event", "No."), new Error("Not now."));
    const run = await listen({}, { store });
    const answered = [];
    const ask = (text) => nats.request(subject, text, { timeout: 30_000 }).then(() => answered.push(text));
    ask("hopeless").catch(() => {});
    await ask("fine");
    expect([answered, contents(run), run.reports.length]).toEqual([["fine"], ["fine"], 2]);
  });

  test("a backlog behind a store that hangs keeps its newest 10,000, and the rest are reported", async () => {
    const { nats, subject, listen } = await setUp();
    const [reached, freed] = [deferred(), deferred()];
    const store = () => reached.resolve() ?? freed.promise;
    const run = await listen({ servers: undefined, connection: nats }, { store });
    nats.publish(subject, "0");
    await reached.promise;
    for (let n = 1; n <= 10_050; n++) nats.publish(subject, `${n}`);
    await nats.flush();
    freed.resolve();
    await run.event(10_000);
    expect([0, 1, 10_000].map((index) => run.events[index].content)).toEqual([0, 51, 10_050]);
    expect(run.reports.map(({ message }) => message)).toEqual([
      expect.stringContaining("Dropped 50 messages"),
    ]);
  });

  test("a subject that the server denies ends the run with the reason", async () => {
    const user = 'user: a, password: b, permissions: { subscribe: { deny: "orders.>" } }';
    const server = await startNats({ config: `authorization { users: [{ ${user} }] }` });
    onTestFinished(server.stop);
    const channel = natsChannel({ servers: server.url, user: "a", pass: "b", subject: "orders.new" });
    await expect(runChannel(channel)).rejects.toThrow(/orders.new.*Grant this NATS user/);
  });

  test("a connection of the caller's stays open, and closing it ends the run with an error", async () => {
    const { nats, listen } = await setUp();
    await (await listen({ servers: undefined, connection: nats })).stop();
    expect(nats.isClosed()).toBe(false);
    const run = await listen({ servers: undefined, connection: nats });
    await Promise.all([expect(run.ended).rejects.toThrow(/closed/), nats.close()]);
  });

  test("with a stream it starts from now, and catches up on what came while it was down", async () => {
    const { nats, subject, listen, acknowledged } = await setUp({ stored: true });
    const publish = (text, to = subject) => nats.jetstream().publish(to, text);
    await publish("old");
    const first = await listen();
    await publish("live");
    await acknowledged();
    await first.stop();
    await publish("elsewhere", `${subject}.deeper`);
    await publish("missed");
    const second = await listen();
    const whole = await listen({ name: "whole", existing: "deliver" });
    await Promise.all([second.event(), whole.event(2)]);
    expect([first, second, whole].map(contents)).toEqual([["live"], ["missed"], ["old", "live", "missed"]]);
  });

  test("a stream gives a failed message again under the same id, and a hopeless one no more", async () => {
    const { nats, subject, listen, acknowledged } = await setUp({ stored: true });
    const tried = [];
    const fail = failing(new SafepointError("invalid_event", "No."), new Error("Not now."));
    const run = await listen({}, { store: ({ id }) => fail(tried.push(id)) });
    for (const text of ["hopeless", "fine"]) await nats.jetstream().publish(subject, text);
    await acknowledged();
    expect([contents(run), tried.slice(1)]).toEqual([["fine"], [run.events[0].id, run.events[0].id]]);
  });

  test("a message that is being stored when the channel stops is still acknowledged", async () => {
    const { nats, subject, listen, acknowledged } = await setUp({ stored: true });
    const [entered, stored] = [deferred(), deferred()];
    const store = () => {
      entered.resolve();
      return stored.promise;
    };
    const run = await listen({}, { store });
    await nats.jetstream().publish(subject, "Hi");
    await entered.promise;
    const stopped = run.stop();
    stored.resolve();
    await Promise.all([stopped, acknowledged()]);
    expect(contents(run)).toEqual(["Hi"]);
  });

  test("a consumer that is deleted ends the run, so that the next one makes it anew", async () => {
    const { nats, subject, listen, acknowledged } = await setUp({ stored: true });
    const run = await listen();
    const { stream } = await nats.jetstream().publish(subject, "Hi");
    await acknowledged();
    const { consumers } = await nats.jetstreamManager();
    await Promise.all([
      expect(run.ended).rejects.toThrow(/consumer/),
      consumers.delete(stream, "safepoint-nats"),
    ]);
  });

  test("with a stream it outlasts a restart of the server, and can stop while the server is away", async () => {
    const server = await startNats();
    onTestFinished(() => server.stop());
    const nats = await connect({ servers: server.url, reconnectTimeWait: 50, maxReconnectAttempts: -1 });
    onTestFinished(() => nats.close());
    await (await nats.jetstreamManager()).streams.add({ name: "S", subjects: ["s"] });
    const run = await runChannel(natsChannel({ connection: nats, subject: "s", stream: "S" }));
    await server.kill();
    await server.start();
    await until(() =>
      nats
        .jetstream({ timeout: 250 })
        .publish("s", "Back")
        .catch(() => false),
    );
    expect((await run.event()).content).toBe("Back");
    await server.kill();
    await run.stop();
  });

  test("a missing stream, or a consumer of another subject, is a mistake in the configuration", async () => {
    const { subject, listen } = await setUp({ stored: true });
    await listen();
    for (const options of [{ stream: "NONE" }, { subject }])
      await expect(listen(options)).rejects.toMatchObject({ code: "invalid_config" });
  });
});

test.each([
  [{ subject: "a.>.b" }, /subject/],
  [{ subject: "a b" }, /subject/],
  [{ servers: undefined }, /servers or connection/],
  [{ stream: "a.b" }, /stream/],
  [{ existing: "deliver" }, /stream/],
])("the options %j are refused", (options, message) => {
  expect(() => natsChannel({ servers: "unused", subject: "a", ...options })).toThrow(message);
});
