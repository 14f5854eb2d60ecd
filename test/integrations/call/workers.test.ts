import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { createRuntime, natsBus } from "safepoint";
import { simulatedTwilio } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { describeNats } from "../../support/buses.ts";
import { until } from "../../support/harness.ts";
import { sharedBuild } from "../../support/shared-build.ts";

const publicUrl = "https://example.com/phone";
const COUNT = "Number 1. Number 2. Number 3. Number 4. Number 5. Number 6.";

describeNats("after kill -9 in mid-reply", ({ url }) => {
  test.each([
    ["the one worker that has the agent and the line", "first", "first"],
    ["the agent's worker, while another has the line", "second", "first"],
  ])("of %s, the call goes on and nothing is said twice", async (_, hasLine, dies) => {
    const bus = { servers: url(), namespace: randomUUID() };
    const library = pathToFileURL(join(await sharedBuild(), "dist")).href;
    const workers = {};
    let target = "first";
    const twilio = await simulatedTwilio({
      voiceUrl: `${publicUrl}/voice`,
      wordsPerMinute: 1200,
      route: (to) => to.replace("https://example.com", `http://127.0.0.1:${workers[target].port}`),
    });
    onTestFinished(() => twilio.close());
    async function start(name, stallsAt) {
      const settings = { library, bus, stallsAt, twilio: { ...twilio.account, publicUrl } };
      const child = fork("test/integrations/call/fixtures/worker.mjs", [JSON.stringify(settings)], {
        execArgv: [],
      });
      onTestFinished(() => void child.kill("SIGKILL"));
      workers[name] = { child, port: (await once(child, "message"))[0] };
    }
    const heard = () => line.heard.join(" ");

    await start("first", 4);
    const line = await twilio.call();
    await line.say("Count");
    await until(() => heard().endsWith("Number 3."));
    await start("second");
    target = "second";
    if (hasLine === "second") {
      // The new line has the first worker's model start again, and that stalls again.
      const client = await createRuntime({ bus: natsBus(bus) });
      onTestFinished(() => client.close());
      const outputs = client.agent("call", line.id).outputs();
      line.drop();
      for await (const { type } of outputs) if (type === "discarded") break;
    }
    workers[dies].child.kill("SIGKILL");

    await expect.poll(heard).toBe(COUNT);
    await line.say("Thanks");
    await expect.poll(heard).toBe(`${COUNT} Goodbye.`);
    twilio.assertDone();
  });
});
