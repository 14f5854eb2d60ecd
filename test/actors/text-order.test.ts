import { memoryBus } from "safepoint";
import { expect, test } from "vitest";
import { call, deferred, manualStep, manualTool, record, start, tap } from "../support/harness.ts";

test("outputs() gives the text so far after the outputs that came before it, also while those are being stored", async () => {
  const [work, think, stored] = [manualTool("work"), manualStep(), deferred()];
  let isSlow = false;
  const slow = tap(memoryBus(), (lease) => ({
    async emit(updates) {
      if (isSlow) await stored.promise;
      await lease.emit(updates);
    },
  }));
  // The store catches up just after the new listener has asked for the text so far.
  const bus = {
    async connect(host) {
      const connection = await slow.connect(host);
      function askOwner(...parameters) {
        if (isSlow) setImmediate(stored.resolve);
        return connection.askOwner(...parameters);
      }
      return { ...connection, askOwner };
    },
  };
  const { agent, news } = await start({ bus, tools: [work], script: [call("work"), think] });
  await agent.send("Go.");
  await news.next("tool");
  const running = await work.started();
  isSlow = true;
  running.resolve("Worked.");
  (await think.asked).onText("One ");

  const late = record(agent, { after: 0 });
  await late.next("text");
  await late.next("tool", { status: "ok" });
  const order = late.all.flatMap(({ type, status }) =>
    type === "tool" ? status : type === "text" ? type : [],
  );
  expect(order).toEqual(["started", "ok", "text"]);
});
