import { connect } from "nats";
import { createRuntime, memoryBus, natsBus, natsChannel } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { busOn } from "../../bus/local/local-bus.ts";
import { describeBuses } from "../support/buses.ts";
import { faultyDisk } from "../support/faulty-database.ts";
import { call, deferred, manualTool, start, until } from "../support/harness.ts";
import { hasNats, NATS, startCluster, startNats } from "../support/nats-server.ts";

const WELL = { ok: true, reasons: [] };
const script = () => "Ok.";

const becomes = (runtime, code, options) =>
  until(async () => (await runtime.health(options)).reasons.find((reason) => reason.code === code));
const recovers = (runtime) => expect.poll(() => runtime.health()).toEqual(WELL);

async function clientOn(bus) {
  const client = await createRuntime({ bus, logger: { error() {} } });
  onTestFinished(client.close);
  return client;
}

describeBuses("health", (newBus) => {
  test("is ok until the runtime starts to close", async () => {
    const { runtime, agent } = await start({ bus: newBus(), script });
    expect(await runtime.health({ kinds: ["assistant"] })).toEqual(WELL);
    await agent.ask("Hi.");
    expect(await Promise.all([runtime.health(), runtime.health(null)])).toEqual([WELL, WELL]);
    const closed = { ok: false, reasons: [{ code: "closed", message: expect.any(String) }] };
    const closing = runtime.close();
    expect(await runtime.health()).toEqual(closed);
    await closing;
    expect(await runtime.health()).toEqual(closed);
  });

  test("tells a client which kinds have no worker", async () => {
    const bus = newBus();
    const { runtime } = await start({ bus });
    const client = await clientOn(bus);
    const kinds = ["assistant", "other"];
    expect((await client.health({ kinds })).reasons).toMatchObject([{ code: "no_worker", kind: "other" }]);
    await runtime.close();
    expect((await client.health({ kinds })).reasons.map(({ kind }) => kind).sort()).toEqual(kinds);
    expect(await client.health()).toEqual(WELL);
  });
});

test("bad options are a reason, and no rejection", async () => {
  const { runtime } = await start();
  for (const options of [{ kind: "assistant" }, { kinds: "assistant" }, { kinds: ["a.>"] }, 7])
    expect((await runtime.health(options)).reasons).toMatchObject([{ code: "invalid_request" }]);
});

test("a replaced runtime is well while its successor serves its kinds", async () => {
  const options = { agents: [{ name: "assistant", model: scriptedModel([]) }], bus: memoryBus() };
  const first = await createRuntime(options);
  onTestFinished((await createRuntime({ ...options, replace: true })).close);
  expect(await first.health()).toEqual(WELL);
});

test("a full disk is a reason until there is room", async () => {
  const disk = faultyDisk();
  const { runtime, agent } = await start({ bus: busOn(disk.open), errors: [] });
  disk.full = true;
  await expect(agent.send("Hi.")).rejects.toThrow();
  expect((await runtime.health()).reasons).toMatchObject([
    { code: "bus_full", message: expect.stringContaining("Make room") },
  ]);
  disk.full = false;
  await recovers(runtime);
});

test("a disk that hangs is a reason until the write ends", async () => {
  const [disk, reached, hang] = [faultyDisk(), deferred(), deferred()];
  const { runtime, agent } = await start({ bus: busOn(disk.open), script });
  disk.fault = () => {
    reached.resolve();
    return hang.promise;
  };
  const sent = agent.send("Hi.");
  await reached.promise;
  const now = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 6000);
  const { reasons } = await runtime.health();
  now.mockRestore();
  hang.resolve();
  await sent;
  expect(reasons).toMatchObject([{ code: "bus_failed" }]);
  expect(await runtime.health()).toEqual(WELL);
});

test("a channel is down from its failure until it is ready again", async () => {
  const runs = [];
  function run(link) {
    const end = deferred();
    link.signal.addEventListener("abort", end.resolve);
    if (runs.push({ link, end }) === 1) link.ready();
    return end.promise;
  }
  const { runtime } = await start({ channels: [{ name: "mail", run }], errors: [] });
  expect(await runtime.health()).toEqual(WELL);
  runs[0].end.reject(new Error("Wrong password."));
  expect((await becomes(runtime, "channel_failed")).message).toBe(
    "The channel mail is down. Wrong password.",
  );
  const { link } = await until(() => runs[1]);
  runs[0].link.ready();
  expect((await runtime.health()).ok).toBe(false);
  link.ready();
  expect(await runtime.health()).toEqual(WELL);
});

