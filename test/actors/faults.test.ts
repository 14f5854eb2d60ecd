import { getEventListeners } from "node:events";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import OpenAI from "openai";
import { createRuntime, defineTool, memoryBus, openaiModel } from "safepoint";
import { manualClock, scriptedModel, strictServer } from "safepoint/simulator";
import { expect, onTestFinished, test, vi } from "vitest";
import { describeBuses } from "../support/buses.ts";
import {
  call,
  calls,
  deferred,
  manualStep,
  manualTool,
  roles,
  start,
  tap,
  until,
} from "../support/harness.ts";

// Faults that users of other agent runtimes have reported, in the trajectory and the queue.

async function overHttp(script, options) {
  const scripted = scriptedModel(script);
  const server = await strictServer({ models: { test: scripted } });
  onTestFinished(() => server.close());
  const client = new OpenAI({ baseURL: server.baseURL, apiKey: server.apiKey });
  return { server, scripted, model: openaiModel({ client, model: "test", ...options }) };
}

test("an interrupt after the fast call leaves it its result, and gives the slow one a single placeholder", async () => {
  const [slow, fast] = [manualTool("slow"), manualTool("fast")];
  const { agent, news, transcript } = await start({
    tools: [slow, fast],
    script: [calls("slow", "fast"), "Ok."],
  });
  await agent.send("Go.");
  (await fast.started()).resolve("fast result");
  await news.next("tool", { status: "ok" });
  await agent.interrupt("Never mind.");
  await news.next("reply");
  expect(transcript().filter(({ role }) => role === "tool")).toMatchObject([
    {
      callId: slow.runs[0].context.callId,
      text: expect.stringMatching(/aborted while it ran.*may already have taken effect/),
    },
    { callId: fast.runs[0].context.callId, text: "fast result" },
  ]);
});

test("an interrupt while arguments are half streamed leaves no call and no placeholder", async () => {
  const chunk = (delta, finish = null) =>
    `data: ${JSON.stringify({ choices: [{ delta, finish_reason: finish }] })}\n\n`;
  const half = { index: 0, id: "a", function: { name: "act", arguments: '{"to":"B' } };
  const bodies = [];
  const fetch = async (_, { body }) => {
    const first = bodies.push(JSON.parse(body)) === 1;
    const stream = new ReadableStream({
      start(controller) {
        controller.enqueue(
          Buffer.from(
            first ? chunk({ content: "Sending", tool_calls: [half] }) : chunk({ content: "Ok." }, "stop"),
          ),
        );
        if (!first) controller.close();
      },
    });
    return new Response(stream, { headers: { "content-type": "text/event-stream" } });
  };
  const act = manualTool("act");
  const model = openaiModel({
    client: new OpenAI({ apiKey: "key", baseURL: "http://127.0.0.1/v1", fetch }),
    model: "test",
  });
  const { agent, news } = await start({ tools: [act], model });
  await agent.send("Go.");
  await news.next("text");
  await agent.interrupt("Wait.");
  await news.next("reply");
  expect(bodies[1].messages).toEqual([
    { role: "user", content: "Go." },
    { role: "assistant", content: "Sending" },
    { role: "user", content: expect.stringMatching(/^\[Cut Off\]/) },
    { role: "user", content: "Wait." },
  ]);
  expect(act.runs).toEqual([]);
  expect(news.of("discarded")).toMatchObject([{ text: "Sending" }]);
});

test("a background notice between a call and its result follows the result", async () => {
  const [watch, work] = [manualTool("watch", { background: true }), manualTool("work")];
  const { agent, news, transcript } = await start({
    tools: [watch, work],
    script: [call("watch"), call("work"), "Ok."],
  });
  await agent.send("Go.");
  const run = await work.started();
  watch.runs[0].context.notify("disk is full");
  run.resolve("worked");
  await news.next("reply");
  expect(transcript().slice(3)).toMatchObject([
    { role: "assistant" },
    { role: "tool", text: "worked" },
    { role: "user", text: expect.stringMatching(/notice from your call.*disk is full/s) },
  ]);
});

