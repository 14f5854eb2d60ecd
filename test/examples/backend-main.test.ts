import { spawn } from "node:child_process";
import { once } from "node:events";
import { scriptedModel, strictServer } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { describeNats } from "../support/buses.ts";
import { tempDir, until } from "../support/harness.ts";
import { client } from "./service.ts";

async function run(env) {
  const child = spawn(process.execPath, ["--import", "tsx", "examples/backend/main.ts"], {
    env: { PORT: "0", ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  let printed = "";
  child.stdout.on("data", (chunk) => (printed += chunk));
  const [, url, token] = await until(() => /acme: (\S+)\/#token=(.+)\n/.exec(printed));
  const stop = async () => child.kill("SIGTERM") && (await once(child, "exit"))[0];
  return { url, token, printed, stop };
}

test("with no key and no server it prints links to a scripted model, and keeps chats on disk", async () => {
  const env = { DATA_DIR: tempDir() };
  const first = await run(env);
  expect(first.printed).toContain("Scripted model");
  expect(first.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const acme = client(first.url, first.token);
  await acme.say("a", "Hello.");
  await acme.call("GET", "/chat/a/events");
  expect(await first.stop()).toBe(0);

  const second = await run(env);
  expect((await client(second.url, first.token).call("GET", "/session")).status).toBe(401);
  // The reply may follow at any moment.
  const questions = async () =>
    (await client(second.url, second.token).history("a")).filter(({ role }) => role === "user");
  await expect.poll(questions).toMatchObject([{ text: "Hello." }]);
  await second.stop();
});

describeNats("the example's command", ({ url }) => {
  test("takes its model, bus and tenants from the environment", async () => {
    const server = await strictServer({ models: { test: scriptedModel(["From the server."]) } });
    onTestFinished(() => server.close());
    const token = "t".repeat(24);
    const service = await run({
      OPENAI_MODEL: "test",
      OPENAI_BASE_URL: server.baseURL,
      OPENAI_API_KEY: server.apiKey,
      NATS_URL: url(),
      TENANTS: `acme=${token}`,
    });
    expect(service.printed).toContain("on NATS");
    expect(service.printed).not.toContain(token);
    const acme = client(service.url, token);
    await acme.say("a", "Hello.");
    expect(await acme.reply("a")).toMatchObject({ text: "From the server." });
    expect(await service.stop()).toBe(0);
  });
});