describe.skipIf(!hasNats)(`health ${NATS}`, { tags: "integration" }, () => {
  async function serving(options = {}, definition = {}) {
    const server = await startNats(options);
    onTestFinished(server.stop);
    const bus = natsBus({ servers: server.url });
    return { server, bus, ...(await start({ bus, errors: [], script, ...definition })) };
  }

  async function managerOf({ url }) {
    const nats = await connect({ servers: url });
    onTestFinished(() => nats.close());
    return nats.jetstreamManager();
  }

  test("in an outage calls fail without being sent, and an agent's result waits", async () => {
    const tool = manualTool("work");
    const steps = { tools: [tool], script: [call("work"), "Done."] };
    const { server, bus, runtime, agent, news } = await serving({}, steps);
    const client = await clientOn(bus);
    const { id } = await agent.send("Go.");
    const run = await tool.started();
    await server.kill();
    run.resolve("Worked.");
    for (const each of [runtime, client]) await becomes(each, "bus_unreachable");
    await expect(agent.send("Lost.")).rejects.toThrow(/out of reach for \d\.\d s/);
    const calls = [agent.ask("Lost."), agent.status(), agent.history(), runtime.list({ kind: "assistant" })];
    for (const { reason } of await Promise.allSettled(calls)) {
      expect(reason.code).toBe("bus_unreachable");
      expect(reason.message).toMatch(/^Could not [^,]*\. NATS at .* out of reach/);
    }
    await server.start();
    expect(await news.settled(id)).toMatchObject({ status: "answered", text: "Done." });
    expect([tool.runs.length, news.of("input").length]).toEqual([1, 1]);
    for (const each of [runtime, client]) await recovers(each);
  });

  test("a call during a restart succeeds", async () => {
    const { server, runtime, agent } = await serving();
    await server.kill();
    await becomes(runtime, "bus_unreachable");
    const [{ text }] = await Promise.all([agent.ask("Hi."), server.start()]);
    expect(text).toBe("Ok.");
  });

  test("a frozen server is a reason, and calls fail before the client would notice", async () => {
    const { server, runtime, agent } = await serving();
    await agent.ask("Hi.");
    server.signal("SIGSTOP");
    expect((await becomes(runtime, "bus_unreachable")).message).toMatch(/did not answer in 1500 ms/);
    await expect(agent.send("Hi.")).rejects.toThrow(/outcome is unknown.*has not answered/);
    server.signal("SIGCONT");
    await recovers(runtime);
    expect((await agent.ask("Hi.")).text).toBe("Ok.");
  });

  test("a server that comes back without JetStream is a reason", async () => {
    const { server, runtime } = await serving();
    await server.kill();
    const bare = await startNats({ jetstream: false, config: `port: ${server.port}` });
    onTestFinished(bare.stop);
    await until(async () => /JetStream/.test((await runtime.health()).reasons[0]?.message));
  });

  test("a cluster is well with two nodes, and not with one", async () => {
    const cluster = await startCluster();
    onTestFinished(cluster.stop);
    const [own, second, third] = cluster.nodes;
    const bus = natsBus({ servers: own.url, ignoreClusterUpdates: true });
    const { runtime, agent } = await start({ bus, errors: [], script });
    await recovers(runtime);
    await second.kill();
    expect((await agent.ask("Through an election.")).text).toBe("Ok.");
    await recovers(runtime);
    await third.kill();
    await becomes(runtime, "bus_unreachable");
  });

  test("a stream at its limit is a reason before any write is refused", async () => {
    const { server, runtime, agent } = await serving();
    await agent.ask("Hi.");
    const { streams } = await managerOf(server);
    const name = "SAFEPOINT_JOURNAL_assistant";
    await until(async () => (await agent.status()).state === "idle");
    await streams.update(name, { max_bytes: (await streams.info(name)).state.bytes + 20 });
    expect((await becomes(runtime, "bus_full")).message).toContain(name);
    await streams.update(name, { max_bytes: -1 });
    await recovers(runtime);
  });

  test("a full server stays a reason while nothing is sent, until there is room", async () => {
    const { server, runtime, agent } = await serving({ jetstream: "max_file_store: 100000" });
    const { streams } = await managerOf(server);
    await streams.add({ name: "OTHER", subjects: ["other"] });
    const nats = await connect({ servers: server.url });
    onTestFinished(() => nats.close());
    await nats.request("other", "x".repeat(200_000));
    await expect(agent.send("Hi.")).rejects.toMatchObject({ code: "bus_full" });
    await until(async () => /write to JetStream/.test((await becomes(runtime, "bus_full")).message));
    await streams.delete("OTHER");
    await recovers(runtime);
    expect((await streams.info("SAFEPOINT_BLOBS_assistant")).state.messages).toBe(0);
  });

  test("a deleted consumer or stream is a reason", async () => {
    const { server, runtime } = await serving();
    const { streams, consumers } = await managerOf(server);
    await consumers.delete("SAFEPOINT_INBOX_assistant", "workers");
    expect(await becomes(runtime, "worker_stalled")).toMatchObject({ kind: "assistant" });
    await streams.delete("SAFEPOINT_OUTPUTS_assistant");
    expect((await becomes(runtime, "bus_failed")).message).toMatch(/OUTPUTS_assistant has been deleted/);
  });

  test("a worker that may not fetch is a reason", async () => {
    const user = `{ user: a, password: a, permissions: { publish: { deny: "$JS.API.CONSUMER.MSG.NEXT.>" } } }`;
    const { runtime } = await serving({ config: `authorization { users: [${user}] }\nno_auth_user: a` });
    expect((await becomes(runtime, "bus_failed")).message).toMatch(/MSG\.NEXT.*Grant/);
  });

  test("a channel that has lost its own server is a reason", async () => {
    const server = await startNats();
    onTestFinished(server.stop);
    const { runtime } = await start({ channels: [natsChannel({ servers: server.url, subject: "a" })] });
    await server.kill();
    await becomes(runtime, "channel_failed");
    await server.start();
    await recovers(runtime);
  });
});