test("a result that comes after its placeholder is a new event, and not a second tool message", async () => {
  const work = manualTool("work", { stubborn: true });
  const { agent, news, transcript } = await start({
    tools: [work],
    script: [call("work"), "Stopped.", "It went out."],
  });
  await agent.send("Go.");
  const run = await work.started();
  await agent.interrupt("Stop that.");
  await news.next("reply");
  run.resolve("sent");
  await news.next("reply", { text: "It went out." });
  expect(roles(transcript())).toEqual(["user", "assistant", "tool", "user", "assistant", "user"]);
  expect(transcript()[5].text).toMatch(
    new RegExp(
      `your call ${run.context.callId} to work .* finished, although it had been aborted.*"sent"`,
      "s",
    ),
  );
});

function stallable() {
  const control = { stall: undefined, writing: 0 };
  const bus = tap(memoryBus(), (lease) => ({
    async append(entry) {
      if (control.stall) control.writing++;
      await control.stall?.promise;
      return lease.append(entry);
    },
  }));
  return Object.assign(control, { bus });
}

test("three results that land during a slow journal write are all in the next request", async () => {
  const journal = stallable();
  const work = manualTool("work");
  const { agent, turns, transcript } = await start({
    bus: journal.bus,
    tools: [work],
    script: [calls("work", "work", "work"), "Ok."],
  });
  const asked = agent.ask("Go.");
  await work.started(2);
  journal.stall = deferred();
  work.runs[2].resolve("third");
  await until(() => journal.writing);
  work.runs[0].resolve("first");
  work.runs[1].resolve("second");
  await until(() => turns().length === 2);
  expect(
    transcript()
      .slice(2)
      .map(({ text }) => text),
  ).toEqual(["first", "second", "third"]);
  journal.stall.resolve();
  expect((await asked).status).toBe("answered");
});

test("an interrupt between taking an event off the queue and recording it leaves the event once", async () => {
  const journal = stallable();
  const [first, second] = [manualStep(), manualStep()];
  const { agent, news, transcript } = await start({
    bus: journal.bus,
    router: false,
    script: [first, second, "Ok."],
  });
  await agent.send("One.");
  await agent.send("Two.");
  await news.next("input", { seq: 2 });
  journal.stall = deferred();
  first.answer("Done one.");
  await second.asked;
  await agent.interrupt("Three.");
  await until(() => transcript().length === 4);
  journal.stall.resolve();
  await news.next("reply", { text: "Ok." });
  expect(transcript().map(({ text }) => text)).toEqual(["One.", "Done one.", "Two.", "Three."]);
});

test("no tool starts and no reply goes out before the journal has it, but an abort does not wait", async () => {
  const journal = stallable();
  const [act, think] = [manualTool("act"), manualStep()];
  const { agent, news } = await start({
    bus: journal.bus,
    tools: [act],
    script: [{ text: "Acting.", ...call("act") }, think],
  });
  journal.stall = deferred();
  await agent.send("Go.");
  await until(async () => (await agent.status()).calls.length === 1);
  expect([act.runs, news.all.filter(({ seq }) => seq)]).toEqual([[], []]);
  await agent.interrupt("Other.");
  const { signal } = await think.asked;
  await agent.interrupt();
  await until(() => signal.aborted);
  journal.stall.resolve();
  await news.next("stopped");
  expect(act.runs).toEqual([]);
});

describeBuses("a repeated id", (createBus) => {
  test("is delivered once, after it was consumed and after a restart", async () => {
    const bus = createBus();
    const first = await start({ bus, script: ["First answer."] });
    const answered = { status: "answered", text: "First answer." };
    expect(await Promise.all([1, 2].map(() => first.agent.ask("Hi.", { id: "a" })))).toEqual([
      answered,
      answered,
    ]);
    expect(await first.agent.ask("Hi again.", { id: "a" })).toEqual(answered);
    await first.runtime.close();

    const second = await start({ bus, script: ["Second answer."] });
    expect(await second.agent.ask("Hi once more.", { id: "a" })).toEqual(answered);
    await second.agent.ask("Next.");
    expect(second.transcript().map(({ text }) => text)).toEqual(["Hi.", "First answer.", "Next."]);
    expect(
      [...first.news.of("settled"), ...second.news.of("settled")].filter(({ id }) => id === "a"),
    ).toHaveLength(1);
  });
});

