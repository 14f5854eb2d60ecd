import { memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { call, manualTool, start, tap, until } from "../support/harness.ts";

test("in a burst, those that have rested longest leave memory, keep their past, and take no busy agent along", async () => {
  const released = [];
  const bus = tap(memoryBus(), (lease) => ({
    release() {
      released.push(lease.agent);
      lease.release();
    },
  }));
  const work = manualTool("work");
  const script = ({ messages }) => (messages.at(-1).text === "Work." ? call("work") : messages[0].text);
  const { runtime, agent } = await start({ bus, clock: manualClock(), tools: [work], script });
  await agent.ask("Rest.");
  await agent.send("Work.");
  await work.started();

  for (let name = 0; name < 502; name++) await runtime.agent("assistant", `${name}`).ask(`I am ${name}.`);
  await until(() => released.length >= 2);
  expect(released).toEqual(["assistant.0", "assistant.1"]);
  expect((await runtime.agent("assistant", "0").ask("Who are you?")).text).toBe("I am 0.");
});
