import { randomBytes } from "node:crypto";
import { connect as connectV3 } from "@nats-io/transport-node";
import { connect } from "nats";
import { createRuntime, natsBus, natsChannel } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, manualTool, start, until } from "../support/harness.ts";
import { operatorWith } from "../support/nats-operator.ts";
import { freePort, hasNats, NATS, startCluster, startNats } from "../support/nats-server.ts";

const MB = 2 ** 20;

const accountWith = (jetstream, { more = "", user = "" } = {}) =>
  `accounts { A { jetstream { ${jetstream} }, users: [{ user: a, password: a, ${user} }], ${more} } }\nno_auth_user: a`;

async function running(options) {
  const server = await startNats(options);
  onTestFinished(server.stop);
  return server;
}

async function plain(options) {
  const nats = await connect(options);
  onTestFinished(() => nats.close());
  return nats;
}

async function streamsAt(options) {
  const { streams } = await (await plain(options)).jetstreamManager({ checkAPI: false });
  return (await streams.list().next()).map(({ config }) => config);
}

const settingAt = async (options, key) => [...new Set((await streamsAt(options)).map((each) => each[key]))];

const kinds = (...names) => names.map((name) => ({ name, model: scriptedModel(() => "Ok.") }));

const failure = (options, agents = kinds("assistant")) =>
  createRuntime({ agents, bus: natsBus(options), logger: { error() {} } }).then(
    (runtime) => runtime.close(),
    (error) => error,
  );

/** It takes an agent through each stream: a large file, an answer, a second worker, and a delete. */
async function works(options, { bytes = 100_000 } = {}) {
  const first = await start({ bus: natsBus(options), script: () => "Ok." });
  const data = randomBytes(bytes);
  const sent = await first.agent.ask("Hi.", { attachments: [{ mediaType: "image/png", data }] });
  expect(sent).toEqual({ status: "answered", text: "Ok." });
  expect(JSON.stringify(first.turns()[0].messages).includes(data.toString("base64"))).toBe(true);
  expect(await first.runtime.health({ kinds: ["assistant"] })).toEqual({ ok: true, reasons: [] });
  await first.runtime.close();
  const { agent, runtime } = await start({ bus: natsBus(options), script: () => "Again." });
  expect((await agent.ask("Hi again.")).text).toBe("Again.");
  expect(await agent.history()).toHaveLength(4);
  await agent.delete();
  await runtime.close();
}

