import { once } from "node:events";
import { createServer } from "node:net";
import { connect } from "nats";
import { createRuntime, natsBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { start, until } from "../support/harness.ts";
import { hasNats, NATS, startCluster, startNats } from "../support/nats-server.ts";

const failure = (options) =>
  createRuntime({ agents: [{ name: "assistant", model: scriptedModel([]) }], bus: natsBus(options) }).then(
    (runtime) => runtime.close(),
    (error) => error,
  );

test.each([
  [{ version: "2.9.9" }, /version 2\.9\.9\. Upgrade it to 2\.9\.10/],
  [{ version: "2.9.10", cluster: "c" }, /2\.9\.10 and in a cluster.*loses.*every node to 2\.10/],
  [{ version: "2.9.25", cluster: "c", jetstream: false }, /2\.9\.25 and in a cluster/],
])("a server that is too old is told apart by its greeting: %o", async (info, refusal) => {
  const server = createServer((socket) => {
    socket.write(`INFO ${JSON.stringify({ proto: 1, headers: true, jetstream: true, ...info })}\r\n`);
    socket.on("data", (data) => data.includes("PING") && socket.write("PONG\r\n")).on("error", () => {});
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  expect((await failure({ servers: `127.0.0.1:${server.address().port}` })).message).toMatch(refusal);
});

describe.skipIf(!hasNats)(`a refusal names its cause and its fix, ${NATS}`, () => {
  async function running(options) {
    const server = await startNats(options);
    onTestFinished(() => server.stop());
    return server.url;
  }

  async function plain(options) {
    const nats = await connect(options);
    onTestFinished(() => nats.close());
    return { nats, manager: await nats.jetstreamManager() };
  }

  test("for an account without JetStream", async () => {
    const config = `accounts {
      A { jetstream: enabled, users: [{ user: a, password: a }] }
      B { users: [{ user: b, password: b }] }
    }`;
    const { message } = await failure({ servers: await running({ config }), user: "b", pass: "b" });
    expect(message).toMatch(/JetStream not enabled.*Enable JetStream for this account/i);
  });

  test("for more replicas than nodes", async () => {
    const cluster = await startCluster();
    onTestFinished(cluster.stop);
    for (const options of [
      { servers: await running(), replicas: 3 },
      { servers: cluster.urls, replicas: 5 },
    ]) {
      expect((await failure(options)).message).toMatch(/set up the stream.*lower the replicas option/);
    }
  });

  test.each([
    ["publish", "$JS.API.STREAM.INFO.>"],
    ["publish", "agent.input.>"],
    ["publish", "safepoint.journal.>"],
    ["publish", "agent.output.>"],
    ["publish", "agent.delta.>"],
    ["publish", "$JS.ACK.>"],
    ["publish", "$JS.API.CONSUMER.MSG.NEXT.>"],
    ["subscribe", "_INBOX.>"],
    ["subscribe", "agent.ask.>"],
    ["subscribe", "safepoint.owner.>"],
    ["subscribe", "safepoint.ring.>"],
  ])("for a user who may not %s on %s", async (verb, subject) => {
    const config = `authorization { users: [{ user: a, password: a, permissions: { ${verb}: { deny: "${subject}" } } }] }`;
    const bus = natsBus({ servers: await running({ config }), user: "a", pass: "a" });
    const errors = [];
    await start({ bus, errors, script: () => "Ok." })
      .then(({ agent }) => agent.send("Hi."))
      .catch((error) => errors.push(error));
    const { message } = await until(() => errors[0]);
    expect(message).toMatch(/permissions.violation.*Grant this NATS user/i);
    expect(message).toContain(subject.slice(0, -1));
  });

  test("but not for a user who may not subscribe to an optional request", async () => {
    const config = `authorization { users: [{ user: a, password: a, permissions: { subscribe: { deny: "agent.rewind.>" } } }] }`;
    const bus = natsBus({ servers: await running({ config }), user: "a", pass: "a" });
    const { agent } = await start({ bus, script: () => "Ok." });
    await agent.ask("Hi.", { id: "a" });
    await agent.rewind({ before: "a" });
    expect(await agent.history()).toEqual([]);
  });

  test("for an oversized event", async () => {
    const servers = await running({ config: "max_payload: 65536" });
    const { agent } = await start({ bus: natsBus({ servers }), script: () => "Ok." });
    // The second fits by itself, but not with its headers.
    for (const size of [70_000, 65_536 - 30]) {
      await expect(agent.send("x".repeat(size), { id: "big" })).rejects.toMatchObject({
        code: "invalid_event",
        message: expect.stringMatching(/65536 \(max_payload\).*attachment/),
      });
    }
    expect((await agent.ask("x".repeat(65_000))).status).toBe("answered");
  });

  describe.each([1, 3])("with %i replicas, for a full", (replicas) => {
    async function filled(store) {
      const cluster = replicas === 3 && (await startCluster());
      if (cluster) onTestFinished(cluster.stop);
      const servers = cluster ? cluster.urls : await running();
      const errors = [];
      const started = await start({ bus: natsBus({ servers }), errors, router: false, script: () => "Ok." });
      const { nats, manager } = await plain({ servers });
      await started.agent.ask("Hi.");
      const stream = `SAFEPOINT_${store}_assistant`;
      const limit = (max_bytes) => manager.streams.update(stream, { max_bytes });
      await limit((await manager.streams.info(stream)).state.bytes + 1000);
      return { ...started, nats, errors, free: () => limit(-1) };
    }
    const long = "x".repeat(2000);

    test("inbox, which tells every publisher, each time", async () => {
      const { agent, nats, free, news } = await filled("INBOX");
      await expect(agent.send(long)).rejects.toThrow(/maximum bytes.*store is full.*raise its limit/);
      // A 2.10 cluster would answer the repeat of a refused id as a duplicate.
      const options = replicas === 3 && nats.info.version.startsWith("2.10.") ? {} : { msgID: "one" };
      const publish = () => nats.jetstream().publish("agent.input.assistant.alice", long, options);
      for (const _ of [1, 2]) await expect(publish()).rejects.toThrow();
      await free();
      expect((await news.settled(`inbox:${(await publish()).seq}`)).status).toBe("answered");
    });

    test("journal, whose agent goes on once there is room", async () => {
      const { agent, errors, free, news } = await filled("JOURNAL");
      const { id } = await agent.send(long);
      expect((await until(() => errors[0])).message).toMatch(/journal.*store is full.*raise its limit/);
      await free();
      expect([(await news.settled(id)).status, news.of("input").length]).toEqual(["answered", 2]);
    });
  });

  test("for a server whose disk allowance is spent, and no acknowledged event is missing", async () => {
    const servers = await running({ jetstream: "max_file_store: 100000" });
    await failure({ servers });
    const client = await createRuntime({ bus: natsBus({ servers }) });
    onTestFinished(client.close);
    let acknowledged = 0;
    async function fill() {
      for (; acknowledged < 100; acknowledged++)
        await client.agent("assistant", "a").send("x".repeat(10_000));
    }
    await expect(fill()).rejects.toThrow(/store is full/);
    const { manager } = await plain({ servers });
    expect((await manager.streams.info("SAFEPOINT_INBOX_assistant")).state.messages).toBe(acknowledged);
  });
});

test("a misspelt option is refused, and not passed on to the client", () => {
  expect(() => natsBus({ servers: "unused", namspace: "staging" })).toThrow("namspace");
});
