import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../base/clock.ts";
import { describeBuses } from "../support/buses.ts";
import { until } from "../support/harness.ts";

const AGENT = "kind.one";
const message = (text, lane = "input") => ({ lane, body: Buffer.from(text) });
const entry = (cursor, fields) => ({
  cursor,
  resting: false,
  snapshot: false,
  listed: true,
  data: { cursor },
  ...fields,
});
const output = (seq) => ({
  v: 1,
  seq,
  at: "2030-01-01T00:00:00.000Z",
  type: "error",
  code: "x",
  message: "y",
});
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** A connection that serves one kind, and does nothing with its leases but keep them. */
async function open(bus) {
  const errors = [];
  const connection = await bus.connect({ clock: systemClock, report: (error) => errors.push(error) });
  const owned = [];
  await connection.serve("kind", {
    own(lease) {
      const notices = [];
      owned.push({ lease, notices });
      return {
        notify: (seq, lane) => notices.push([seq, lane]),
        answer: async (question) => ({ question }),
        evict() {},
      };
    },
    verbs: [],
    request: async () => ({}),
  });
  let closed;
  const close = () =>
    (closed ??= (async () => {
      await connection.drain();
      for (const { lease } of owned) lease.release();
      await connection.close();
    })());
  onTestFinished(async () => {
    await close();
    expect(errors).toEqual([]);
  });
  async function lease(index = 0) {
    const { lease } = await until(() => owned[index]);
    return Object.assign(lease, { loaded: await lease.load() });
  }
  return { connection, owned, close, lease };
}

async function readAll(lease, after = 0, lane = undefined) {
  const page = await lease.read(after, lane);
  return page.length === 0 ? [] : [...page, ...(await readAll(lease, page.at(-1).seq, lane))];
}
const bodies = (messages) => messages.map(({ body }) => Buffer.from(body).toString());

