import { defineTool, memoryBus } from "safepoint";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { family } from "../support/family.ts";
import { call, manualStep, manualTool, mortal, record, start, until } from "../support/harness.ts";

const tool = (name, options = {}) =>
  defineTool({ name, description: name, input: z.looseObject({}), run: () => `${name} done`, ...options });
const texts = (messages) => messages.map(({ text }) => text);
const all = (messages) => JSON.stringify(messages);
const say = (agent, id) => agent.ask(id, { id });
const echo = ({ messages }) => `re ${messages.at(-1).text}`;
const echoes = (count) => Array(count).fill(echo);

describeBuses("A conversation", (bus) => {
  test("is rewound to just before an event, whose id then gets a new outcome", async () => {
    const { agent, transcript, news } = await start({ bus: bus(), script: ["A", "B", "C", "B again"] });
    for (const id of ["a", "b", "c"]) await say(agent, id);
    const before = transcript(1);
    await agent.rewind({ before: "b" });
    expect(await say(agent, "b")).toMatchObject({ status: "answered", text: "B again" });
    expect(transcript()).toEqual(before);
    expect(texts(await agent.history())).toEqual(["a", "A", "b", "B again"]);
    expect(await news.next("rewind")).toMatchObject({ before: "b", ids: ["b", "c"] });
  });

  test("keeps racing rewinds and asks in order", async () => {
    const step = manualStep();
    const { agent, transcript } = await start({ bus: bus(), script: ["A", step, "new"], router: false });
    await say(agent, "a");
    const old = say(agent, "b");
    await step.asked;
    const results = await Promise.allSettled([
      agent.rewind({ before: "a" }),
      agent.rewind({ before: "b" }),
      say(agent, "b"),
      old,
    ]);
    expect(results).toMatchObject([
      { status: "fulfilled" },
      { reason: { code: "invalid_request" } },
      { value: { text: "new" } },
      { value: { status: "interrupted" } },
    ]);
    expect(texts(transcript())).toEqual(["b"]);
  });

  test("is forked with its metadata, history and attachments, and outlives its source", async () => {
    const { agent, transcript, runtime } = await start({ bus: bus(), script: ["A", "B", "C"] });
    const attachments = [{ mediaType: "image/png", data: Buffer.from("picture") }];
    await agent.ask("a", { id: "a", attachments, metadata: { tenant: 7 } });
    await say(agent, "b");
    const copy = await agent.fork({ name: "branch", before: "b" });
    expect(texts(await agent.history())).toEqual(["a", "A", "b", "B"]);
    await expect(agent.fork({ name: "branch" })).rejects.toThrow(/exists/);
    await agent.delete();
    expect(texts(await copy.history())).toEqual(["a", "A"]);
    expect(await say(copy, "a")).toMatchObject({ text: "A" });
    expect(await say(copy, "b")).toMatchObject({ text: "C" });
    expect(transcript()).toEqual(transcript(1));
    expect(transcript()[0].images).toHaveLength(1);
    expect((await copy.status()).metadata).toEqual({ tenant: 7 });
    expect(await runtime.list({ kind: "assistant" })).toEqual([copy.address]);
  });

  test("of several megabytes is seeded, forked and rewound", async () => {
    const { agent, transcript } = await start({ bus: bus(), script: ["ok"] });
    const messages = Array.from({ length: 12 }, (_, index) => ({
      role: index % 2 ? "assistant" : "user",
      id: `m${index}`,
      text: index < 2 ? `short ${index}` : "x".repeat(200_000),
    }));
    await agent.seed({ messages });
    const copy = await agent.fork({ name: "branch" });
    expect(texts(await copy.history())).toEqual(texts(messages));
    await copy.rewind({ before: "m2" });
    await say(copy, "next");
    expect(texts(transcript())).toEqual(["short 0", "short 1", "next"]);
  });
});

