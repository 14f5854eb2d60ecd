import { connect } from "nats";
import { memoryBus, natsBus } from "safepoint";
import { describe, expect, onTestFinished, test } from "vitest";
import { peek, start } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";

test("by default an output stays, however many follow it", async () => {
  const store = await peek(memoryBus());
  let lease;
  await store.serve("a", { own: (given) => (lease = given) && { notify() {} } });
  await store.publish("a.a", { lane: "input", body: new Uint8Array() });
  const output = (seq) => ({ v: 1, seq, type: "reset" });
  for (const seq of [1, 100_001, 10_000_001]) await lease.emit([output(seq)]);
  expect(await store.outputs("a.a", { after: 0, limit: 1 })).toEqual([output(1)]);
});

describe.skipIf(!hasNats)(`the limit on outputs ${NATS}`, { tags: "integration" }, () => {
  const STREAM = "SAFEPOINT_OUTPUTS_assistant";
  const config = `authorization { users: [
    { user: admin, password: a },
    { user: worker, password: w, permissions { publish { deny: "$JS.API.STREAM.UPDATE.*" } } } ] }`;

  test("is lifted if it is the first release's default, and a worker that may not do so says how", async () => {
    const server = await startNats({ config });
    const admin = { servers: server.url, user: "admin", pass: "a" };
    const nats = await connect(admin);
    onTestFinished(() => nats.close().then(server.stop));
    const { streams } = await nats.jetstreamManager();
    async function limitAfter(options, errors) {
      const { runtime, agent } = await start({
        bus: natsBus({ ...admin, ...options }),
        script: ["Ok."],
        errors,
      });
      await agent.ask("Hi.");
      await runtime.close();
      return (await streams.info(STREAM)).config.max_msgs_per_subject;
    }
    expect(await limitAfter({})).toBe(-1);
    expect([await limitAfter({ retainOutputs: 500 }), await limitAfter({})]).toEqual([500, 500]);
    expect(await limitAfter({ retainOutputs: 100_000 })).toBe(100_000);
    const errors = [];
    expect(await limitAfter({ user: "worker", pass: "w" }, errors)).toBe(100_000);
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringContaining(`nats stream edit ${STREAM}`),
    ]);
    expect(await limitAfter({})).toBe(-1);
  });
});
