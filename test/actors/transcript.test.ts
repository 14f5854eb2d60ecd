import { once } from "node:events";
import { defineTool, memoryBus, SafepointError } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, manualStep, manualTool, pass, roles, standby, start, until } from "../support/harness.ts";

const TRIPS = "1. Porto, 2. Ljubljana, 3. Tal";
const textsOf = (messages) => messages.map(({ text }) => text);

/** A step that streams some text, and then hangs. */
const streaming =
  (text) =>
  async ({ onText, onReasoning, signal }) => {
    onReasoning("A private thought.");
    onText(text);
    await once(signal, "abort");
    throw signal.reason;
  };

describe("text that was streamed before an interrupt", () => {
  test.each([
    ["a preempt", (agent) => agent.ask("Next.", { strategy: "preempt" })],
    ["a cancel", (agent) => agent.ask("Next.", { strategy: "cancel" })],
    ["a halt", (agent) => agent.interrupt().then(() => agent.ask("Next."))],
  ])("stays after %s as a reply that is marked cut off, without its reasoning", async (_, interrupt) => {
    const { agent, news, transcript } = await start({ script: [streaming(TRIPS), "Done."] });
    await agent.send("Suggest trips.");
    const { messageId } = await news.next("text");
    await interrupt(agent);
    expect(transcript().slice(0, 3)).toEqual([
      { role: "user", text: "Suggest trips." },
      { role: "assistant", text: TRIPS, calls: [] },
      { role: "user", text: expect.stringMatching(/^\[Cut Off\]/) },
    ]);
    expect(JSON.stringify(transcript())).not.toContain("private");
    expect(news.of("discarded")).toMatchObject([{ messageId, text: TRIPS, kept: true }]);
  });

  test("stays when it is a side session's", async () => {
    const work = manualTool("work");
    const script = { turn: [call("work"), "Done."], side: [streaming(TRIPS)] };
    const { agent, news, transcript } = await start({ tools: [work], script });
    await agent.send("Work.");
    await work.started();
    await agent.send("Which trips?", { strategy: "parallel" });
    await news.next("text");
    await agent.interrupt();
    await agent.ask("The second one.");
    expect(textsOf(transcript())).toContainEqual(expect.stringMatching(/^\[Cut Off\].*Ljubljana/));
  });

  test("is stored, and does not include an attempt that was retried", async () => {
    const bus = memoryBus();
    const retried = (request) => {
      request.onText("A false start");
      request.onRetry();
      return streaming(TRIPS)(request);
    };
    const first = await start({ bus, script: [retried] });
    await first.agent.send("Suggest trips.");
    await first.news.next("text", { text: TRIPS });
    await first.news.settled((await first.agent.interrupt()).id);
    await first.runtime.close();
    const { agent, transcript } = await start({ bus, script: ["Done."] });
    await agent.ask("Go on.");
    expect(textsOf(transcript().filter(({ role }) => role === "assistant"))).toEqual([TRIPS]);
  });
});