test("the model is told of the dropped calls that can change things, after a second rewind too", async () => {
  const { agent, transcript } = await start({
    tools: [tool("mail"), tool("look", { readOnly: true })],
    script: ["A", call("look"), call("mail", { to: "bob [Halted]" }), "Sent.", ...echoes(3)],
  });
  await say(agent, "a");
  await say(agent, "b");
  for (const before of ["b", "b", "a"]) {
    await agent.rewind({ before });
    await say(agent, before);
    const seen = all(transcript());
    expect(seen.match(/mail done/g)).toHaveLength(1);
    expect(seen).toMatch(/still stands.*bob/);
    expect(seen).not.toMatch(/look|Sent|\[Halted/);
  }
});

test("a dropped call that succeeds late is noted, wakes nobody, and is in no list", async () => {
  const mail = manualTool("mail", { stubborn: true, background: true });
  const { agent, transcript, news, turns } = await start({
    tools: [mail],
    script: [call("mail", { to: "bob" }), "Started.", ...echoes(2)],
  });
  await say(agent, "a");
  await agent.rewind({ before: "a" });
  expect((await agent.status()).tasks).toEqual([]);
  await say(agent, "b");
  expect(all(transcript())).toMatch(/bob.*may have taken effect/);
  mail.runs[0].resolve("receipt");
  await news.next("tool", { status: "ok" });
  await agent.rewind({ before: "b" });
  expect(turns()).toHaveLength(3);
  await say(agent, "c");
  expect(all(transcript())).toMatch(/succeeded.*receipt/);
  expect(texts(await agent.history())).toEqual(["c", "re c"]);
});

test.each([
  ["a call that can change things", {}, [expect.stringMatching(/"work".*has taken effect/), "b"]],
  ["a read-only call", { readOnly: true }, ["b"]],
])("after a reset, the late result of %s shows at most that it took effect", async (_, options, expected) => {
  const work = manualTool("work", { stubborn: true, ...options });
  const { agent, transcript, news } = await start({
    tools: [work],
    script: [call("work", { x: "private" }), "B"],
  });
  await agent.send("private");
  await work.started();
  await agent.reset();
  expect((await agent.status()).tasks).toEqual([]);
  work.runs[0].resolve("private");
  await news.next("tool", { status: "ok" });
  await say(agent, "b");
  expect(texts(transcript())).toEqual(expected);
  expect(all(transcript())).not.toMatch(/private/);
});

test("after a reset, news of a deferred task shows only that it took effect", async () => {
  const dial = tool("dial", { background: true, run: (_, { defer }) => defer() });
  const { agent, transcript, news } = await start({ tools: [dial], script: [call("dial"), "Calling.", "B"] });
  await say(agent, "a");
  const { callId } = await news.next("tool");
  await agent.reset();
  await agent.ask({ task: callId, content: "private" });
  await agent.ask({ task: { id: callId, status: "completed" }, content: "private" });
  await say(agent, "b");
  expect(texts(transcript())).toEqual([expect.stringMatching(/"dial".*has taken effect/), "b"]);
});

test("a reply to an earlier event stays, though it came after the dropped event had arrived", async () => {
  const step = manualStep();
  const { agent, transcript, news } = await start({ script: [step, "BC", "D"], router: false });
  await agent.send("a");
  await step.asked;
  await agent.send("b", { id: "b" });
  await agent.send("c", { id: "c" });
  await news.next("input", { id: "c" });
  step.answer("A");
  await news.settled("c");
  await agent.rewind({ before: "c" });
  await say(agent, "d");
  expect(texts(transcript())).toEqual(["a", "A", "b", "d"]);
  const pages = [];
  for (let page = await agent.history({ limit: 1 }); page[0]; ) {
    pages.unshift(page[0]);
    page = await agent.history({ limit: 1, before: page[0].id });
  }
  expect(texts(pages)).toEqual(["a", "b", "A", "d", "D"]);
});

test("a rewind to a queued event halts the work, even from behind a full queue", async () => {
  const work = manualTool("work");
  const { agent, transcript } = await start({
    tools: [work],
    script: [call("work"), "ok"],
    router: false,
    limits: { queueSize: 2 },
  });
  await agent.send("a");
  await work.started();
  for (const id of ["q1", "q2", "q3", "q4"]) await agent.send(id, { id });
  await agent.rewind({ before: "q1" });
  expect(work.runs[0].signal.aborted).toBe(true);
  await say(agent, "next");
  expect(
    transcript()
      .slice(0, 3)
      .map(({ role }) => role),
  ).toEqual(["user", "assistant", "tool"]);
  expect(all(transcript())).not.toMatch(/"q\d|\\nq\d/);
});

test("a side answer goes with its question, and an earlier one stays", async () => {
  const work = manualTool("work");
  const { agent, transcript, news } = await start({
    tools: [work],
    script: { turn: [call("work"), "A", "ok"], side: ["first answer", "second answer"] },
  });
  await agent.send("a", { id: "a" });
  await work.started();
  await agent.ask("one?", { id: "one", strategy: "parallel" });
  await agent.ask("two?", { id: "two", strategy: "parallel" });
  work.runs[0].resolve("worked");
  await news.settled("a");
  await agent.rewind({ before: "two" });
  await say(agent, "next");
  for (const seen of [all(transcript()), all(await agent.history())]) {
    expect(seen).toMatch(/first answer/);
    expect(seen).toMatch(/worked/);
    expect(seen).not.toMatch(/two\?|second answer/);
  }
});

test("the model learns how a task from before the cut has ended", async () => {
  const job = manualTool("job", { background: true, readOnly: true });
  const { agent, transcript, news } = await start({
    tools: [job],
    script: [call("job"), "Started.", "B", "It ended.", "ok"],
  });
  await say(agent, "a");
  await say(agent, "b");
  job.runs[0].resolve("forty-two");
  await news.next("reply", { text: "It ended." });
  await agent.rewind({ before: "b" });
  await say(agent, "c");
  expect(all(transcript())).toMatch(/no longer run.*forty-two/);
});

test("a rewind to an event that was replaced unread keeps the trajectory before it as it was", async () => {
  const { agent, transcript } = await start({ script: ["A", "C"] });
  await say(agent, "a");
  await agent.ask("reading", { strategy: "record" });
  for (const id of ["b1", "b2"]) await agent.send(id, { id, replaces: "b", waitMs: 60_000 });
  await agent.rewind({ before: "b1" });
  await say(agent, "c");
  expect(texts(transcript())).toEqual(["a", "A", expect.stringMatching(/Recorded.*\nreading/), "c"]);
});

test("a dropped answer to a question does not come back as its result", async () => {
  const { agent, transcript, news } = await start({
    messaging: {},
    script: [call("ask_user", { question: "Which colour?" }), "I have asked.", "Noted.", "ok"],
  });
  await say(agent, "a");
  await agent.ask("crimson", { id: "b" });
  expect(await news.next("input", { id: "b" })).toHaveProperty("question");
  await agent.rewind({ before: "b" });
  await say(agent, "c");
  expect(all([transcript(), await agent.history()])).not.toMatch(/crimson/);
});

test("an approval that a rewind has closed is not shown as waiting", async () => {
  const { agent, news } = await start({
    tools: [tool("pay", { needsApproval: true })],
    script: [call("pay"), "B"],
    router: false,
  });
  await agent.send("a");
  await news.next("approval");
  await say(agent, "b");
  await agent.rewind({ before: "b" });
  expect((await agent.history()).map(({ role }) => role)).not.toContain("approval");
});

test("text that was streaming is dropped with its turn", async () => {
  const stream = ({ onText }) => new Promise(() => onText("half a rep"));
  const { agent, news, transcript } = await start({ script: [stream, "B"] });
  await agent.send("a", { id: "a" });
  await news.next("text");
  await agent.rewind({ before: "a" });
  await say(agent, "b");
  expect(texts(await agent.history())).toEqual(["b", "B"]);
  expect(texts(transcript())).toEqual(["b"]);
});

test("an event that a summary has replaced is rewound to from the stored outputs", async () => {
  const turn = ({ messages }) => (messages.at(-1).text === "a" ? call("mail", { to: "bob" }) : "fine");
  const { agent, transcript } = await start({
    tools: [tool("mail")],
    script: { turn, summary: () => "the summary" },
    limits: { contextTokens: 4000 },
  });
  await say(agent, "a");
  await say(agent, "b");
  const before = transcript();
  for (let index = 0; index < 8; index++) await agent.ask("long ".repeat(400));
  expect(all(transcript())).toMatch(/the summary/);
  await agent.rewind({ before: "b" });
  await say(agent, "b");
  expect(transcript()).toEqual(before);
});

describe.each([
  ["a rewind", (agent, before) => agent.rewind({ before }).then(() => agent)],
  ["a fork", (agent, before) => agent.fork({ name: "copy", before })],
])("%s", (_, goBack) => {
  async function halted() {
    const [work, step] = [manualTool("work"), manualStep()];
    const started = await start({
      tools: [work, tool("look", { readOnly: true })],
      script: { turn: [call("work"), "Hi."], side: [{ text: "Side words.", ...call("look") }, step] },
    });
    const { agent, news } = started;
    await agent.send("a", { id: "a" });
    await work.started();
    await agent.send("q", { id: "q", strategy: "parallel" });
    (await step.asked).onText("Side draft");
    await news.next("text", { text: "Side draft" });
    await agent.send("b", { id: "b", strategy: "queue" });
    await agent.interrupt();
    await news.settled("b");
    return started;
  }

  test.each([
    ["q", null],
    ["b", ["Side draft", "Side words"]],
  ])("to before %s keeps a side session's text only with its event", async (before, kept) => {
    const { agent, transcript } = await halted();
    const back = await goBack(agent, before);
    await say(back, "c");
    for (const seen of [transcript(), await back.history()])
      expect(
        all(seen)
          .match(/Side (draft|words)/g)
          ?.sort() ?? null,
      ).toEqual(kept);
  });

  test("still tells the model that an earlier event was halted", async () => {
    const { agent, transcript } = await halted();
    await say(await goBack(agent, "b"), "c");
    expect(texts(transcript()).at(-2)).toMatch(/^\[Halted]/);
  });
});

describe("a rewind from the stored outputs", () => {
  /** Returns the transcript after such a rewind, to just after what `play` has done. */
  async function rebuilt({ turn, side, tools }, play, reach = (agent) => agent) {
    const steps = [...turn];
    const script = {
      turn: (request) => (steps.shift() ?? (() => "fine"))(request),
      side,
      summary: () => "Notes.",
    };
    const started = await start({ tools, script, router: false, limits: { contextTokens: 4000 } });
    await play(started);
    await say(started.agent, "b");
    const agent = await reach(started.agent);
    for (let index = 0; index < 8; index++) await agent.ask("long ".repeat(400));
    expect(all(started.transcript())).toMatch(/Notes/);
    await agent.rewind({ before: "b" });
    await say(agent, "b");
    return started.transcript();
  }

  test.each([
    ["the agent", undefined],
    ["a fork", (agent) => agent.fork({ name: "copy" })],
  ])("of %s keeps what a side session said, and how much of it was heard", async (_, reach) => {
    const [step, last] = [manualStep(), manualStep()];
    const side = [{ text: "Let me look.", ...call("look") }, last];
    const play = async ({ agent, news }) => {
      await agent.send("a", { id: "a" });
      await step.asked;
      const asked = agent.ask("How far?", { strategy: "parallel" });
      await last.asked;
      step.answer(call("mail"));
      await news.settled("a");
      last.answer("Not far at all.");
      await asked;
      await agent.heard({ messageId: (await news.next("reply", { parallel: true })).messageId, chars: 7 });
    };
    const tools = [tool("mail"), tool("look", { readOnly: true })];
    const transcript = await rebuilt({ turn: [step], side, tools }, play, reach);
    expect(texts(transcript).join("\n")).toMatch(/"Not far" \(cut off.*Let me look/s);
    expect(texts(transcript.filter(({ role }) => role === "assistant"))).toEqual(["", "fine"]);
  });

  test("keeps the denial of a call, and the text beside it", async () => {
    const turn = [() => ({ text: "I will pay.", ...call("pay") })];
    const tools = [tool("pay", { needsApproval: true })];
    const transcript = await rebuilt({ turn, tools }, async ({ agent, news }) => {
      const asked = say(agent, "a");
      await agent.approve({ callId: (await news.next("approval")).callId, approved: false, reason: "Dear." });
      await asked;
    });
    expect(transcript.slice(1, 3)).toMatchObject([
      { text: "I will pay." },
      { text: expect.stringContaining("Dear.") },
    ]);
  });

  test("puts a message before its reply, if it joined an event that waited", async () => {
    const transcript = await rebuilt({ turn: [] }, async ({ agent }) => {
      await agent.send({ source: "sensor", content: "reading", waitMs: 3_600_000 });
      await say(agent, "a");
    });
    expect(texts(transcript).slice(-3)).toEqual(["a", "fine", "b"]);
  });
});

test("an id that is unknown, or from before a reset, is refused, and the work goes on", async () => {
  const step = manualStep();
  const { agent } = await start({ script: ["A", step] });
  await say(agent, "a");
  await agent.reset();
  const asked = say(agent, "b");
  await step.asked;
  for (const method of ["rewind", "fork"]) {
    const options = method === "fork" ? { name: "branch" } : {};
    await expect(agent[method]({ ...options, before: "nope" })).rejects.toThrow(/no event "nope"/);
    await expect(agent[method]({ ...options, before: "a" })).rejects.toThrow(/before a reset/);
  }
  await expect(agent.rewind({})).rejects.toThrow(/before/);
  step.answer("B");
  expect(await asked).toMatchObject({ status: "answered", text: "B" });
});

test.each([
  ["halt", ({ data }) => data.outputs.some(({ status }) => status === "aborted")],
  ["cut", ({ data }) => data.outputs.some(({ type }) => type === "rewind")],
])("a rewind is done once if its worker dies after the %s", async (_, diesAt) => {
  const life = mortal(memoryBus(), diesAt);
  const mail = manualTool("mail");
  const first = await start({ bus: life, tools: [mail], script: ["A", call("mail", { to: "bob" })] });
  await say(first.agent, "a");
  await first.agent.send("b", { id: "b" });
  await mail.started();
  first.agent.rewind({ before: "b" }).catch(() => {});
  await until(() => life.dead);
  const { agent, transcript } = await start({ bus: life.bus, tools: [mail], script: ["C"] });
  await say(agent, "c");
  expect(texts(transcript())).toEqual(["a", "A", expect.stringMatching(/bob.*may have taken effect/), "c"]);
  expect(texts(await agent.history())).toEqual(["a", "A", "c", "C"]);
});

test("a fork leaves running work with its source, and says so", async () => {
  const work = manualTool("work");
  const { agent, transcript, news } = await start({ tools: [work], script: [call("work"), "B", "A"] });
  await agent.send("a", { id: "a" });
  const { context } = await work.started();
  const copy = await agent.fork({ name: "branch" });
  expect(await copy.status()).toMatchObject({ state: "idle", calls: [], tasks: [] });
  await say(copy, "b");
  expect(transcript().at(-2).text).toMatch(new RegExp(`goes on in the original.*${context.callId}`));
  await copy.delete();
  work.runs[0].resolve("worked");
  expect(await news.settled("a")).toMatchObject({ status: "answered", text: "A" });
});

test("a fork knows the effects of the turns that it lacks, after its own rewind too", async () => {
  const { agent, transcript } = await start({
    tools: [tool("mail")],
    script: ["A", call("mail"), "Sent.", ...echoes(2)],
  });
  await say(agent, "a");
  await say(agent, "b");
  const copy = await agent.fork({ name: "branch", before: "b" });
  await say(copy, "c");
  expect(all(transcript())).toMatch(/mail done/);
  await copy.rewind({ before: "a" });
  await say(copy, "d");
  expect(texts(transcript())).toEqual([expect.stringMatching(/mail done/), "d"]);
});

test("of two forks to one name, one is refused", async () => {
  const { agent, runtime } = await start({ script: ["A"] });
  await expect(agent.fork({ name: "branch" })).rejects.toThrow(/nothing to fork/);
  await say(agent, "a");
  const results = await Promise.allSettled([1, 2].map(() => agent.fork({ name: "branch" })));
  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected"]);
  expect(texts(await runtime.agent("assistant", "branch").history())).toEqual(["a", "A"]);
});

test("a seed is read by the model and shown by history(), and sets off no call and no plugin", async () => {
  const replies = [];
  const { agent, transcript, model } = await start({
    script: ["ok"],
    plugins: [{ name: "relay", on: { reply: ({ text }) => replies.push(text) } }],
  });
  await agent.seed({
    messages: [
      { role: "Assistant", text: "Hello.", id: null },
      { role: "user", text: "Weather?", at: new Date("2020-01-01T00:00:00Z") },
      { role: "user", text: "In Oslo." },
      { role: "assistant", calls: [{ name: "weather", input: { city: "Oslo" }, result: { rain: true } }] },
      { role: "assistant", text: "Rain." },
    ],
  });
  expect(model.requests).toEqual([]);
  expect((await agent.history())[1]).toMatchObject({ role: "user", at: "2020-01-01T00:00:00.000Z" });
  await say(agent, "Thanks.");
  expect(texts(transcript()).slice(1)).toEqual([
    "Hello.",
    "Weather?",
    "In Oslo.",
    "",
    '{"rain":true}',
    "Rain.",
    "Thanks.",
  ]);
  expect(replies).toEqual(["ok"]);
  await expect(agent.seed({ messages: [] })).rejects.toThrow(/exists/);
});

test("an id that is sent again just after a rewind is no repeat, but one that a fork has copied is", async () => {
  const { agent } = await start({ script: echoes(2) });
  await say(agent, "a");
  const copy = await agent.fork({ name: "branch" });
  expect(await copy.send("a", { id: "a" })).toEqual({ id: "a", repeat: true });
  const [, receipt] = await Promise.all([agent.rewind({ before: "a" }), agent.send("a", { id: "a" })]);
  expect(receipt).toEqual({ id: "a" });
});

test("a seed's metadata must match the definition's schema", async () => {
  const { agent } = await start({ metadata: z.object({ tenant: z.string() }) });
  await expect(agent.seed({ messages: [] })).rejects.toThrow(/metadata: tenant/);
  await agent.seed({ messages: [], metadata: { tenant: "acme" } });
  expect((await agent.status()).metadata).toEqual({ tenant: "acme" });
});

const user = { role: "user", text: "hi" };
test.each([
  [[{ role: "system", text: "hi" }], /messages.0.role/],
  [[{ role: "user" }], /messages.0: expected a text/],
  [[{ ...user, calls: [{ name: "x" }] }], /only an assistant/],
  [[{ ...user, at: "yesterday" }], /messages.0.at/],
  [Array(2).fill({ ...user, id: "a" }), /messages.1.id: given twice/],
  [Array(10_001).fill(user), /10000 messages/],
  [[{ ...user, text: "x".repeat(2 ** 21) }], /eventBytes/],
  [Array(9).fill({ ...user, text: "x".repeat(2 ** 20) }), /queueBytes/],
])("bad seed %# is refused, and makes no agent", async (messages, problem) => {
  const { agent, runtime } = await start();
  await expect(agent.seed({ messages })).rejects.toThrow(problem);
  expect(await runtime.list({ kind: "assistant" })).toEqual([]);
});

test("the result of a sub-agent that a dropped call awaited is dropped with it, in a rewind and in a fork", async () => {
  const delegate = tool("delegate", { run: (_, { spawn }) => spawn({ agent: "helper", task: "Help." }) });
  const { root } = await family({
    boss: { subagents: ["helper"], tools: [delegate], script: ["A", call("delegate"), "B", "C", "D"] },
    helper: { script: ["Helped."] },
  });
  for (const id of ["a", "b"]) await say(root, id);
  const fork = await root.fork({ name: "copy", before: "b" });
  await root.rewind({ before: "b" });
  for (const agent of [root, fork]) {
    const news = record(agent, { after: 0 });
    await say(agent, "c");
    await news.settled("c");
    expect(news.of("tool").filter(({ copied, dropped }) => copied && !dropped)).toEqual([]);
  }
});