describe.skipIf(!hasNats).each([false, true])(`${NATS}, current: %s`, { tags: "integration" }, (current) => {
  const limited = async (jetstream, more) => ({
    servers: (await running({ current, config: accountWith(jetstream, more) })).url,
  });

  describe("an account that requires max_bytes", () => {
    test("gives new streams half of its room, so that a later kind fits", async () => {
      const options = await limited("max_bytes_required: true, max_file: 120MB");
      await works(options);
      expect(await settingAt(options, "max_bytes")).toEqual([10 * MB]);
      expect(await failure(options, kinds("assistant", "later"))).toBeUndefined();
    });

    test("keeps to its limit for one stream", async () => {
      const options = await limited("max_bytes_required: true, disk_max_stream_bytes: 2MB");
      const refusal = await failure({ ...options, maxBytes: 3 * MB });
      expect(refusal.message).toMatch(/Lower the maxBytes option/);
      await works(options);
      expect(await settingAt(options, "max_bytes")).toEqual([2 * MB]);
    });

    test("serves a user who may not read its limits, and logs no fault", async () => {
      const user = 'permissions: { publish: { deny: "$JS.API.INFO" } }';
      await works(await limited("max_bytes_required: true", { user }));
    });

    test("refuses a maxBytes that does not fit", async () => {
      const options = await limited("max_bytes_required: true, max_file: 10MB");
      expect((await failure({ ...options, maxBytes: 20 * MB })).message).toMatch(
        /reserves.*Lower the maxBytes/,
      );
    });
  });

  test("maxBytes changes streams that exist, unless that would drop what they hold", async () => {
    const options = { servers: (await running({ current })).url };
    const { agent, runtime } = await start({ bus: natsBus(options), script: () => "Ok." });
    await agent.ask("x".repeat(20_000));
    await runtime.close();
    expect((await failure({ ...options, maxBytes: 10_000 })).message).toMatch(
      /would drop.*Raise the maxBytes/,
    );
    const next = await start({ bus: natsBus({ ...options, maxBytes: MB }) });
    expect(await next.agent.history()).toHaveLength(2);
    expect(await streamsAt(options)).toContainEqual(
      expect.objectContaining({ name: "SAFEPOINT_JOURNAL_assistant", max_bytes: MB }),
    );
  });

  test("ten streams take one kind, and two are refused before any stream is made", async () => {
    const options = await limited("max_streams: 10");
    expect((await failure(options, kinds("a", "b"))).message).toMatch(/allows 10.*Raise max_streams to 11/);
    expect(await streamsAt(options)).toEqual([]);
    await works(options);
    expect((await failure(options, kinds("b"))).message).toMatch(/has 6.*needs 5 more/);
  });

  test("workers that start together fit in just enough streams", async () => {
    const options = await limited("max_streams: 6");
    expect(await Promise.all([failure(options), failure(options)])).toEqual([undefined, undefined]);
  });

  test("tight limits on consumers, pending messages, fetches and payloads stop no agent", async () => {
    const config = `max_payload: 16384\n${accountWith("max_consumers: 2, max_ack_pending: 2")}`;
    const jetstream = "limits { max_request_batch: 3, max_ack_pending: 2, duplicate_window: 30s }";
    const options = { servers: (await running({ current, config, jetstream })).url };
    await works(options);
    const tool = manualTool("work");
    const { runtime } = await start({ bus: natsBus(options), tools: [tool], script: () => call("work") });
    for (const name of "abcde") await runtime.agent("assistant", name).send("Go.");
    await tool.started(4);
  });

  test("a max_payload that leaves no room for headers is refused", async () => {
    const { url } = await running({ current, config: "max_payload: 4096" });
    expect((await failure({ servers: url })).message).toMatch(/Raise its max_payload to 8192/);
  });

  test("an account with memory alone needs to be told so", async () => {
    const options = await limited("max_file: 0, max_mem: 64MB");
    expect((await failure(options)).message).toMatch(/no file storage.*storage: "memory"/);
    await works({ ...options, storage: "memory" });
  });

  describe("a leaf node", () => {
    async function hubAndLeaf({ hub: own = "", leaf: jetstream = false, name = "server_name: edge" }) {
      const port = await freePort();
      const hub = await running({
        current,
        jetstream: own,
        config: `leafnodes { listen: "127.0.0.1:${port}" }`,
      });
      const config = `${name}\nleafnodes { remotes: [{ url: "nats://127.0.0.1:${port}" }] }`;
      const leaf = await running({ current, jetstream, config });
      const [there, here] = [await plain({ servers: hub.url }), await plain({ servers: leaf.url })];
      there.subscribe("ping", { callback: (_, message) => message.respond() });
      await until(() => here.request("ping").catch(() => false));
      return { hub, leaf, there };
    }

    test.each(["server_name: edge", ""])("keeps one copy in its own JetStream (%s)", async (name) => {
      const { leaf } = await hubAndLeaf({ hub: "domain: hub", leaf: "domain: edge", name });
      await works({ servers: leaf.url });
      expect(await settingAt({ servers: leaf.url }, "num_replicas")).toEqual([1]);
    });

    test("uses its hub's domain, also for the largest messages", async () => {
      const { hub, leaf } = await hubAndLeaf({ hub: "domain: hub", leaf: "domain: edge" });
      const options = { servers: leaf.url, domain: "hub" };
      await works(options, { bytes: 2.5 * MB });
      const { agent } = await start({ bus: natsBus(options), script: () => "Ok." });
      await expect(agent.send("x".repeat(900_000))).rejects.toThrow(/3\/4 of max_payload.*attachment/);
      expect((await agent.ask("x".repeat(780_000))).status).toBe("answered");
      expect(await streamsAt({ servers: leaf.url })).toEqual([]);
      expect(await streamsAt({ servers: hub.url })).toHaveLength(6);
    });

    test("without JetStream needs the right domain, as does a channel", async () => {
      const { hub, leaf, there } = await hubAndLeaf({ hub: "domain: hub" });
      const servers = leaf.url;
      const [none, wrong] = await Promise.all([failure({ servers }), failure({ servers, domain: "HUB" })]);
      expect(none.message).toMatch(/without JetStream.*hub's JetStream domain/);
      expect(wrong.message).toMatch(/\$JS\.HUB\.API.*Check the domain/);

      await (await there.jetstreamManager()).streams.add({ name: "ORDERS", subjects: ["orders"] });
      const to = { kind: "assistant", name: "alice" };
      const channels = [natsChannel({ servers, domain: "hub", stream: "ORDERS", subject: "orders", to })];
      const bus = natsBus({ servers, domain: "hub" });
      const { news, runtime } = await start({ bus, channels, script: () => "Ok.", errors: [] });
      there.publish("orders", "One lamp.");
      expect(await news.next("settled")).toMatchObject({ status: "answered" });

      await hub.kill();
      await expect(runtime.list({ kind: "assistant" })).rejects.toMatchObject({ code: "bus_unreachable" });
      await until(async () =>
        (await runtime.health()).reasons.some(({ code }) => code === "bus_unreachable"),
      );
    });
  });
});

describe.skipIf(!hasNats)(NATS, { tags: "integration" }, () => {
  test("an account in a cluster gets as many replicas as its tiers allow", async () => {
    const tier = { disk_storage: 120 * MB, streams: 10, consumer: 10, max_bytes_required: true };
    const { config, authenticator } = operatorWith({ tiered_limits: { R1: tier }, payload: 65_536 });
    const port = await freePort();
    const cluster = (own, other) =>
      `cluster { name: c, listen: "127.0.0.1:${own}", routes: ["nats://127.0.0.1:${other}"] }`;
    const other = await freePort();
    const nodes = await Promise.all(
      [cluster(port, other), cluster(other, port)].map((peers, index) =>
        running({ current: true, config: `server_name: n${index}\n${peers}\n${config}` }),
      ),
    );
    const options = { servers: nodes.map(({ url }) => url), authenticator };
    await works(options);
    expect(await settingAt(options, "num_replicas")).toEqual([1]);
    expect(await settingAt(options, "max_bytes")).toEqual([10 * MB]);
    expect((await failure({ ...options, replicas: 2 }, kinds("b"))).message).toMatch(
      /Set the replicas option/,
    );
  });

  test("a leaf node gets three replicas on a hub that is a cluster", async () => {
    const cluster = await startCluster({
      jetstream: "domain: hub",
      config: 'leafnodes { listen: "127.0.0.1:-1" }',
    });
    onTestFinished(cluster.stop);
    const [hub] = cluster.nodes;
    const config = `leafnodes { remotes: [{ url: "nats://127.0.0.1:${hub.leafPort}" }] }`;
    const leaf = await running({ current: true, jetstream: false, config });
    await works({ servers: leaf.url, domain: "hub" });
    expect(await settingAt({ servers: hub.url }, "num_replicas")).toEqual([3]);
  });

  test("an apiPrefix reaches another account's JetStream, and a wrong one is refused", async () => {
    const stored = ["input", "interrupt", "control", "output"].map((topic) => `agent.${topic}.>`);
    const services = [
      ...stored,
      ...["journal", "blob", "alarm", "shared"].map((topic) => `safepoint.${topic}.>`),
      "$JS.ACK.>",
    ];
    const config = `accounts {
      HOST { jetstream: enabled, exports: [
        { service: "$JS.API.>", response_type: stream }, { stream: "safepoint.ring.>" }
        ${services.map((subject) => `{ service: "${subject}" }`)} ] }
      A { users: [{ user: a, password: a }], imports: [
        { service: { account: HOST, subject: "$JS.API.>" }, to: "JS.host.API.>" }
        { stream: { account: HOST, subject: "safepoint.ring.>" } }
        ${services.map((subject) => `{ service: { account: HOST, subject: "${subject}" } }`)} ] }
    }\nno_auth_user: a`;
    const { url: servers } = await running({ current: true, config });
    await works({ servers, apiPrefix: "JS.host.API" });
    expect((await failure({ servers, apiPrefix: "JS.other" })).message).toMatch(/Check the apiPrefix/);
  });

  test("an account with no connection left says so", async () => {
    const { url: servers } = await running({
      current: true,
      config: accountWith("", { more: "limits { max_connections: 1 }" }),
    });
    await plain({ servers });
    expect((await failure({ servers, timeout: 300 })).message).toMatch(/connections to spare/);
  });

  test("a connection from the newer client is refused, and left open", async () => {
    const connection = await connectV3({ servers: (await running()).url });
    onTestFinished(() => connection.close());
    expect(await failure({ connection })).toMatchObject({
      code: "invalid_config",
      message: expect.stringMatching(/@nats-io\/transport-node.*Give servers/),
    });
    const channels = [natsChannel({ connection, subject: "a", stream: "A" })];
    await expect(start({ channels })).rejects.toThrow(/@nats-io\/transport-node/);
    expect((await failure({ connection: Promise.resolve(connection) })).message).toMatch(/Await/);
    expect(connection.isClosed()).toBe(false);
  });
});

test.each([
  "ws://127.0.0.1:1",
  "WSS://me:secret@127.0.0.1:1/path?token=secret",
  "127.0.0.1:1, http://127.0.0.1:1",
])("%s is refused without its secrets", async (servers) => {
  const { code, message } = await failure({ servers });
  expect([code, message]).toEqual([
    "invalid_config",
    expect.stringMatching(/speaks TCP.*nats:\/\/host:4222/),
  ]);
  expect(message).not.toContain("secret");
});

test.each([{ domain: "a.b" }, { apiPrefix: "JS.>" }, { domain: "a", apiPrefix: "b" }, { maxBytes: 0 }])(
  "%o is refused",
  (options) => expect(() => natsBus({ servers: "unused", ...options })).toThrow(Object.keys(options)[0]),
);
