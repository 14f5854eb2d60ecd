import { connect, headers } from "nats";
import { createRuntime, natsBus } from "safepoint";
import { describe, expect, onTestFinished, test } from "vitest";
import { describeNats } from "../support/buses.ts";
import { call, manualStep, manualTool, start, until } from "../support/harness.ts";
import { freePort, hasNats, NATS, startNats } from "../support/nats-server.ts";

describeNats("a plain client", (server) => {
  let count = 0;

  async function wired(options) {
    const namespace = `wire${++count}`;
    const started = await start({ bus: server.bus({ namespace }), ...options });
    const nats = await connect({ servers: server.url() });
    onTestFinished(() => nats.close());
    const subject = (verb, agent = "assistant.alice") => `${namespace}.agent.${verb}.${agent}`;
    const request = async (verb, body = "", agent = undefined) =>
      (
        await nats.request(subject(verb, agent), typeof body === "string" ? body : JSON.stringify(body), {
          timeout: 30_000,
        })
      ).json();
    const hear = (verb) => {
      const heard = [];
      nats.subscribe(subject(verb), { callback: (_, message) => heard.push(message.json()) });
      return heard;
    };
    return { ...started, nats, subject, request, hear };
  }

  test("asks, and reads status, history, outputs and deltas", async () => {
    const { request, hear } = await wired({ script: ["Hello there.", "Again."] });
    const [outputs, deltas] = [hear("output"), hear("delta")];
    expect(await request("status")).toMatchObject({ state: "idle" });
    const answer = { status: "answered", text: "Hello there." };
    expect(await request("ask", { id: "a b", content: "Hi." })).toEqual(answer);
    expect(await request("ask", { id: "a b", content: "Hi." })).toEqual(answer);
    expect(outputs.map(({ seq, type }) => [seq, type])).toEqual([
      [1, "input"],
      [2, "usage"],
      [3, "reply"],
      [4, "settled"],
    ]);
    const { messageId, turnId } = outputs[2];
    expect(deltas).toEqual([
      { type: "state", state: "thinking" },
      { type: "text", messageId, turnId, answers: ["a b"], offset: 0, text: "Hello there." },
      { type: "state", state: "idle" },
    ]);
    expect(await request("ask", "Plain text.")).toEqual({ status: "answered", text: "Again." });
    expect(await request("history", { limit: 1, before: 5 })).toMatchObject([
      { role: "assistant", text: "Hello there." },
    ]);
    expect(await request("history", "ten")).toEqual({
      error: { code: "invalid_request", message: expect.stringMatching(/JSON/) },
    });
  });

  test("may write null for a key that it leaves out, and is told of a body that is not UTF-8", async () => {
    const { nats, subject, request } = await wired({ script: [] });
    expect(await request("history", '{"before":null,"limit":5}')).toEqual([]);
    for (const verb of ["answer", "partial"]) {
      const reply = await nats.request(subject(verb), Buffer.from('{"id":"a","text":"Grüße"}', "latin1"), {
        timeout: 30_000,
      });
      expect(reply.json().error).toEqual({ code: "invalid_request", message: "The body is not UTF-8 text." });
    }
  });

  test("gets JetStream's receipt, whose sequence names an event that has no id", async () => {
    const { request, news } = await wired({ script: ["Ok."] });
    const { seq } = await request("input", "Hi.");
    expect(await news.settled(`inbox:${seq}`)).toMatchObject({ status: "answered" });
  });

  test("sees a bad envelope rejected, with the events behind it untouched", async () => {
    const { nats, subject, request, news } = await wired({ script: ["Ok."], limits: { eventBytes: 100 } });
    for (const body of ['{"content"', '{"id":"x","contnet":"a"}', "x".repeat(101)])
      nats.publish(subject("input"), body);
    expect(await request("ask", '{"content":"a","strategy":"now"}')).toEqual({
      status: "rejected",
      text: expect.stringMatching(/strategy/),
    });
    expect(await request("ask", { id: "x", content: "Mended." })).toEqual({
      status: "answered",
      text: "Ok.",
    });
    await until(() => news.of("settled").length === 5);
    expect(news.of("settled").slice(0, 3)).toMatchObject(
      [/not JSON/, /"contnet"/, /eventBytes/].map((text) => ({
        status: "rejected",
        text: expect.stringMatching(text),
      })),
    );
  });

  test.each([
    ["an empty body", "", "answered"],
    ["a bad body", "{oops", "rejected"],
  ])("halts with %s on the interrupt subject", async (_, body, status) => {
    const work = manualTool("work");
    const { nats, subject, news, turns, idle } = await wired({ tools: [work], script: [call("work")] });
    nats.publish(subject("input"), "Go.");
    const { signal } = await work.started();
    nats.publish(subject("interrupt"), body);
    await news.next("stopped");
    await idle();
    expect([signal.aborted, turns().length]).toEqual([true, 1]);
    expect(
      news
        .of("settled")
        .map((output) => output.status)
        .sort(),
    ).toEqual([status, "interrupted"].sort());
  });

  test("keeps its order across the two subjects", async () => {
    const { nats, subject, news } = await wired({ router: false, script: () => "Ok." });
    const ids = Array.from({ length: 200 }, (_, index) => `e${index}`);
    for (const [index, id] of ids.entries())
      nats.publish(subject(index % 7 ? "input" : "interrupt"), JSON.stringify({ id, content: id }));
    await until(() => news.of("settled").length === ids.length);
    expect(news.of("input").map(({ id }) => id)).toEqual(ids);
  });

  test("is told how to spell a name, and gets no responder for an unknown kind", async () => {
    const { request } = await wired({ script: ["Ok."] });
    expect(await request("ask", "Hi.", "assistant.a%2eb")).toEqual({
      status: "rejected",
      text: expect.stringContaining("assistant.a%2Eb"),
    });
    expect(await request("ask", "Hi.", "assistant.a%2Eb")).toMatchObject({ status: "answered" });
    await expect(request("input", "Hi.", "nobody.alice")).rejects.toMatchObject({ code: "503" });
  });

  test.each(["*", ">"])("reaches nobody, and reads nothing, with the name %s", async (name) => {
    const errors = [];
    const { request } = await wired({ errors, script: () => "Ok." });
    await request("ask", "A secret.");
    await request("interrupt", "", `assistant.${name}`);
    expect(await request("history", "", `assistant.${name}`)).toMatchObject({
      error: { code: "invalid_address" },
    });
    expect(await until(() => errors[0])).toMatchObject({ code: "invalid_address" });
    expect(await request("ask", "Hi.", "assistant.bob")).toMatchObject({ status: "answered" });
  });

  test("cannot spoil a journal with a stray message", async () => {
    const { nats, request, subject, runtime } = await wired({
      limits: { idleMs: 0 },
      script: ({ messages }) => `${messages.length}`,
    });
    await request("ask", "One.");
    const owner = subject("owner").replace(".agent.", ".safepoint.");
    await until(() =>
      nats.request(owner, '{"type":"question","question":{}}').then(
        () => false,
        () => true,
      ),
    );
    await nats.request(subject("journal").replace(".agent.", ".safepoint."), '{"stream":"x","seq":1}', {
      timeout: 30_000,
    });
    expect(await runtime.agent("assistant", "alice").ask("Two.")).toEqual({ status: "answered", text: "3" });
  });

  test("harms nobody with a header that the client library refuses to read", async () => {
    const { agent, nats, subject, news } = await wired({ script: () => "Yes." });
    await agent.ask("One.");
    const illegal = Object.assign(headers(), { encode: () => Buffer.from("NATS/1.0\r\nbad key: x\r\n\r\n") });
    nats.publish(subject("input"), '{"id":"odd","content":"Two."}', { headers: illegal });
    // A worker that had lost its connection over this would have logged that, and so failed the test.
    expect(await news.settled("odd")).toMatchObject({ status: "answered" });
    expect(await agent.ask("Three.")).toMatchObject({ status: "answered" });
  });

  test("may lend its connection, which is left open", async () => {
    const connection = await connect({ servers: server.url() });
    const { agent, runtime } = await start({
      bus: natsBus({ connection, namespace: "lent" }),
      script: ["Ok."],
    });
    await agent.ask("Hi.");
    await runtime.close();
    expect([connection.isClosed(), connection.protocol.subscriptions.size()]).toEqual([false, 1]);
    await connection.close();
  });
});

