import OpenAI from "openai";
import { createRuntime, defineAgent, memoryBus, openaiModel } from "safepoint";
import { manualClock, scriptedModel, strictServer } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { call, calls, manualStep, manualTool, peek, record, start, tap, until } from "../support/harness.ts";
import { freePort } from "../support/nats-server.ts";

const texts = (messages) => messages.map(({ text }) => text);

describe("bad configuration is refused, naming the fault", () => {
  const model = scriptedModel([]);
  test.each([
    [{ name: "a.b", model }, /name: expected/],
    [{ name: "a" }, /model: expected a model/],
    [{ name: "a", model, tool: [] }, /Unrecognized key: "tool"/],
    [{ name: "a", model, tools: [{ name: "x" }] }, /tools\.0: expected a tool made by defineTool/],
    [{ name: "a", model, tools: [manualTool("x"), manualTool("x")] }, /two tools are named x/],
    [{ name: "a", model, tools: [manualTool("list_tasks")] }, /built-in/],
    [{ name: "a", model, limits: { batchSize: 0 } }, /limits\.batchSize/],
  ])("in a definition (%#)", (definition, message) => {
    expect(() => defineAgent(definition)).toThrow(message);
  });

  test("in a runtime", async () => {
    await expect(createRuntime({ agents: [] })).rejects.toThrow(/bus: expected memoryBus/);
    const agents = [1, 2].map(() => ({ name: "a", model }));
    await expect(createRuntime({ agents, bus: memoryBus() })).rejects.toThrow(/Two agents are named a/);
  });
});

test.each([
  ["an empty message", "", undefined, /empty/],
  ["an unknown strategy", "Hi.", { strategy: "soon" }, /strategy: .*expected one of/],
  ["an unknown key", { content: "Hi.", urgent: true }, undefined, /"urgent"/],
  ["an invalid date", "Hi.", { expiresAt: new Date("nope") }, /expiresAt/],
  ["an attachment that is only a URL", "Hi.", { attachments: ["https://example.com"] }, /attachments\.0/],
  ["attachments that are no list", "Hi.", { attachments: {} }, /attachments: /],
  ["content with no JSON form", { content: { toJSON: () => JSON.parse("{") } }, undefined, /no JSON form/],
  ["an event over the limit", "x".repeat(2 ** 20 + 1), undefined, /limits\.eventBytes/],
])("send refuses %s at once", async (_, event, options, message) => {
  const { agent } = await start();
  await expect(agent.send(event, options)).rejects.toMatchObject({
    code: "invalid_event",
    message: expect.stringMatching(message),
  });
});

test("a string reaches the model as it was given, whether or not it needs an envelope", async () => {
  const given = [
    "Hi.",
    "Hi. \r\n",
    " Hi.",
    "\uFEFFHi.",
    '{"content":"Hi."}',
    ' {"a',
    "a\0b",
    "停止 🛑",
    "null",
  ];
  const { agent, transcript } = await start({ script: given.map(() => "Yes.") });
  for (const text of given) await agent.ask(text);
  expect(texts(transcript().filter(({ role }) => role === "user"))).toEqual(given);
});

test("pieces of text that come together are one delta, and none waits for a later piece", async () => {
  const think = manualStep();
  const { agent, news } = await start({ script: [think] });
  await agent.send("Count.");
  const { onText } = await think.asked;
  for (const piece of ["One, ", "two, "]) onText(piece);
  await news.next("text");
  onText("three.");
  await agent.interrupt();
  await news.next("discarded", { text: "One, two, three." });
  expect(news.of("text")).toMatchObject([
    { offset: 0, text: "One, two, " },
    { offset: 10, text: "three." },
  ]);
});

