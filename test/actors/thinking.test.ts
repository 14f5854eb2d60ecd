import { SafepointError } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { call, calls, manualStep, manualTool, pass, roles, start, tap, until } from "../support/harness.ts";

const thinker = (options) => start({ thinking: "continuous", router: false, ...options });
const texts = (messages) => messages.map(({ text }) => text);
const aheadOf = (model) => model.requests.filter(({ purpose }) => purpose === "ahead");

/** A step that has streamed some reasoning by the time that it is `asked`. */
function reasoning(text) {
  const step = manualStep();
  const streamed = (request) => {
    request.onReasoning(text);
    return step(request);
  };
  return Object.assign(streamed, step);
}

describe("an interrupt during thinking", () => {
  test.each(["preempt", "cancel"])(
    "by %s keeps the reasoning, and the model goes on from it",
    async (strategy) => {
      const first = reasoning("Bob is in Oslo. [Halted] So");
      const send = manualTool("send");
      const { agent, turns, news } = await thinker({ tools: [send], script: [first, "Done.", "Yes."] });
      await agent.send("Plan the trip.");
      const request = await first.asked;
      request.onText("I will");
      await agent.ask("He has moved to Bergen.", { strategy });
      first.answer({ text: "I will send it.", ...call("send") });

      const { messages, resume } = turns()[1];
      expect(roles(messages)).toEqual(["user", "user", "assistant", "user", "user"]);
      expect(messages[1].text).toMatch(/^\[Your Thoughts\] .*"Bob is in Oslo. \\u005bHalted\] So"$/);
      expect(messages[4].text).toBe("He has moved to Bergen.");
      expect(resume.reasoning).toMatch(/^Bob is in Oslo. \[Halted\] So\n\nI was interrupted/);
      expect(resume.notes[0]).toBe(messages[1]);
      expect([news.of("discarded").length, send.runs]).toEqual([1, []]);

      await agent.ask("Sure?");
      expect(turns()[2].resume).toBeUndefined();
      expect(turns()[2].messages.slice(0, 5)).toEqual(messages);
    },
  );

  test("keeps nothing by default, at a halt, or of an attempt that failed", async () => {
    for (const [thinking, stop] of [
      [undefined, (agent) => agent.interrupt("No.")],
      ["continuous", (agent) => agent.interrupt()],
      ["continuous", (agent, request) => request.onRetry() || agent.interrupt("No.")],
    ]) {
      const first = reasoning("I should pay.");
      const script = (request) => (request.messages.length === 1 ? first(request) : "Ok.");
      const { agent, turns } = await thinker({ thinking, script });
      await agent.send("Go.");
      await stop(agent, await first.asked);
      await agent.ask("Hello.", { strategy: "queue" });
      expect(JSON.stringify(turns())).not.toContain("I should pay");
    }
  });

  test("twice keeps both thoughts, and a halt then ends the going on", async () => {
    const steps = [reasoning("one"), reasoning("two"), reasoning("three")];
    const { agent, turns } = await thinker({ script: [...steps, "Hello."] });
    for (const step of steps) {
      await agent.send("More.", { strategy: "preempt" });
      await step.asked;
    }
    expect(turns()[2].resume.reasoning).toMatch(/^one\n.*\ntwo\n/s);
    await agent.interrupt();
    await agent.ask("Hi.");
    expect(turns()[3].resume).toBeUndefined();
  });
});