describe.skipIf(!hasNats)(`a troubled server, ${NATS}`, () => {
  async function running(options) {
    const server = await startNats(options);
    onTestFinished(() => server.stop());
    return server;
  }
  const failure = (options) =>
    createRuntime({ bus: natsBus(options) }).then(
      (runtime) => runtime.close(),
      (error) => error,
    );

  test("that is not there is named, without the password", async () => {
    const address = `127.0.0.1:${await freePort()}`;
    const { code, message } = await failure({ servers: `nats://me:hunter2,more@${address}` });
    expect([code, message.includes(address), message.includes("hunter2")]).toEqual([
      "bus_unreachable",
      true,
      false,
    ]);
  });

  test("without JetStream says how to turn it on", async () => {
    const { url } = await running({ jetstream: false });
    expect((await failure({ servers: url })).message).toMatch(/without JetStream.*-js/);
  });

  test("that wants a password takes it as an option or in the URL, and refuses a wrong one", async () => {
    const { url } = await running({ config: 'authorization { user: me, password: "p@ss" }' });
    expect(await failure({ servers: url, user: "me", pass: "p@ss" })).toBeUndefined();
    expect(await failure({ servers: `nats://me:p%40ss@${url}` })).toBeUndefined();
    expect((await failure({ servers: url, user: "me", pass: "no" })).message).toMatch(
      /Authorization.*credentials/,
    );
  });

  test("that drops a message still gets it before the next", async () => {
    const connection = await connect({ servers: (await running()).url });
    onTestFinished(() => connection.close());
    const { agent, news } = await start({ bus: natsBus({ connection }), script: () => manualStep()() });
    const publish = connection.publish.bind(connection);
    let dropped = 0;
    connection.publish = (subject, ...rest) =>
      subject.startsWith("agent.input") && !dropped++ ? undefined : publish(subject, ...rest);
    await Promise.all([agent.send("Send the mail.", { id: "mail" }), agent.interrupt()]);
    expect([(await news.settled("mail")).status, dropped]).toEqual(["interrupted", 2]);
  });

  test("that is killed and restarted mid-turn loses nothing", async () => {
    const server = await running();
    const think = manualStep();
    const errors = [];
    const { agent, news, turns } = await start({
      bus: natsBus({ servers: server.url }),
      errors,
      router: false,
      script: [think, "Two."],
    });
    const first = agent.ask("One?");
    await news.next("input");
    await server.kill();
    think.answer("One.");
    const second = agent.ask("Two?");
    await server.start();
    expect([(await first).text, (await second).text, turns().length]).toEqual(["One.", "Two.", 2]);
    await until(() => news.of("settled").length === 2);
    expect(news.all.flatMap(({ seq }) => seq ?? [])).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
    expect(errors).toMatchObject([{ code: "bus_unreachable" }]);
  });
});

test("natsBus needs to be told where to connect", () => {
  expect(() => natsBus({})).toThrow(/either servers or connection/);
  expect(() => natsBus({ servers: "127.0.0.1", namespace: "a.b" })).toThrow(/namespace/);
});