test("a model that goes silent is retried a few times, and one that trickles finishes", async () => {
  const clock = manualClock();
  const silent = ({ onText }) => {
    onText("Well");
    return deferred().promise;
  };
  const trickle = manualStep();
  const { model, scripted } = await overHttp([silent, silent, silent, trickle], {
    idleTimeoutMs: 1000,
    retries: 2,
  });
  const { agent, news } = await start({ model, clock });

  const failing = agent.ask("One.");
  for (const attempt of [1, 2, 3]) {
    await until(() => news.of("text").length === attempt);
    await clock.advance(1000);
    await until(() => news.of("discarded").length === attempt);
    if (attempt < 3) await clock.advance(clock.pending()[0]);
  }
  expect(await failing).toMatchObject({ status: "failed" });
  expect(news.of("error")).toMatchObject([{ code: "model_timeout" }]);

  const finishing = agent.ask("Two.");
  const { onText } = await trickle.asked;
  for (let chunk = 1; chunk <= 6; chunk++) {
    onText("a");
    await until(() => news.of("text").length === 3 + chunk);
    await clock.advance(500);
  }
  trickle.answer("aaaaaa");
  expect(await finishing).toEqual({ status: "answered", text: "aaaaaa" });
  scripted.assertDone();
});

test("a tool that ignores its signal and rejects much later causes no unhandled rejection, and wakes nobody", async () => {
  const unhandled = vi.fn();
  process.on("unhandledRejection", unhandled);
  onTestFinished(() => void process.off("unhandledRejection", unhandled));
  const clock = manualClock();
  const work = manualTool("work", { stubborn: true });
  const { agent, news, turns, runtime } = await start({
    clock,
    tools: [work],
    script: [calls("work", "work"), "Stopped."],
  });
  await agent.send("Go.");
  await work.started(1);
  await agent.interrupt("Stop that.");
  await news.next("reply");
  await clock.advance(60_000);
  work.runs[0].reject(new Error("late"));
  await news.next("tool", { status: "error" });
  await runtime.close();
  work.runs[1].reject(new Error("later than the runtime"));
  await new Promise(setImmediate);
  expect(unhandled).not.toHaveBeenCalled();
  expect(turns()).toHaveLength(2);
});

test("over 1,000 model calls by one agent, listeners, timers and the heap level off", {
  tags: "integration",
}, async () => {
  setFlagsFromString("--expose-gc");
  const gc = runInNewContext("gc");
  const clock = manualClock();
  const samples = [];
  const requests = [];
  let step = 0;
  const model = {
    async generate(request) {
      requests.push(new WeakRef(request.signal));
      if (++step % 500 === 0) {
        await new Promise(setImmediate);
        gc();
        const alive = requests.filter((signal) => signal.deref()).length;
        const listeners = getEventListeners(request.signal, "abort").length;
        samples.push({
          alive,
          listeners,
          timers: clock.pending().length,
          heap: process.memoryUsage().heapUsed,
        });
      }
      return step % 10
        ? { text: "", calls: [{ name: "work", arguments: "{}" }] }
        : { text: "Done.", calls: [] };
    },
  };
  const tools = [defineTool({ name: "work", description: "Works.", run: () => "ok" })];
  const runtime = await createRuntime({
    bus: memoryBus({ retainOutputs: 10 }),
    clock,
    agents: [{ name: "a", model, tools }],
  });
  while (step < 1000) await runtime.agent("a", "one").ask("Go.");
  await runtime.close();

  const [half, full] = samples;
  expect(full.alive).toBeLessThan(5);
  expect([full.listeners, full.timers]).toEqual([half.listeners, half.timers]);
  // What is left grows with the conversation: the trajectory and, on this bus, the journal.
  expect((full.heap - half.heap) / 500).toBeLessThan(10_000);
});

test("a person's message is read while agents go on chattering", async () => {
  let chatter;
  const { agent, turns } = await start({
    router: false,
    limits: { batchSize: 5 },
    script: async ({ messages }) => {
      if (messages.some(({ text }) => text.includes("Help me"))) return "Helping.";
      await chatter();
      return "Noted.";
    },
  });
  chatter = () =>
    Promise.all(Array.from({ length: 10 }, () => agent.send({ source: { type: "agent" }, content: "ping" })));
  await chatter();
  const before = turns().length;
  expect(await agent.ask("Help me")).toEqual({ status: "answered", text: "Helping." });
  const reading = turns().findIndex(({ messages }) => messages.at(-1).text.includes("Help me"));
  expect(reading - before).toBeLessThanOrEqual(5);
});
