import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { scriptedModel, strictServer } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { slack, telegram } from "../integrations/chat/platforms.ts";
import { posted } from "../integrations/chat/rig.ts";
import { tempDir } from "../support/harness.ts";

test("the chat example answers its owner over HTTP, and ignores a stranger", async () => {
  const [one, two] = [await slack(), await telegram()];
  const model = scriptedModel(["On Slack.", "On Telegram."]);
  const server = await strictServer({ models: { test: model } });
  onTestFinished(() => server.close());
  two.server.script.push(undefined, () =>
    Response.json({ ok: true, result: { url: "https://example.test" } }),
  );
  const env = {
    PATH: process.env.PATH,
    TSX_TSCONFIG_PATH: resolve("tsconfig.json"),
    OPENAI_MODEL: "test",
    OPENAI_BASE_URL: server.baseURL,
    OPENAI_API_KEY: server.apiKey,
    SLACK_API_URL: `${one.server.url}/api/`,
    SLACK_BOT_TOKEN: one.token,
    SLACK_SIGNING_SECRET: one.secret,
    TELEGRAM_API_BASE_URL: two.server.url,
    TELEGRAM_BOT_TOKEN: two.token,
    TELEGRAM_WEBHOOK_SECRET_TOKEN: two.secret,
    OWNERS: `${one.idOf("ann")}, ${two.idOf("ann")}`,
    PORT: "0",
  };
  const program = ["--import", resolve("node_modules/tsx/dist/loader.mjs"), resolve("examples/chat-app.ts")];
  const child = spawn(process.execPath, program, {
    cwd: tempDir(),
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.kill();
    await exited;
  });
  let url;
  for await (const chunk of child.stdout.iterator({ destroyOnReturn: false }))
    if ((url = /http:\/\/127[\d.:]+/.exec(chunk)?.[0])) break;

  async function send(request) {
    const { method, headers } = request;
    const response = await fetch(url + new URL(request.url).pathname, {
      method,
      headers,
      body: await request.text(),
    });
    expect(response.status).toBe(200);
  }
  await send(two.message("eve", "Hi")());
  await send(one.message("ann", "Hi")());
  expect(await posted(one, 1)).toEqual(["On Slack."]);
  await send(two.message("ann", "Hi")());
  expect(await posted(two, 1)).toEqual(["On Telegram."]);
});
