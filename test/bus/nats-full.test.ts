import { connect } from "nats";
import { createRuntime, defineTool, natsBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, manualTool, until } from "../support/harness.ts";
import { hasNats, NATS, startNodes } from "../support/nats-server.ts";

const ACCOUNT =
  "accounts { A { jetstream: { max_file: 3MB }, users: [{ user: a, password: a }] } }\nno_auth_user: a";
const LIMITS = { server: { jetstream: "max_file_store: 3MB" }, account: { config: ACCOUNT } };
const LARGE = "x".repeat(100_000);

/** A worker whose store `fill` fills to a limit of the server, the account or one stream. */
async function site(limit, { nodes, current }) {
  const { urls: servers, stop } = await startNodes(nodes, { current, ...LIMITS[limit] });
  onTestFinished(stop);
  const nats = await connect({ servers });
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  const pay = manualTool("pay");
  const file = defineTool({
    name: "file",
    description: "",
    run: async (_, { attach }) =>
      (await attach({ mediaType: "text/plain", data: Buffer.from(LARGE) })).mediaType,
  });
  const script = ({ messages }) => {
    const { text } = messages.at(-1);
    if (text.includes("Pay.") && messages.at(-1).role === "user") return call("pay");
    if (text === "File.") return call("file");
    return text === "Spawn." ? call("spawn_agent", { agent: "a", task: "Pay." }) : text.slice(0, 40);
  };
  const [errors, news] = [[], []];
  const runtime = await createRuntime({
    agents: [
      { name: "a", model: scriptedModel(script), router: false, tools: [pay, file], subagents: ["a"] },
    ],
    bus: natsBus({ servers }),
    limits: { idleMs: 0, closeMs: 0 },
    logger: { error: ({ err }) => errors.push(err), info: (_, message) => news.push(message) },
  });
  onTestFinished(runtime.close);
  const stream = `SAFEPOINT_${limit}_a`;
  return {
    agent: (name) => runtime.agent("a", name),
    ...{ runtime, pay, errors, streams },
    ends: () => news.filter((message) => message.includes("waits for room")),
    async fill() {
      if (!LIMITS[limit])
        return streams.update(stream, { max_bytes: (await streams.info(stream)).state.bytes || 1 });
      await streams.add({ name: "FILL", subjects: ["fill"], num_replicas: nodes });
      for (const size of [50_000, 1000, 10]) {
        while (
          await nats
            .jetstream()
            .publish("fill", Buffer.alloc(size))
            .catch(() => false)
        );
      }
    },
    free: () => (LIMITS[limit] ? streams.delete("FILL") : streams.update(stream, { max_bytes: -1 })),
    /** The inbox has nothing unacknowledged but for this many busy agents. */
    busy: (agents) =>
      until(async () => {
        const info = await (await nats.jetstreamManager()).consumers.info("SAFEPOINT_INBOX_a", "workers");
        return info.num_pending + info.num_ack_pending === agents;
      }),
  };
}

describe.skipIf(!hasNats).each([
  ["the system's server", { nodes: 1, current: false }, ["server", "account", "JOURNAL", "OUTPUTS"]],
  ["the current server", { nodes: 1, current: true }, ["server", "account", "JOURNAL"]],
  ["a cluster", { nodes: 3, current: true }, ["JOURNAL"]],
])(`a full store on %s, ${NATS}`, (_, servers, limits) => {
  test.each(limits)("at its %s limit keeps a tool's result until a delete makes room", async (limit) => {
    const { agent, pay, fill, busy, errors, ends } = await site(limit, servers);
    await agent("old").ask(LARGE);
    const asked = agent("payer").ask("Pay.");
    const run = await pay.started();
    await busy(1);
    for await (const { type } of agent("payer").outputs({ after: 0 })) if (type === "tool") break;
    await fill();
    run.resolve("Paid.");
    await until(() => errors[0]);

    await agent("old").delete();
    expect(await asked).toEqual({ status: "answered", text: "Paid." });
    expect([pay.runs.length, await agent("old").history()]).toEqual([1, []]);
    expect((await agent("old").ask("Again.")).text).toBe("Again.");
    await until(() => ends().length > 0);
    expect([errors.map(({ code }) => code), ends().length]).toEqual([["bus_full"], 1]);
  });
});

describe.skipIf(!hasNats)(`a full store ${NATS}`, () => {
  const single = { nodes: 1, current: false };

  test("holds a tool's attachment until there is room, and drops no older one", async () => {
    const { agent, pay, fill, free, errors, runtime } = await site("BLOBS", single);
    await agent("a").ask("Hi.");
    await fill();
    const asked = agent("a").ask("File.");
    await until(() => errors[0]);
    await free();
    expect((await asked).text).toBe("text/plain");
    expect([await runtime.list({ kind: "a" }), pay.runs]).toEqual([[{ kind: "a", name: "a" }], []]);
  });

  test.each(["INBOX", "ALARMS"])("holds what an agent sends to its %s stream", async (limit) => {
    const { agent, pay, fill, free, errors } = await site(limit, single);
    const asked = agent("a").ask("Pay.");
    const run = await pay.started();
    await fill();
    run.resolve("Spawn.");
    await until(() => errors[0]);
    await free();
    (await pay.started(1)).resolve("Paid.");
    expect((await asked).status).toBe("answered");
    expect(errors.map(({ code }) => code)).toEqual(["bus_full"]);
  });

  test("lets a halt stop a tree's running work, and says that it is not stored", async () => {
    const { agent, pay, fill, runtime } = await site("server", single);
    await agent("a").send("Spawn.");
    const { signal } = await pay.started();
    await fill();
    await expect(agent("a").interrupt()).rejects.toMatchObject({ code: "bus_full" });
    await until(() => signal.aborted);
    await runtime.close();
  });

  test("lets an agent be deleted whose own unread events fill it", async () => {
    const { agent, pay, runtime } = await site("server", single);
    await agent("a").send("Pay.");
    await pay.started();
    await runtime.agent("a", "b").ask("Hi.");
    const flood = async () => {
      for (;;) await agent("a").send(LARGE, { strategy: "queue" });
    };
    await expect(flood()).rejects.toMatchObject({ code: "bus_full" });
    await agent("a").delete();
    expect(await runtime.list({ kind: "a" })).toEqual([{ kind: "a", name: "b" }]);
  });

  test("lets an agent be deleted with its child when only their journals are left to remove", async () => {
    const { agent, pay, runtime, fill, streams } = await site("server", single);
    await agent("a").ask("Spawn.");
    await pay.started();
    await agent("a").interrupt();
    for (const text of [LARGE, "Hi."]) await agent("a").ask(text);
    for (const name of ["INBOX", "OUTPUTS"]) await streams.purge(`SAFEPOINT_${name}_a`, { keep: 1 });
    await fill();
    await agent("a").delete();
    expect(await runtime.list({ kind: "a" })).toEqual([]);
  });

  test("says so if a delete could not make enough room", async () => {
    const { agent, fill } = await site("INBOX", single);
    await agent("other").ask("Hi.");
    await fill();
    await expect(agent("new").delete()).rejects.toThrow(/still full.*delete it again/);
  });
});