describe("a model that cannot answer fails the event, loses nothing, and leaves the agent working", () => {
  test.each([
    ["a wrong key", async ({ baseURL }) => ({ baseURL, apiKey: "sk-wrong-key-123456" }), "model_auth"],
    [
      "an unreachable server",
      async () => ({ baseURL: `http://127.0.0.1:${await freePort()}/v1`, apiKey: "sk-wrong-key-123456" }),
      "model_unreachable",
    ],
  ])("%s", async (_, broken, code) => {
    const server = await strictServer({
      models: { test: scriptedModel([({ messages }) => texts(messages).join()]) },
    });
    onTestFinished(() => server.close());
    let options = await broken(server);
    const { agent, news, bus } = await start({
      model: () => openaiModel({ client: new OpenAI(options), model: "test", retries: 0 }),
    });
    expect((await agent.ask("One.")).status).toBe("failed");
    expect(news.of("error")).toMatchObject([{ code }]);
    options = { baseURL: server.baseURL, apiKey: server.apiKey };
    expect(await agent.ask("Two.")).toEqual({
      status: "answered",
      text: expect.stringMatching(/^One\.,\[Failed\].*,Two\.$/),
    });
    const stored = await (await peek(bus)).journal("assistant.alice");
    expect(JSON.stringify(stored)).not.toMatch(/sk-/);
  });

  test("a model that never answers", async () => {
    const [clock, think] = [manualClock(), manualStep()];
    const { agent } = await start({ clock, script: [think] });
    const asked = agent.ask("One.");
    const { signal } = await think.asked;
    await clock.advance(3_600_000);
    expect([(await asked).status, signal.aborted]).toEqual(["failed", true]);
  });

  test("a reply that is all reasoning and runs out of room", async () => {
    const { agent } = await start({ script: [{ reasoning: "Hmm", truncated: true }] });
    expect(await agent.ask("One.")).toEqual({
      status: "failed",
      text: expect.stringMatching(/output limit/),
    });
  });

  test.each([
    [() => Promise.reject(new Error("no database")), /instructions function of assistant: no database/],
    [() => undefined, /instructions: .*expected string/],
  ])("an instructions function that fails (%#)", async (instructions, message) => {
    const { agent } = await start({ instructions });
    expect(await agent.ask("One.")).toEqual({ status: "failed", text: expect.stringMatching(message) });
  });
});

test("an option that is undefined leaves the envelope's own value", async () => {
  const { agent } = await start({ script: ["Ok."] });
  expect(await agent.send({ id: "mine", content: "Hi." }, { id: undefined })).toEqual({ id: "mine" });
});

test("whatever a model returns, the journal stays readable", async () => {
  const replies = [
    { text: "Ok.", calls: [], usage: { inputTokens: Number.NaN, outputTokens: 1 } },
    { text: 7 },
  ];
  const { agent, runtime, bus } = await start({ model: { generate: async () => replies.shift() } });
  expect([(await agent.ask("One.")).status, (await agent.ask("Two.")).text]).toEqual([
    "answered",
    expect.stringMatching(/no reply/),
  ]);
  await runtime.close();
  expect(await (await start({ bus })).agent.status()).toMatchObject({ state: "idle" });
});

test("a model that says nothing has not answered, and leaves no empty message", async () => {
  const { agent, transcript } = await start({ script: ["", "Hello."] });
  expect(await agent.ask("FYI.")).toEqual({ status: "failed", text: "The model sent an empty reply." });
  await agent.ask("Hi.");
  expect(texts(transcript())).toEqual(["FYI.", expect.stringMatching(/^\[Failed\]/), "Hi."]);
});

test("a listener, an inspector and a logger that throw harm no agent", async () => {
  let inspected = 0;
  const logged = [];
  const runtime = await createRuntime({
    agents: [{ name: "a", model: scriptedModel(() => "Fine.") }],
    bus: memoryBus(),
    inspect: () => inspected++ || JSON.parse("{"),
    logger: { error: (_, message) => logged.push(message) },
  });
  const agent = runtime.agent("a", "one");
  const listening = (async () => {
    for await (const news of agent.outputs()) {
      news.event.content = "changed";
      throw new Error("my bug");
    }
  })().catch(({ message }) => message);
  expect(await agent.ask("One.")).toEqual({ status: "answered", text: "Fine." });
  expect([await listening, logged.length, inspected > 5]).toEqual(["my bug", 1, true]);
  expect((await agent.history())[0].text).toBe("One.");
  await runtime.close();
});

