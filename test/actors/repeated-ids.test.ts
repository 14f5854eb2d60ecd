import { createRuntime } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { describeBuses, describeNats } from "../support/buses.ts";
import { manualStep, start } from "../support/harness.ts";

const repeatsIn = async (sends) => (await Promise.all(sends)).map(({ repeat }) => repeat === true);

describeBuses("send says when an id was a repeat", (makeBus) => {
  test("in a row, at once and after a restart, until the agent is deleted", async () => {
    const bus = makeBus();
    const first = await start({ bus, script: () => "Seen.", router: false });
    expect(await first.agent.send("Hi.", { id: "a" })).toEqual({ id: "a" });
    expect(await first.agent.send("Hi.", { id: "a" })).toEqual({ id: "a", repeat: true });
    const sends = ["b", "b", "c", "b"].map((id) => first.agent.send("Hi.", { id }));
    expect(await repeatsIn(sends)).toEqual([false, true, false, true]);
    await first.runtime.close();
    const { agent } = await start({ bus, script: () => "Seen.", router: false });
    expect((await agent.send("Hi.", { id: "c" })).repeat).toBe(true);
    await agent.delete();
    expect(await agent.send("Hi.", { id: "c" })).toEqual({ id: "c" });
  });

  test("when the first is still in the inbox, behind a full queue", async () => {
    const { agent } = await start({
      bus: makeBus(),
      script: [manualStep()],
      router: false,
      limits: { queueSize: 1 },
    });
    const send = (id) => agent.send("Hi.", { id });
    expect(await repeatsIn(["a", "b", "c", "d", "e"].map(send))).not.toContain(true);
    expect(await repeatsIn(["d", "f", "f"].map(send))).toEqual([true, false, true]);
  });
});

describeNats("with no worker", ({ bus: makeBus }) => {
  test("one of two clients that send an id at once is told that it was a repeat", async () => {
    const bus = makeBus();
    await (await start({ bus })).runtime.close();
    const clients = await Promise.all([createRuntime({ bus }), createRuntime({ bus })]);
    onTestFinished(() => Promise.all(clients.map((client) => client.close())));
    const sends = clients.map((client) => client.agent("assistant", "alice").send("Hi.", { id: "a" }));
    expect((await repeatsIn(sends)).sort()).toEqual([false, true]);
  });
});