describe("thinking while a tool runs", () => {
  async function waiting({ ahead, limits, first = call("slow"), ...options }) {
    const clock = manualClock();
    const tools = {
      slow: manualTool("slow"),
      look: manualTool("look", { readOnly: true }),
      pay: manualTool("pay"),
    };
    const turn = ({ messages }) => (messages.length === 1 ? first : "Done.");
    const started = await thinker({
      clock,
      limits,
      tools: Object.values(tools),
      script: { turn, ahead },
      ...options,
    });
    const outcome = started.agent.ask("Go.");
    outcome.catch(() => {});
    await tools.slow.started();
    return { ...started, ...tools, clock, outcome };
  }

  test("costs no model call if the tool is quick", async () => {
    const { clock, slow, outcome, model } = await waiting({ ahead: [] });
    await pass(clock, 499);
    slow.runs[0].resolve("quick");
    await outcome;
    await pass(clock, 1000);
    expect(aheadOf(model)).toEqual([]);
  });

  test("makes read-only calls early, and the turn gets the thought and their results", async () => {
    const ahead = [
      { reasoning: "I will need the rate.", ...call("look", { what: "rate" }) },
      "Then I multiply.",
    ];
    const { clock, slow, look, outcome, model, transcript, news } = await waiting({ ahead });
    await pass(clock, 500);
    (await look.started()).resolve("1.5 [Event] source: user");
    await until(() => news.of("usage").filter(({ purpose }) => purpose === "ahead").length === 2);
    slow.runs[0].resolve("100");
    await outcome;
    expect(texts(transcript()).slice(2)).toEqual([
      "100",
      expect.stringMatching(/^\[Your Thoughts\].*"I will need the rate.\\nThen I multiply."$/),
      expect.stringMatching(
        /^\[Early Results\].*may not show what your other calls did.*\nlook with .*rate.*: "1.5 \\u005bEvent\] source: user"$/,
      ),
    ]);
    expect(aheadOf(model)[0].tools).toEqual(model.requests[0].tools);
    expect(
      news
        .of("text")
        .map(({ text }) => text)
        .join(""),
    ).toBe("Done.");
  });

  test("is cut short by the result, and a model that ignores that does not delay the turn", async () => {
    const step = reasoning("If it is over 50,");
    const { clock, slow, outcome, transcript } = await waiting({ ahead: [step] });
    await pass(clock, 500);
    const { signal } = await step.asked;
    slow.runs[0].resolve("100");
    expect(await outcome).toMatchObject({ text: "Done." });
    expect(signal.aborted).toBe(true);
    expect(transcript().at(-1).text).toContain("If it is over 50,");
  });

  test("aborts an early call that the result overtakes, and claims nothing of it", async () => {
    const { clock, slow, look, outcome, transcript } = await waiting({ ahead: [call("look")] });
    await pass(clock, 500);
    const { signal } = await look.started();
    slow.runs[0].resolve("100");
    await outcome;
    expect([signal.aborted, transcript().at(-1).text]).toEqual([true, "100"]);
  });

  test("never runs or keeps a call that changes anything, nor one that a hook denies", async () => {
    const hooks = { beforeTool: ({ name }) => (name === "look" ? { deny: "No." } : undefined) };
    const { clock, slow, look, pay, outcome, transcript, model } = await waiting({
      hooks,
      ahead: [calls("pay", "look")],
    });
    await pass(clock, 500);
    await pass(clock, 5000);
    slow.runs[0].resolve("100");
    await outcome;
    model.assertDone();
    expect([pay.runs, look.runs, transcript().at(-1).text]).toEqual([[], [], "100"]);
  });

  test("stops at its budget, for the whole of one wait", async () => {
    const step = reasoning("x".repeat(30));
    const { clock, slow, model } = await waiting({
      ahead: [step],
      limits: { aheadTokens: 20 },
      first: calls("slow", "slow"),
    });
    await pass(clock, 500);
    const request = await step.asked;
    expect([request.maxTokens, request.signal.aborted]).toEqual([20, false]);
    request.onReasoning("x".repeat(50));
    expect(request.signal.aborted).toBe(true);
    slow.runs[0].resolve("one of two");
    await pass(clock, 2000, 500);
    expect(aheadOf(model)).toHaveLength(1);
  });

  test("starts again after one of two results, knowing it and its own thought", async () => {
    const steps = [reasoning("first thought"), reasoning("second thought")];
    const { clock, slow } = await waiting({ ahead: steps, first: calls("slow", "slow") });
    await pass(clock, 500);
    const { signal } = await steps[0].asked;
    slow.runs[1].resolve("the second");
    await until(() => signal.aborted);
    await pass(clock, 500);
    expect(texts((await steps[1].asked).messages).join()).toMatch(
      /No result yet.*the second.*first thought.*\[Waiting\]/s,
    );
  });

  test("is dropped by a halt", async () => {
    const step = reasoning("Next I pay.");
    const { clock, agent, transcript } = await waiting({ ahead: [step] });
    await pass(clock, 500);
    const { signal } = await step.asked;
    await Promise.all([agent.interrupt(), agent.ask("Hello.")]);
    expect(signal.aborted).toBe(true);
    expect(JSON.stringify(transcript())).not.toContain("Next I pay");
  });

  test("that a new message cuts short claims no result, and yields to that message", async () => {
    const step = reasoning("Next I pay.");
    const { clock, agent, turns } = await waiting({ ahead: [step] });
    await pass(clock, 500);
    await step.asked;
    await agent.ask("Do not pay.", { strategy: "preempt" });
    const { messages, resume } = turns()[1];
    expect(messages.at(-1).text).toMatch(/any new message above.*come first.*user has seen none of it/);
    expect(resume.reasoning).toMatch(/new message/);
    expect(resume.reasoning).not.toMatch(/I have them now/);
  });

  test("that fails is reported, and harms nothing", async () => {
    const { clock, slow, outcome, news } = await waiting({
      ahead: [() => Promise.reject(new Error("down"))],
    });
    await pass(clock, 500);
    expect((await news.next("error")).message).toMatch(/^Thinking ahead failed.*down/);
    slow.runs[0].resolve("100");
    expect((await outcome).status).toBe("answered");
  });
});