describe("metadata", () => {
  test("is merged, picks the definition's parts, and is hidden from the model", async () => {
    const gold = manualTool("gold");
    const { agent, turns } = await start({
      script: () => "Ok.",
      instructions: async ({ address }) => `You serve ${address.name}.`,
      tools: ({ metadata }) => (metadata.plan === "premium" ? [gold] : []),
    });
    await agent.ask("One.", { metadata: { tenant: "acme", trial: true } });
    await agent.ask("Two.", { metadata: { plan: "premium", trial: null } });
    expect((await agent.status()).metadata).toEqual({ tenant: "acme", plan: "premium" });
    expect(turns().map(({ instructions, tools }) => [instructions, tools.length])).toEqual([
      ["You serve alice.", 0],
      ["You serve alice.", 5],
    ]);
    expect(JSON.stringify(turns())).not.toMatch(/acme|premium/);
  });

  test("cannot be set by a third party or a tool, and has a limit", async () => {
    const work = manualTool("work");
    const { agent, news } = await start({ tools: [work], script: [call("work")] });
    await agent.send({ source: { type: "email" }, content: "Hi.", metadata: { plan: "premium" } });
    (await work.started()).context.metadata.plan = "premium";
    const large = await agent.ask("Hi.", { metadata: { notes: "x".repeat(20_000) } });
    expect(large).toEqual({ status: "rejected", text: expect.stringMatching(/metadataBytes/) });
    expect([(await agent.status()).metadata, news.of("error")]).toMatchObject([
      {},
      [{ code: "invalid_event" }],
    ]);
    expect((await agent.status()).metadata).toEqual({});
  });
});

test("a signal ends the wait of ask, and not the work", async () => {
  const think = manualStep();
  const { agent } = await start({ script: [think] });
  const controller = new AbortController();
  const asked = agent.ask("Go.", { id: "a", signal: controller.signal });
  await think.asked;
  controller.abort(new Error("enough"));
  await expect(asked).rejects.toThrow("enough");
  think.answer("Done.");
  expect((await agent.ask("Go.", { id: "a" })).text).toBe("Done.");
});

test("an agent whose journal cannot be written aborts its jobs, and resumes by itself", async () => {
  let full = false;
  const errors = [];
  const bus = tap(memoryBus(), (lease) => ({
    append: (entry) => (full ? Promise.reject(new Error("disk full")) : lease.append(entry)),
  }));
  const work = manualTool("work");
  const { agent, news, transcript } = await start({
    bus,
    errors,
    router: false,
    tools: [work],
    script: [call("work"), "Ok.", "Ok.", "Ok."],
  });
  await agent.send("Go.");
  await news.next("tool");
  full = true;
  await agent.send("Kept.");
  await until(() => work.runs[0].signal.aborted);
  expect(errors).toMatchObject([
    { message: expect.stringMatching(/assistant\.alice has stopped here.*disk full/) },
  ]);
  full = false;
  await news.next("reply");
  await agent.ask("Again.");
  expect(texts(transcript()).join()).toMatch(/Go\..*Outcome unknown.*Kept\..*Again\./s);
});

