import { memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { call, manualStep, mortal, start, until } from "../../support/harness.ts";
import { connect, desk, listed, text, use } from "./servers.ts";

async function working({ script = [], clock, ...options } = {}) {
  const site = await desk([listed("work")]);
  const server = await connect({ url: site.url, ...options });
  const started = await start({ clock, tools: server.tools, script: [call("work"), ...script] });
  await started.agent.send("Go.");
  return { ...started, site, server };
}

test("a cancel sends notifications/cancelled for that request", async () => {
  const { agent, site, transcript } = await working({ script: ["Stopped."] });
  const run = await site.started();
  await agent.ask("Never mind.", { strategy: "cancel" });
  await until(() => run.signal.aborted);
  expect(site.of("notifications/cancelled")).toMatchObject([{ params: { requestId: run.requestId } }]);
  expect(transcript().find(({ role }) => role === "tool").text).toContain("may already have taken effect");
});

test("a preempt cancels nothing, progress shows on the task, and the result comes late", async () => {
  const { agent, site, news, transcript } = await working({ script: ["Sunny.", "Done."] });
  const run = await site.started();
  await agent.ask("First, the weather.", { strategy: "preempt" });
  for (let progress = 1; progress <= 200; progress++) {
    const params = { progressToken: run._meta.progressToken, progress, total: 200, message: "Copying" };
    await run.sendNotification({ method: "notifications/progress", params });
  }
  await until(async () => (await agent.status()).tasks[0].progress === "Copying (200/200)");
  expect(news.of("progress").length).toBeLessThan(100);
  run.resolve(text("All copied."));
  await news.next("reply", { text: "Done." });
  expect(transcript().at(-1).text).toContain("All copied.");
  expect(site.of("notifications/cancelled")).toEqual([]);
});

test("a call outlasts the SDK's minute", async () => {
  const site = await desk([listed("work")]);
  const server = await connect({ url: site.url });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const stop = new AbortController();
  const result = server.tool("work").run({}, { signal: stop.signal });
  await vi.advanceTimersByTimeAsync(86_400_000);
  vi.useRealTimers();
  (await site.started()).resolve(text("Done."));
  expect(await result).toBe("Done.");
  stop.abort();
  await server.close();
  expect(site.of("notifications/cancelled")).toEqual([]);
});

test("timeoutMs cancels the call", async () => {
  const clock = manualClock();
  const { site, news, transcript } = await working({
    clock,
    timeoutMs: { work: 100 },
    script: ["Too slow."],
  });
  await site.started();
  await clock.advance(100);
  await news.next("reply");
  await until(() => site.of("notifications/cancelled").length);
  expect(transcript().at(-1).text).toContain("timed out after 0.1 s");
});

test.each([[true], [["work"]], [({ tool }, { address }) => tool === "work" && address.name === "alice"]])(
  "with needsApproval: %s, a call waits for a person",
  async (needsApproval) => {
    const { agent, site, news } = await working({ needsApproval });
    const { callId } = await news.next("approval");
    expect(site.runs).toEqual([]);
    await agent.approve({ callId, approved: true });
    await site.started();
  },
);

describe.each([true, false])("with trusted: %s", (trusted) => {
  test(`the gate ${trusted ? "lets through" : "holds"} a tool with readOnlyHint`, async () => {
    const site = await desk([listed("look", { annotations: { readOnlyHint: true } })]);
    const server = await connect({ url: site.url, trusted });
    const [think, router] = [manualStep(), manualStep()];
    const script = { turn: [think, "Ok."], router: [router] };
    const { agent, news, transcript } = await start({ tools: server.tools, script });
    await agent.send("Go.");
    await think.asked;
    await agent.send("Not that one.");
    await router.asked;
    think.answer(call("look"));
    await (trusted ? site.started() : until(async () => (await agent.status()).calls.length));
    await agent.status();
    router.answer("cancel");
    await news.next("reply");
    expect(site.runs).toHaveLength(trusted ? 1 : 0);
    expect(transcript().find(({ role }) => role === "tool").text).toMatch(
      trusted ? /aborted/ : /never started/,
    );
  });

  test.each(["readOnlyHint", "idempotentHint"])(
    `after a crash, a call with %s ${trusted ? "runs again" : "has an unknown outcome"}`,
    async (hint) => {
      const answer = (run) => (site.runs.length > 1 ? text("Seen.") : run.promise);
      const site = await desk([listed("look", { annotations: { [hint]: true } })], { answer });
      const tools = async () => (await connect({ url: site.url, trusted })).tools;
      const life = mortal(memoryBus());
      await (await start({ bus: life, tools: await tools(), script: [call("look")] })).agent.send("Go.");
      await site.started();
      await life.kill();
      const { turns, transcript } = await start({ bus: life.bus, tools: await tools(), script: ["Ok."] });
      await until(() => turns().length);
      expect(transcript().at(-1).text).toMatch(trusted ? /^Seen/ : /^Outcome unknown/);
      expect(site.runs).toHaveLength(trusted ? 2 : 1);
    },
  );
});

describe("a result", () => {
  const base64 = (said) => Buffer.from(said).toString("base64");
  const answering = async (answer) => connect({ url: (await desk([listed("get")], { answer })).url });

  test.each([
    [{ structuredContent: { a: 1 } }, '{"a":1}'],
    [{ ...text('{ "a": 1 }'), structuredContent: { a: 1 } }, '{ "a": 1 }'],
    [{ ...text("One row."), structuredContent: { a: 1 } }, 'One row.\n{"a":1}'],
    [{ content: [] }, "(no output)"],
    [{ ...text("No such row."), isError: true }, "Error: No such row."],
    [
      { content: [{ type: "hologram" }, { type: "text", text: "Paid." }] },
      expect.stringMatching(/left out\.\)\nPaid\.$/),
    ],
  ])("%j reaches the model", async (result, expected) => {
    expect(await use(await answering(() => result), "get")).toEqual(expected);
  });

  test("that is a protocol error is given as the server's answer", async () => {
    const server = await answering(() =>
      Promise.reject(Object.assign(new Error("Quota spent"), { code: -32000 })),
    );
    expect(await use(server, "get")).toMatch(/answered with an error\..*Quota spent\.$/);
  });

  test("has its audio, blobs and odd images stored, and an image that is too large fails nothing", async () => {
    const content = [
      { type: "audio", mimeType: "audio/wav", data: base64("sound") },
      {
        type: "resource",
        resource: { uri: "file:///a/b.pdf?v=1", mimeType: "application/pdf", blob: base64("pdf") },
      },
      { type: "image", mimeType: "image/svg+xml", data: base64("<svg/>") },
      { type: "image", mimeType: "image/png", data: base64("x".repeat(101)) },
    ];
    const server = await answering(() => ({ content }));
    const opened = [];
    const tool = server.tool("get");
    async function run(input, context) {
      const said = await tool.run(input, context);
      for (const [, json] of said.matchAll(/^Attachment: (.*)/gm)) {
        const { name, mediaType, blob } = JSON.parse(json);
        opened.push([name, mediaType, Buffer.from(await context.open({ blob })).toString()]);
      }
      return said;
    }
    const limits = { attachmentBytes: 100 };
    const { agent, transcript } = await start({
      tools: [{ ...tool, run }],
      limits,
      script: [call("get"), "Ok."],
    });
    await agent.ask("Go.");
    expect(opened).toEqual([
      ["audio", "audio/wav", "sound"],
      ["b.pdf", "application/pdf", "pdf"],
      ["image", "image/svg+xml", "<svg/>"],
    ]);
    expect(transcript().at(-1).text).toMatch(/^Attachment: .*image\/png could not be kept/s);
  });
});
