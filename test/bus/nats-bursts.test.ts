import { connect } from "nats";
import { expect, onTestFinished, test, vi } from "vitest";
import { InboxReader } from "../../bus/nats/inbox-reader.ts";
import { Layout } from "../../bus/nats/layout.ts";
import { OutputWriter } from "../../bus/nats/output-writer.ts";
import { placeOf } from "../../bus/nats/outputs.ts";
import { Post } from "../../bus/nats/post.ts";
import { Streams } from "../../bus/nats/streams.ts";
import { describeNats } from "../support/buses.ts";

const [ALICE, BOB] = ["assistant.alice", "assistant.bob"];
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
const output = (seq, text = "") => ({ v: 1, seq, type: "message", text });

describeNats("requests that do not wait for each other", (server) => {
  let count = 0;

  async function open(outputsConfig) {
    const layout = new Layout(`bursts${++count}`);
    const nats = await connect({ servers: server.url() });
    onTestFinished(() => nats.close());
    const streams = await Streams.open(nats, layout);
    const { inbox, blobs, outputs } = layout.streamConfigs("assistant");
    for (const config of [inbox, blobs, { ...outputs, ...outputsConfig }])
      await streams.manager.streams.add(config);

    const requests = { open: 0, most: 0, before: undefined };
    const request = streams.requester.request.bind(streams.requester);
    vi.spyOn(streams.requester, "request").mockImplementation((...args) => {
      requests.before?.(...args);
      requests.most = Math.max(requests.most, ++requests.open);
      return request(...args).finally(() => requests.open--);
    });
    async function stored() {
      const seqs = [];
      for await (const { data } of streams.messages(placeOf(streams, ALICE))) seqs.push(JSON.parse(data).seq);
      return seqs;
    }
    return { nats, layout, streams, requests, stored, writer: new OutputWriter(streams, ALICE) };
  }

  test("a stream's only writer sends outputs together, with the deltas in their places", async () => {
    const { nats, layout, requests, stored, writer } = await open();
    const heard = [];
    nats.subscribe(layout.wire("*", ALICE), { callback: (_, message) => heard.push(message.json()) });
    const updates = range(1, 150).flatMap((seq) => [output(seq), { type: "progress", text: `${seq}` }]);
    await writer.emit(updates);
    expect([await stored(), heard, requests.most]).toEqual([range(1, 150), updates, 32]);
  });

  test("if another writer comes between, none is lost or out of order, and they then go one at a time", async () => {
    const { nats, layout, requests, stored, writer } = await open();
    requests.before = (_subject, _body, headers) => {
      if (headers?.get("Nats-Expected-Last-Msg-Id") === `${ALICE}:5`)
        nats.publish(layout.wire("output", BOB), "{}");
    };
    await writer.emit(range(1, 20).map((seq) => output(seq)));
    requests.most = 0;
    await writer.emit(range(21, 30).map((seq) => output(seq)));
    expect([await stored(), requests.most]).toEqual([range(1, 30), 1]);
  });

  test("a small output is not stored behind a large one that found no room", async () => {
    const { stored, writer } = await open({ max_bytes: 4000 });
    const outputs = [output(1), output(2), output(3, "x".repeat(5000)), output(4)];
    await expect(writer.emit(outputs)).rejects.toMatchObject({ code: "bus_full" });
    expect(await stored()).toEqual([1, 2]);
  });

  test("nothing is heard behind a clipped output that found no room", async () => {
    const { nats, layout, writer } = await open({ max_bytes: 1000 });
    const heard = [];
    nats.subscribe(layout.wire("output", ALICE), {
      callback: (_, message) => heard.push(message.json().seq),
    });
    const outputs = [output(1), output(2, "x".repeat(800_000)), output(3)];
    await expect(writer.emit(outputs)).rejects.toMatchObject({ code: "bus_full" });
    expect(heard).toEqual([1, 2]);
  });

  test("a backlog is read in pages, each message once and in order, among those of other agents and lanes", async () => {
    const { streams, requests } = await open();
    const [post, reader, sent] = [new Post(streams), new InboxReader(streams, ALICE), []];
    for (const index of range(1, 300)) {
      const agent = index % 3 === 0 || (index > 100 && index < 190) ? BOB : ALICE;
      const lane = index % 7 === 0 && index > 50 ? "interrupt" : "input";
      const seq = await post.send(agent, { lane, body: Buffer.from(`${index}`) });
      if (agent === ALICE) sent.push([seq, lane, `${index}`]);
    }
    await reader.newest(0);
    const read = [];
    for (let page = await reader.read(0); page.length > 0; page = await reader.read(page.at(-1).seq))
      read.push(...page.map(({ seq, lane, body }) => [seq, lane, `${body}`]));
    expect([read, requests.most > 10]).toEqual([sent, true]);
  });

  test("of many agents on one connection, only one reads ahead at a time", async () => {
    const { streams, requests } = await open();
    const [post, agents] = [new Post(streams), range(1, 8).map((index) => `assistant.${index}`)];
    const send = (agent) => post.send(agent, { lane: "input", body: Buffer.from("Hi.") });
    const cursors = [];
    for (const agent of agents) cursors.push((await send(agent)) - 1);
    for (const agent of [...Array(30).fill(BOB), ...agents]) await send(agent);
    const readers = agents.map((agent) => new InboxReader(streams, agent));
    for (const reader of readers) await reader.newest(0);
    requests.most = 0;
    const pages = await Promise.all(readers.map((reader, index) => reader.read(cursors[index])));
    expect(pages.map(([{ seq }]) => seq)).toEqual(range(1, 8));
    expect(requests.most).toBeLessThanOrEqual(24 + agents.length);
  });

  test("one sender's messages to an agent wait for each other, and those of different senders do not", async () => {
    const { streams, requests } = await open();
    const post = new Post(streams);
    const message = { lane: "input", body: Buffer.from("Done.") };
    await Promise.all(range(1, 12).map((index) => post.send(ALICE, message, `child.${index % 3}`)));
    expect(requests.most).toBe(3);
  });
});
