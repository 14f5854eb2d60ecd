import { createRuntime, memoryBus } from "safepoint";
import { createPhone } from "safepoint/call";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { pass } from "../../support/harness.ts";
import { replies, setUp } from "./rig.ts";

test("a call that was live in a backup is not dialled again, and its summary reaches the parent", async () => {
  const source = await setUp(replies());
  const { line } = await source.connect();
  const asked = [];
  const carrier = {
    listen() {},
    dial: async () => String(asked.push("dial")),
    hangUp: async () => void asked.push("hangUp"),
  };
  const phone = createPhone({ carrier, mayDial: () => true });
  const clock = manualClock(source.clock.now());
  const agents = [
    { name: "assistant", model: scriptedModel(() => "Noted."), tools: [phone.tool], messaging: {} },
    { name: "call", model: scriptedModel(replies()), plugins: [phone.plugin], messaging: {} },
  ];
  const target = await createRuntime({ agents, clock, bus: memoryBus(), limits: { closeMs: 0 } });
  onTestFinished(() => target.close());
  expect((await target.import(source.parent.export())).imported).toHaveLength(2);
  await line.hangUp();

  await pass(clock, 70_000, 5000);
  expect(asked).toEqual(["hangUp"]);
  const history = await target.agent("assistant", "alice").history();
  expect(history.map(({ text }) => text).join("\n")).toContain("Summary.");
});