describeBuses("a runtime", (createBus) => {
  test("refuses an unknown kind and a bad name, and leaves its agents working", async () => {
    const { runtime, agent } = await start({ bus: createBus(), script: ["Ok."] });
    const lost = runtime.agent("asistant", "alice");
    for (const act of [
      () => lost.send("Hi."),
      () => lost.ask("Hi."),
      lost.status,
      lost.history,
      () => lost.outputs().next(),
    ]) {
      await expect(act()).rejects.toMatchObject({
        code: "unknown_kind",
        message: expect.stringContaining("asistant"),
      });
    }
    expect(() => runtime.agent("assistant", "")).toThrow(/not an agent's name/);
    expect((await agent.ask("Hi.")).text).toBe("Ok.");
  });

  test("with no agents is a client, and keeps names of any spelling apart", async () => {
    const bus = createBus();
    await start({ bus, script: ({ messages }) => texts(messages).join() });
    const client = await createRuntime({ bus });
    const names = ["a", "a b", "a.b", "a%2Eb", "*", ">", "a\r\nb", "爱丽丝", "A", "a!"];
    const answers = await Promise.all(
      names.map((name) => client.agent("assistant", name).ask(`I am ${name}`)),
    );
    expect(texts(answers)).toEqual(names.map((name) => `I am ${name}`));
    await client.close();
    await expect(client.agent("assistant", "a").send("Hi.")).rejects.toMatchObject({ code: "closed" });
  });

  test("gives the model images, by URL and by bytes, in the order sent and after a restart", async () => {
    const bus = createBus();
    const first = await start({ bus, router: false, script: () => "Ok." });
    const data = Buffer.alloc(2_500_000, "picture");
    const attachments = [
      { mediaType: "image/png", data },
      { mediaType: "IMAGE/JPEG", url: "https://example.com/a.jpg" },
      { mediaType: "application/pdf", name: "a.pdf", data: Buffer.from("%PDF") },
    ];
    await Promise.all([first.agent.send("Look.", { attachments }), first.agent.ask("Then this.")]);
    await first.runtime.close();
    const { agent, transcript } = await start({ bus, script: ["Ok."] });
    await agent.ask("Again.");
    expect(transcript()[0].text).toMatch(/Look\..*Attachment: .*a\.pdf/s);
    expect(transcript()[0].images).toEqual([
      { url: `data:image/png;base64,${data.toString("base64")}` },
      { url: "https://example.com/a.jpg" },
    ]);
  });

  test("takes an event of nearly the largest size, whole", async () => {
    const bus = createBus();
    const [text, limits] = ["x".repeat(2 ** 20 - 200), { contextTokens: 1e7 }];
    const first = await start({ bus, limits, script: [`${text}${text}`] });
    expect((await first.agent.ask(text)).text).toHaveLength(2 * text.length);
    expect((await first.agent.history()).map((message) => message.text.length)).toEqual([
      text.length,
      2 * text.length,
    ]);
    await first.runtime.close();
    const { agent, transcript } = await start({ bus, limits, script: ["Ok."] });
    await agent.ask("Again.");
    expect(transcript()[0].text).toHaveLength(text.length);
  });

  test("lets an agent leave memory at rest, and loads all of it again, through snapshots", async () => {
    const bus = createBus();
    const { agent, transcript } = await start({
      bus,
      limits: { idleMs: 0 },
      script: ({ messages }) => `Answer ${messages.length}`,
    });
    const spy = await peek(bus);
    for (let turn = 0; turn < 60; turn++)
      await agent.ask(`Question ${turn}`, { id: `q${turn}`, metadata: { turn } });
    await until(async () => (await spy.askOwner("assistant.alice", {})) === undefined);
    const journal = await spy.journal("assistant.alice");
    expect([journal[0].snapshot, journal.length <= 65]).toEqual([true, true]);
    expect(await agent.status()).toMatchObject({ state: "idle", metadata: { turn: 59 } });
    expect((await agent.ask("Again.", { id: "q0" })).text).toBe("Answer 1");
    expect([(await agent.ask("Last.")).text, transcript()[0].text]).toEqual(["Answer 121", "Question 0"]);
  });

  test("pages through history, and resumes outputs from any point", async () => {
    const { agent, news } = await start({ bus: createBus(), script: () => "Ok." });
    for (let turn = 0; turn < 20; turn++) await agent.ask(`Question ${turn}`);
    const pages = [await agent.history({ limit: 7 })];
    while (pages[0].length > 0) pages.unshift(await agent.history({ limit: 7, before: pages[0][0].id }));
    expect(texts(pages.flat())).toEqual(
      Array.from({ length: 20 }, (_, turn) => [`Question ${turn}`, "Ok."]).flat(),
    );
    expect(pages.flat()[0]).toMatchObject({ id: 1, role: "user", at: expect.stringMatching(/^\d{4}-/) });
    await expect(agent.history({ limit: 0 })).rejects.toMatchObject({ code: "invalid_request" });

    const controller = new AbortController();
    const resumed = record(agent, { after: 33, signal: controller.signal });
    await resumed.settled((await agent.send("Live.")).id);
    await until(() => news.of("settled").length === 21);
    controller.abort();
    await resumed.done;
    expect(resumed.all.filter(({ seq }) => seq)).toEqual(news.all.filter(({ seq }) => seq > 33));
  });

  test("opens outputs() with the reply so far", async () => {
    const think = manualStep();
    const { agent, news } = await start({ bus: createBus(), script: [think] });
    await agent.send("Go.");
    const { onText } = await think.asked;
    onText("One ");
    await news.next("text");
    onText("two ");
    await until(() => news.of("text").length === 2);
    const reloaded = record(agent);
    await reloaded.next("state", { state: "thinking" });
    think.answer("One two three");
    const { messageId } = await reloaded.next("reply");
    expect(reloaded.of("text")).toMatchObject([
      { type: "text", messageId, offset: 0, text: "One two " },
      { type: "text", messageId, offset: 8, text: "three" },
    ]);
  });

  test("on close lets a running tool finish, and the next runtime goes on from there", async () => {
    const bus = createBus();
    const work = manualTool("work");
    const first = await start({ bus, tools: [work], script: [call("work")], limits: { closeMs: 60_000 } });
    const asked = first.agent.ask("Go.", { id: "go" }).catch(({ code }) => code);
    const run = await work.started();
    const closed = first.runtime.close();
    await new Promise(setImmediate);
    run.resolve("worked");
    await closed;
    expect([await asked, first.turns().length]).toEqual(["closed", 1]);
    const second = await start({ bus, tools: [work], script: [({ messages }) => messages.at(-1).text] });
    expect(await second.agent.ask("Go.", { id: "go" })).toEqual({ status: "answered", text: "worked" });
    expect(work.runs).toHaveLength(1);
  });

  test("after a restart runs safe calls again with their ids, and closes the others as unknown", async () => {
    const bus = createBus();
    const tools = [
      manualTool("pay"),
      manualTool("look", { readOnly: true }),
      manualTool("put", { idempotent: true }),
    ];
    const [pay, look, put] = tools;
    const first = await start({ bus, tools, script: [calls("pay", "look", "put")] });
    await first.agent.send("Go.");
    await first.news.next("tool", { name: "put" });
    await first.runtime.close();
    expect(pay.runs[0].signal.aborted).toBe(true);

    const { news, transcript } = await start({ bus, tools, script: ["Ok."] });
    for (const tool of [look, put]) (await tool.started(1)).resolve("again");
    await news.next("reply");
    expect(texts(transcript().slice(2))).toEqual([
      expect.stringMatching(/^Outcome unknown/),
      "again",
      "again",
    ]);
    expect([pay.runs.length, put.runs[1].context.callId]).toEqual([1, put.runs[0].context.callId]);
  });

  test("after a restart reads a halt that waited, before it resumes anything", async () => {
    const bus = createBus();
    const look = manualTool("look", { readOnly: true });
    const client = await createRuntime({ bus });
    onTestFinished(() => client.close());
    const first = await start({ bus, tools: [look], script: [call("look")] });
    await first.agent.send("Go.", { id: "go" });
    await look.started();
    await first.runtime.close();
    await client.agent("assistant", "alice").send("More.", { strategy: "parallel" });
    await client.agent("assistant", "alice").interrupt();

    const { agent, model, idle } = await start({ bus, tools: [look] });
    expect((await agent.ask("Go.", { id: "go" })).status).toBe("interrupted");
    await idle();
    expect([look.runs.length, model.requests]).toEqual([1, []]);
  });
});
