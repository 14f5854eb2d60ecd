import { connect, nanos } from "nats";
import { expect, onTestFinished, test } from "vitest";
import { Journal } from "../../bus/nats/journal.ts";
import { Layout } from "../../bus/nats/layout.ts";
import { OutputWriter } from "../../bus/nats/output-writer.ts";
import { readOutputs } from "../../bus/nats/outputs.ts";
import { Streams } from "../../bus/nats/streams.ts";
import { describeNats } from "../support/buses.ts";
import { peek, start, tap, until } from "../support/harness.ts";

const AGENT = "assistant.alice";
const output = (seq) => ({ v: 1, seq, at: "2030-01-01T00:00:00.000Z", type: "reset" });

describeNats("what is stale or damaged", (server) => {
  let count = 0;

  async function open() {
    const namespace = `stale${++count}`;
    const nats = await connect({ servers: server.url() });
    onTestFinished(() => nats.close());
    const streams = await Streams.open(nats, new Layout(namespace));
    const forgetIds = (store) =>
      streams.manager.streams.update(streams.layout.stream(store, AGENT), { duplicate_window: nanos(100) });
    return { bus: server.bus({ namespace }), streams, forgetIds };
  }

  test("an owner that wakes with old outputs stores none of them behind the newer", async () => {
    const { bus, streams, forgetIds } = await open();
    await start({ bus });
    await forgetIds("outputs");
    const [stale, heir] = [1, 2].map(() => new OutputWriter(streams, AGENT));
    await stale.emit([output(1)]);
    for (const seq of [1, 2, 3, 4]) await heir.emit([output(seq)]);
    // Ids are forgotten in the order of their messages.
    const probe = {
      store: "outputs",
      agent: AGENT,
      subject: streams.layout.wire("output", "assistant.probe"),
    };
    const isNew = async () =>
      !(await streams.publish(probe, Buffer.from("{}"), { "Nats-Msg-Id": "probe" })).duplicate;
    await isNew();
    await until(isNew);

    const place = { ...probe, subject: streams.layout.wire("output", AGENT) };
    await streams.publish(place, Buffer.from('{"stray":true}'));
    await stale.emit([output(2)]);
    await heir.emit([output(5)]);
    const stored = [];
    for await (const { data } of streams.messages(place)) stored.push(JSON.parse(data).seq);
    expect(stored).toEqual([1, 2, 3, 4, undefined, 5]);
    expect(await readOutputs(streams, AGENT, { after: 2, limit: 9 })).toEqual([3, 4, 5].map(output));
  });

  test("an owner that has been replaced erases nothing", async () => {
    const { bus, streams } = await open();
    let lease;
    const { agent } = await start({
      bus: tap(bus, (own) => void (lease = own)),
      script: ["Yes."],
      errors: [],
    });
    await agent.ask("Hi.");
    const journal = new Journal(streams, AGENT);
    const head = await until(() => journal.head().then((head) => head.resting && head));
    await journal.append(head, { cursor: head.cursor, resting: true, snapshot: false, listed: true });
    const connection = await peek(bus);
    const blob = await connection.putBlob(AGENT, Buffer.from("of its next life"));

    await expect(lease.erase(99)).rejects.toMatchObject({ code: "fenced" });
    expect(`${await connection.getBlob(AGENT, blob)}`).toBe("of its next life");
  });

  test("an agent that cannot be loaded is claimed once, however often its event comes", async () => {
    const { bus, streams } = await open();
    const first = await start({ bus, script: ["Yes."] });
    await first.agent.ask("Hi.");
    await first.runtime.close();
    const journal = new Journal(streams, AGENT);
    const head = await journal.head();
    const { seq } = await journal.append(head, {
      cursor: head.cursor,
      resting: true,
      listed: true,
      snapshot: false,
      data: { v: 99 },
    });

    const errors = [];
    const { runtime } = await start({ bus, errors, name: "bob" });
    await runtime.agent("assistant", "alice").send("Again.");
    await until(() => errors.length === 2);
    expect(errors.map(({ code }) => code)).toEqual(["unreadable_journal", "unreadable_journal"]);
    expect(errors[1].message).toContain(AGENT);
    expect((await journal.head()).seq).toBe(seq + 1);
  });

  test("a journal that cannot be read keeps no other agent's messages in the inbox", async () => {
    const { bus, streams, forgetIds } = await open();
    const { runtime } = await start({ bus, script: () => "Yes." });
    for (const name of ["alice", "bob", "carol"]) await runtime.agent("assistant", name).ask("Hi.");
    const inbox = streams.layout.stream("inbox", AGENT);
    await until(async () => (await streams.manager.consumers.info(inbox, "workers")).num_ack_pending === 0);
    await runtime.close();
    const journal = { store: "journal", agent: AGENT, subject: streams.layout.own("journal", AGENT) };
    await streams.publish(journal, Buffer.from('{"v":99}'), { "Nats-Msg-Id": `${AGENT}:later` });
    await forgetIds("inbox");

    const errors = [];
    await start({ bus, errors, name: "bob" });
    await expect.poll(async () => (await streams.manager.streams.info(inbox)).state.messages).toBe(1);
    await expect.poll(() => errors[0]).toMatchObject({ code: "unreadable_journal" });
  });
});