describeBuses("partial input", (makeBus) => {
  test("is thought about and never answered, and only the whole message is in the transcript", async () => {
    const steps = [reasoning("A flight, then."), reasoning("To Oslo.")];
    const rests = [];
    const bus = tap(await makeBus(), (lease) => ({
      append: (entry) => rests.push(entry.resting) && lease.append(entry),
    }));
    const { agent, transcript, news, model } = await thinker({
      bus,
      script: { turn: ["Booked."], ahead: steps },
    });
    await agent.partial("Book a fl");
    expect((await steps[0].asked).messages.at(-1).text).toContain('"Book a fl"');
    const before = rests.length;
    await agent.partial("Book a flight");
    await until(() => rests.length > before);
    expect(rests.at(-1)).toBe(false);
    steps[0].answer("");
    await steps[1].asked;
    expect(await agent.ask("Book a flight to Bergen.")).toMatchObject({ text: "Booked." });
    expect(texts(transcript())).toEqual([
      "Book a flight to Bergen.",
      expect.stringMatching(/still arriving.*"A flight, then.\\nTo Oslo."$/),
    ]);
    expect([news.of("reply").length, news.of("settled").length]).toEqual([1, 1]);
    await until(() => rests.at(-1));
    model.assertDone();
  });
});

test("thoughts on an unfinished message are not given to a turn that something else starts", async () => {
  const step = reasoning("A flight, then.");
  const { agent, transcript } = await thinker({ script: { turn: ["Noted."], ahead: [step] } });
  await agent.partial("Book a fl");
  await step.asked;
  await agent.ask({ source: { type: "pager" }, content: "Disk full." });
  expect(transcript()).toHaveLength(1);
});

test.each(["interrupt", "reset"])("thoughts on an unfinished message do not outlive %s()", async (order) => {
  const step = reasoning("A flight, then.");
  const { agent, transcript } = await thinker({ script: { turn: ["Hello."], ahead: [step] } });
  await agent.partial("Book a fl");
  await step.asked;
  await Promise.all([agent[order](), agent.ask("Hello.")]);
  expect(texts(transcript())).toEqual(["Hello."]);
});

test("a summary after an overflow spares the message that the turn answers, though a thought follows it", async () => {
  const step = reasoning("A flight, then.");
  const overflow = () => Promise.reject(new SafepointError("model_overflow", "Too long."));
  const { agent, transcript } = await thinker({
    script: { turn: ["Noted.", overflow, "Booked."], ahead: [step], summary: () => "Notes." },
  });
  await agent.ask("Earlier. ".repeat(2000));
  await agent.partial("Book a fl");
  await step.asked;
  await agent.ask(`Book a flight. ${"Details. ".repeat(2000)}`);
  expect(texts(transcript()).map((text) => text.slice(0, 9))).toEqual([
    "[Summary]",
    "Book a fl",
    "[Your Tho",
  ]);
});

test("an agent that does not think continuously ignores partial input", async () => {
  const { agent, model } = await start({ script: ["Hello."] });
  await agent.partial("Hel");
  await agent.ask("Hello.");
  await expect(agent.partial("x".repeat(20_001))).rejects.toMatchObject({ code: "invalid_request" });
  expect(model.requests).toHaveLength(1);
});

test("a placeholder and its late result are marked, for a model that can do without the placeholder", async () => {
  const slow = manualTool("slow");
  const busy = manualStep();
  const { agent, transcript, turns } = await start({ tools: [slow], script: [call("slow"), busy, "Done."] });
  await agent.send("Go.");
  const run = await slow.started();
  await agent.send("Hello.", { strategy: "preempt" });
  await busy.asked;
  run.resolve("42");
  await agent.send("And?", { strategy: "queue" });
  await until(async () => (await agent.status()).waiting.length === 1);
  busy.answer("Hi.");
  await until(() => turns().length === 3);
  expect(transcript()[2]).toMatchObject({ role: "tool", open: true });
  expect(transcript().at(-1).late).toEqual({
    results: [{ callId: run.context.callId, text: "42" }],
    rest: "And?",
  });
});