describeBuses("the bus contract", (createBus) => {
  test("an observer hears every agent until it stops, and the kinds are listed", async () => {
    const { connection, lease } = await open(createBus());
    const [heard, all] = [[], []];
    const stop = connection.observe({ hear: (agent, news) => heard.push([agent, news]), link() {} });
    connection.observe({ hear: (_, news) => all.push(news), link() {} });
    await connection.publish(AGENT, message("a"));
    const one = await lease();
    await connection.publish("kind.two", message("b"));
    const two = await lease(1);
    const state = { type: "state", state: "thinking" };
    await one.emit([output(1), state]);
    await two.emit([output(1)]);
    await until(() => heard.length === 3);
    stop();
    await two.emit([output(2)]);
    await until(() => all.length === 4);
    expect(heard).toEqual([
      [AGENT, output(1)],
      [AGENT, state],
      ["kind.two", output(1)],
    ]);
    expect(await connection.kinds()).toEqual(["kind"]);
  });

  test("a journal can be followed from a position, and starts again at a snapshot", async () => {
    const { connection, lease } = await open(createBus());
    await connection.publish(AGENT, message("a"));
    const one = await lease();
    let position = 0;
    async function follow(...entries) {
      for (const [data, snapshot = false] of entries) await one.append(entry(1, { data, snapshot }));
      const tail = await connection.journalAfter(AGENT, position);
      position = tail.position;
      return tail.entries.map(({ data }) => data);
    }
    expect(await follow(["a"], ["b"])).toEqual(["a", "b"]);
    expect(await follow()).toEqual([]);
    expect(await follow(["c"], ["d"])).toEqual(["c", "d"]);
    expect(await follow(["e"], ["f", true], ["g"])).toEqual(["f", "g"]);
    expect(await follow(["h"])).toEqual(["h"]);
  });

  test("messages of both lanes are read in the order of their calls, and interrupts can be read alone", async () => {
    const { connection, lease, owned } = await open(createBus());
    const sent = range(1, 300).map((n) => message(`${n}`, n % 100 ? "input" : "interrupt"));
    await Promise.all(
      [...sent, { ...message(""), id: "named" }].map((each) => connection.publish(AGENT, each)),
    );
    const one = await lease();
    await connection.publish("kind.one!", message("another agent's"));
    const messages = await readAll(one);
    expect(bodies(messages)).toEqual([...range(1, 300).map(String), ""]);
    expect(messages.at(-1).id).toBe("named");
    expect(bodies(await readAll(one, 0, "interrupt"))).toEqual(["100", "200", "300"]);
    expect(owned[0].notices).toEqual(
      expect.arrayContaining([
        [messages[299].seq, "interrupt"],
        [messages[300].seq, "input"],
      ]),
    );
  });

  test("an agent with work is given to the next worker unasked, and one at rest is not", async () => {
    const bus = createBus();
    const first = await open(bus);
    for (const [index, agent] of ["kind.resting", "kind.busy"].entries()) {
      await first.connection.publish(agent, message("go"));
      const lease = await first.lease(index);
      const [{ seq }] = await lease.read(0);
      await lease.append(entry(seq, { resting: agent === "kind.resting" }));
    }
    await first.close();
    const second = await open(bus);
    const lease = await second.lease();
    expect(lease.loaded).toMatchObject([{ resting: false, data: { cursor: expect.any(Number) } }]);
    await second.connection.publish("kind.later", message("go"));
    await second.lease(1);
    expect(second.owned.map(({ lease }) => lease.agent)).toEqual(["kind.busy", "kind.later"]);
  });

  test("a journal loads from its last snapshot, with entries of any size", async () => {
    const { connection, lease } = await open(createBus());
    await connection.publish(AGENT, message("go"));
    const one = await lease();
    const large = "é".repeat(2 ** 20);
    for (const fields of [{ data: "old" }, { snapshot: true, data: large }, { data: "new" }])
      await one.append(entry(0, fields));
    expect((await connection.journal(AGENT)).map(({ data }) => data)).toEqual([large, "new"]);
    expect(await connection.journal("kind.nobody")).toEqual([]);
  });

  test("a released lease writes nothing, and the next message gives the agent an owner again", async () => {
    const { connection, lease } = await open(createBus());
    await connection.publish(AGENT, message("one"));
    const first = await lease();
    const [{ seq }] = await first.read(0);
    await first.append(entry(seq, { resting: true }));
    expect(await connection.askOwner(AGENT, "well?")).toEqual({ question: "well?" });
    first.release();
    await expect(first.append(entry(seq))).rejects.toMatchObject({ code: "fenced" });
    expect(await connection.askOwner(AGENT, "well?")).toBeUndefined();
    await connection.publish(AGENT, message("two"));
    expect(bodies(await readAll(await lease(1), seq))).toEqual(["two"]);
  });

  test("a resting owner that lets go with a message unread is followed by another", async () => {
    const { connection, lease, owned } = await open(createBus());
    await connection.publish(AGENT, message("one"));
    const first = await lease();
    const [{ seq }] = await first.read(0);
    await first.append(entry(seq, { resting: true }));
    await connection.publish(AGENT, message("two"));
    await until(() => owned[0].notices.some(([rung]) => rung > seq));
    first.release();
    expect(bodies(await readAll(await lease(1), seq))).toEqual(["two"]);
  });

  test("outputs reach listeners in order among deltas, and the newest can be read from any point", async () => {
    const { connection, lease } = await open(createBus({ retainOutputs: 30 }));
    await connection.publish(AGENT, message("go"));
    const one = await lease();
    const heard = [];
    const stop = connection.listen(AGENT, (news) => heard.push(news));
    const news = [output(1), { type: "state", state: "idle" }, output(2)];
    await one.emit(news);
    await until(() => heard.length === 3);
    stop();
    await one.emit(range(3, 40).map(output));
    const read = async (after, limit) =>
      (await connection.outputs(AGENT, { after, limit })).map(({ seq }) => seq);
    for (const after of range(0, 41))
      expect(await read(after, 2)).toEqual(
        range(11, 40)
          .filter((seq) => seq > after)
          .slice(0, 2),
      );
    expect([heard, await connection.lastOutput(AGENT), await connection.lastOutput("kind.nobody")]).toEqual([
      news,
      40,
      0,
    ]);
  });

  test("an erasure spares the blobs that are named, and those that are put meanwhile", async () => {
    const { connection, lease } = await open(createBus());
    const put = (text) => connection.putBlob(AGENT, Buffer.from(text));
    const names = await Promise.all(["old", "named", "again", "older"].map(put));
    await connection.publish(AGENT, message("go"));
    const one = await lease();
    await one.append(entry(0, { snapshot: true }));
    let again;
    await one.erase(0, async () => {
      await connection.lastOutput(AGENT);
      again = put("again");
      return new Set([names[1]]);
    });
    await again;
    const left = await Promise.all(names.map((name) => connection.getBlob(AGENT, name)));
    expect(left.map((bytes) => bytes && `${bytes}`)).toEqual([undefined, "named", "again", undefined]);
  });

  test("a blob belongs to one agent", async () => {
    const { connection } = await open(createBus());
    for (const bytes of [Buffer.alloc(0), Buffer.alloc(3_000_001, "abc")]) {
      const name = await connection.putBlob(AGENT, bytes);
      expect(bytes.equals(await connection.getBlob(AGENT, name))).toBe(true);
      expect(await connection.getBlob("kind.other", name)).toBeUndefined();
    }
  });
});