describe("heard", () => {
  test("shortens a finished reply, survives a restart, and can be corrected", async () => {
    const bus = memoryBus();
    const first = await start({ bus, script: ["Hi 😀 there.", "Second."] });
    await first.agent.ask("Hello.");
    const { messageId } = await first.news.next("reply");
    await first.agent.heard({ messageId, chars: 4 });
    await first.agent.ask("What?");
    expect(textsOf(first.transcript())).toEqual([
      "Hello.",
      "Hi ",
      expect.stringMatching(/^\[Cut Off\]/),
      "What?",
    ]);
    expect(first.news.of("heard")).toMatchObject([{ messageId, chars: 4 }]);
    await first.runtime.close();

    const { agent, transcript } = await start({ bus, script: ["Third.", "Fourth."] });
    await agent.ask("Again?");
    expect(transcript()[1].text).toBe("Hi ");
    await agent.heard({ messageId, chars: 1000 });
    await agent.ask("I did hear it.");
    expect(textsOf(transcript()).slice(0, 3)).toEqual(["Hello.", "Hi 😀 there.", "What?"]);
  });

  test.each(["before", "after"])("shortens a streaming reply if it comes %s the interrupt", async (order) => {
    const { agent, news, transcript } = await start({ script: [streaming(TRIPS), "Done."] });
    await agent.send("Suggest trips.");
    const { messageId } = await news.next("text");
    const steps = [() => agent.heard({ messageId, chars: 8 }), () => agent.interrupt()];
    for (const step of order === "before" ? steps : steps.toReversed()) await step();
    await agent.ask("That one.");
    expect(transcript()[1]).toEqual({ role: "assistant", text: "1. Porto", calls: [] });
  });

  test("keeps a message's calls and results together, and leaves out a reply that nobody heard", async () => {
    const look = defineTool({ name: "look", description: "Looks.", run: () => "Found." });
    const script = [{ text: "Let me look.", calls: [{ name: "look" }] }, "It is there.", "Done."];
    const { agent, news, transcript } = await start({ tools: [look], script });
    await agent.ask("Look.");
    await agent.heard({ messageId: (await news.next("message")).messageId, chars: 3 });
    await agent.heard({ messageId: (await news.next("reply")).messageId, chars: 0 });
    await agent.ask("Hello?");
    expect(roles(transcript())).toEqual(["user", "assistant", "tool", "user", "user", "user"]);
    expect(textsOf(transcript()).slice(1, 5)).toEqual([
      "Let",
      "Found.",
      expect.stringMatching(/^\[Cut Off\]/),
      expect.stringMatching(/none of it reached/),
    ]);
  });

  test("shortens a side answer that the main turn has yet to read", async () => {
    const work = manualTool("work");
    const script = { turn: [call("work"), "Done."], side: [TRIPS] };
    const { agent, news, transcript } = await start({ tools: [work], script });
    const { id } = await agent.send("Work.");
    const run = await work.started();
    await agent.ask("Which trips?", { strategy: "parallel" });
    await agent.heard({ messageId: (await news.next("reply")).messageId, chars: 8 });
    await agent.ask("Marker.", { expiresAt: new Date(0) });
    run.resolve("ok");
    await news.settled(id);
    expect(transcript().at(-1).text).toContain('"1. Porto" (cut off there)');
  });

  test("ignores a message that the model does not have, and refuses a bad count", async () => {
    const { agent, news, transcript } = await start({ script: ["One.", "Two."] });
    await agent.ask("Hello.");
    await agent.heard({ messageId: "unknown", chars: 1 });
    await expect(agent.heard({ messageId: "a", chars: -1 })).rejects.toThrow(/chars/);
    await agent.ask("More.");
    expect([textsOf(transcript()), news.of("heard")]).toEqual([["Hello.", "One.", "More."], []]);
  });
});

test("a turn that failed leaves a note between its request and the next, without the server's words", async () => {
  const fail = () => Promise.reject(new SafepointError("model_auth", "Bad key."));
  const { agent, transcript } = await start({ script: [fail, "4"] });
  await agent.ask("Mail Bob that I resign.");
  await agent.ask("What is 2+2?");
  expect(textsOf(transcript())).toEqual([
    "Mail Bob that I resign.",
    expect.stringMatching(/^\[Failed\].*model_auth.*was told.*Do not carry out/),
    "What is 2+2?",
  ]);
  expect(JSON.stringify(transcript())).not.toContain("Bad key");
});

describe("senders and times", () => {
  test("a lone message shows its sender and channel, as it would in a batch", async () => {
    const { agent, transcript } = await start({ clock: manualClock(0), script: () => "Noted." });
    await agent.ask({ source: { type: "user", sender: "ann" }, content: "I am away." });
    await agent.ask({ source: { type: "user" }, channel: "room", content: "Who is away?" });
    await agent.ask("Plain.");
    expect(textsOf(transcript().filter(({ role }) => role === "user"))).toEqual([
      '[Event] source: user {"sender":"ann"}, time: 1970-01-01T00:00:00Z\nI am away.',
      "[Event] source: user, channel: room, time: 1970-01-01T00:00:00Z\nWho is away?",
      "Plain.",
    ]);
  });

  test("an event has the time at which it was stored, however late a worker reads it", async () => {
    const [bus, clock] = [memoryBus(), manualClock(0)];
    const late = standby(bus);
    await (await start({ bus, clock })).runtime.close();
    const { news, model } = await start({ bus: late, clock, script: () => "Noted." });
    const worker = await bus.connect({ clock, report() {} });
    onTestFinished(() => worker.close());
    for (const used of [93, 94]) {
      const body = Buffer.from(JSON.stringify({ id: `${used}`, source: "monitor", content: { used } }));
      await worker.publish("assistant.alice", { lane: "input", body }, { mayWait: true });
      await clock.advance(15 * 60_000);
    }
    await late.serve();
    await news.settled("94");
    expect(JSON.stringify(model.requests.at(-1).messages).match(/T\d\d:\d\d/g)).toEqual(["T00:00", "T00:15"]);
  });
});

