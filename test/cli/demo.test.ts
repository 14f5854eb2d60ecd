import { readFileSync } from "node:fs";
import { PassThrough } from "node:stream";
import { scriptedModel, strictServer } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { OFFICE } from "../../cli/demo/office.ts";
import { playScenes } from "../../cli/demo/play.ts";
import { SCENES } from "../../cli/demo/scenes.ts";
import { createPrinter } from "../../cli/view/printer.ts";
import { routerPrompt } from "../../machines/router-prompt.ts";
import { call } from "../support/harness.ts";
import { inRepo, useBuild } from "./project.ts";

const project = useBuild();

async function modelServer(script, options) {
  const server = await strictServer({ models: { test: scriptedModel(script) }, ...options });
  onTestFinished(() => server.close());
  return { server, env: { OPENAI_MODEL: "test", OPENAI_BASE_URL: server.baseURL } };
}

test("the scenes pass with half an environment, which gets a hint, and with --scripted", async () => {
  const { server, env } = await modelServer([]);
  const { run } = project();
  const [half, forced] = await Promise.all([
    run("demo", { env: { OPENAI_MODEL: "test" } }),
    run("demo --scripted --json", { env }),
  ]);
  expect(half.stderr).toMatch(/^.*also set OPENAI_API_KEY or OPENAI_BASE_URL\.\n$/);
  expect(half.stdout).toMatch(/model is scripted.*state +interrupted.*4 of 4 scenes passed/s);

  const gate = forced.json
    .filter(({ scene }) => scene === 4)
    .map((news) => news.state ?? news.status ?? news.type);
  expect(gate.join(" ")).toContain("input message tool-running note verdict skipped");
  expect(forced.json.at(-1)).toEqual({ type: "summary", passed: 4, failed: 0 });
  expect([half.code, forced.code, forced.stderr, server.requests]).toEqual([0, 0, "", []]);
});

/** The scene with a router that gives another verdict, at the same moment. */
const misrouted = (scene, verdict) => ({
  ...scene,
  setUp(stage) {
    const parts = scene.setUp(stage);
    const generate = async (request) => {
      const reply = await parts.model.generate(request);
      return request.purpose === "router" ? { ...reply, text: verdict } : reply;
    };
    return { ...parts, model: { ...parts.model, generate } };
  },
});

test.each([
  ["whose claim is false", misrouted(SCENES[3], "queue"), undefined, "The mail was sent to bob@example.com."],
  ["that is stuck", misrouted(SCENES[0], "queue"), 500, "The scene did not end within 0.5 s."],
])("a scene %s fails the demo", async (_, scene, patienceMs, problem) => {
  const output = new PassThrough();
  expect(await playScenes([scene], createPrinter({ json: false, output }), patienceMs)).toBe(1);
  expect(output.read().toString()).toContain(`FAILED: ${problem}`);
});

test("the tour's router judges the new message, and not the work before it", async () => {
  const work = { requests: ["First, the weather.", "How far are you?"], writing: true, calls: [] };
  const judge = async (message) =>
    (await OFFICE[0].model.generate({ ...routerPrompt(work, message), onText() {} })).text;
  const messages = ["And a hotel.", "Rome instead.", `How far? ${"Tell me. ".repeat(30)}`];
  expect(await Promise.all(messages.map(judge))).toEqual(["queue", "preempt", "parallel"]);
});

test("with a base URL and no key it chats with a real assistant, whose tools work", async () => {
  const script = [
    call("clock"),
    call("wait", { seconds: 0 }),
    call("countdown", { seconds: 300 }),
    "Started.",
  ];
  const { server, env } = await modelServer(script, { apiKey: "none" });
  const { code, stdout } = await project().run("demo", { env, input: "Go\n" });
  expect(stdout).toMatch(/clock returned: .*\d\d:\d\d.*wait returned.*countdown goes on.*agent +Started\./s);
  expect(server.rejections).toEqual([]);
  expect(code).toBe(0);
});

test("the key reaches the server, and a wrong one is an error that does not show it", async () => {
  const { server, env } = await modelServer(["Hello."]);
  const chat = (key) => project().run("demo", { env: { ...env, OPENAI_API_KEY: key }, input: "Hi\n" });
  const [right, wrong] = await Promise.all([chat(server.apiKey), chat("sk-wrong-key")]);
  expect(right).toMatchObject({ code: 0, stdout: expect.stringMatching(/agent +Hello\./) });
  expect(wrong).toMatchObject({ code: 3, stdout: expect.stringMatching(/error .*key/) });
  expect(wrong.stdout + wrong.stderr).not.toContain("sk-wrong-key");
});

test("the example can be served, and says what it needs", async () => {
  const { env } = await modelServer([call("clock"), "It is noon."], { apiKey: "none" });
  const files = { "assistant.ts": readFileSync(inRepo("examples/assistant.ts")) };
  const { serve, run } = project({ files });
  expect((await run("serve assistant.ts")).stderr).toContain("set OPENAI_MODEL");
  await serve("assistant.ts", { env });
  expect((await run("send assistant alice --wait Time?")).stdout).toBe("It is noon.\n");
});