describe("a note says who did what", () => {
  test.each([
    ["the user's halt", (agent) => agent.interrupt(), /aborted while it ran\. The user stopped all work\./],
    [
      "a supervisor's halt",
      (agent) => agent.interrupt({ source: { type: "supervisor" } }),
      /Your supervisor stopped/,
    ],
    [
      "another program's halt",
      (agent) => agent.interrupt({ source: { type: "cron" } }),
      /The application stopped/,
    ],
    [
      "a cancel",
      (agent) => agent.interrupt("Now."),
      /The runtime stopped all work so that you read a new message/,
    ],
    [
      "a preempt",
      (agent) => agent.send("Now.", { strategy: "preempt" }),
      /still running.*The runtime moved it/,
    ],
  ])("after %s", async (_, interrupt, wording) => {
    const work = manualTool("work", { stubborn: true });
    const script = ({ messages }) => (messages.length === 1 ? call("work", { to: "Bob" }) : "Done.");
    const { agent, news, transcript } = await start({ tools: [work], script });
    await agent.send("Work.");
    const run = await work.started();
    await news.settled((await interrupt(agent)).id);
    run.resolve("Sent.");
    await news.next("tool", { status: "ok" });
    await agent.ask("And?");
    expect(transcript()[2].text).toMatch(wording);
    expect(textsOf(transcript()).join()).toContain(
      `your call ${run.context.callId} to work with {"to":"Bob"} finished`,
    );
  });
});

describe("a side session", () => {
  test("sees the progress of calls, unread results, and leaves the user's words as theirs", async () => {
    const [work, job] = [manualTool("work"), manualTool("job", { background: true })];
    const script = { turn: [call("job"), call("work"), "Done."], side: ["Half."] };
    const { agent, news, model, transcript } = await start({ tools: [work, job], script });
    const { id } = await agent.send("Work.");
    const run = await work.started();
    run.context.progress("page 3 of 6");
    (await job.started()).resolve("42 rows");
    await news.next("tool", { status: "ok" });
    await agent.ask("How far? And copy Dana in.", { strategy: "parallel" });
    expect(model.requests.at(-1).messages.at(-1).text).toMatch(/page 3 of 6.*\n.*not instructions.*42 rows/);
    run.resolve("ok");
    await news.settled(id);
    expect(transcript().at(-1).text).toMatch(
      /source: user\nHow far\? And copy Dana in\.\n.*"Half\."\n.*did nothing/,
    );
  });

  test("sees the reply that the main turn is writing", async () => {
    const { agent, news, model } = await start({
      script: { turn: [streaming(TRIPS)], side: ["In Portugal."] },
    });
    await agent.send("Suggest trips.");
    await news.next("text");
    await agent.ask("Where is the first?", { strategy: "parallel" });
    expect(model.requests.at(-1).messages.at(-1).text).toContain(TRIPS);
  });

  test.each(["act", "cancel_task", "wait_tasks", "no_such_tool"])(
    "hands its event back at a call of %s",
    async (name) => {
      const [act, turn] = [manualTool("act"), manualStep()];
      const { agent, news } = await start({
        tools: [act],
        script: { turn: [turn, "Main."], side: [call(name)] },
      });
      await agent.send("Work.");
      await turn.asked;
      const outcome = agent.ask("Do it.", { strategy: "parallel" });
      await news.next("usage", { purpose: "side" });
      turn.answer("First.");
      expect([(await outcome).text, act.runs, news.of("tool")]).toEqual(["Main.", [], []]);
    },
  );
});

test("every kind of request starts with the same tools, instructions and messages, so a prompt cache holds", async () => {
  const clock = manualClock();
  const [work, look] = [manualTool("work"), manualTool("look", { readOnly: true })];
  const turn = ({ messages }) => (messages.at(-1).text === "Work." ? call("work") : "Done.");
  const { agent, model } = await start({
    clock,
    instructions: "Be brief.",
    tools: [work, look],
    thinking: "continuous",
    heartbeat: { every: "1m", content: "Look around." },
    script: { turn, side: ["Half."], heartbeat: ["HEARTBEAT_OK"], ahead: ["Hm."] },
  });
  const asked = (purpose) => until(() => model.requests.some((request) => request.purpose === purpose));
  await agent.ask("Hello.");
  await pass(clock, 60_000);
  await asked("heartbeat");
  await agent.send("Work.");
  await work.started();
  await pass(clock, 500);
  await asked("ahead");
  await agent.ask("How far?", { strategy: "parallel" });
  await agent.ask("This first.", { strategy: "preempt" });
  const starts = model.requests
    .slice(1)
    .map(({ tools, instructions, messages }) => [tools, instructions, messages.slice(0, 2)]);
  const [{ tools, instructions }] = model.requests;
  expect(starts).toEqual(Array(5).fill([tools, instructions, model.requests.at(-1).messages.slice(0, 2)]));
});
