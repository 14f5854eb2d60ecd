import { AgentTransport } from "safepoint/ai-sdk/browser";
import { describe, expect, onTestFinished, test } from "vitest";
import { describeBuses } from "../../support/buses.ts";
import { family, spawn } from "../../support/family.ts";
import { call, manualStep, manualTool, until } from "../../support/harness.ts";
import { API, lines, newChat, partOf, sees, serve, startChat, VERSIONS } from "./chat.ts";

/** A page that follows the chat. */
async function pageOn(ai, fetch, init) {
  const transport = new AgentTransport({ api: API, fetch });
  const chat = newChat(ai, { transport, ...init });
  const page = { chat, transport, fates: () => chat.messages.flatMap(({ metadata }) => metadata.fate ?? []) };
  const setMessages = (messages) => (chat.messages = messages);
  onTestFinished(transport.follow("alice", { setMessages, onState: (state) => (page.state = state) }));
  await until(() => page.state.connection !== "connecting");
  return page;
}

describe.each(VERSIONS)("the transport with version %s", (_, ai) => {
  async function open(options, init) {
    const started = await startChat(options);
    const page = await pageOn(ai, started.fetch, init);
    /** What a page that is loaded now shows must be what this one shows. */
    async function expectSameOnReload() {
      const shown = ({ chat }) => [
        lines(chat),
        chat.messages.map(({ id, metadata }) => [id, metadata.fate, metadata.status]),
      ];
      await until(() => !page.state.busy);
      expect(shown(await pageOn(ai, started.fetch))).toEqual(shown(page));
    }
    return { ...started, ...page, page, expectSameOnReload };
  }

  test("streams a reply, with the status and onFinish that useChat promises", async () => {
    const [step, finished] = [manualStep(), []];
    const onFinish = ({ message }) => finished.push(message);
    const { chat, fates, expectSameOnReload } = await open({ script: [step] }, { onFinish });
    const sent = chat.sendMessage({ text: "Hi." });
    (await step.asked).onText("Hel");
    await sees(chat).toEqual(["user: Hi.", "assistant: Hel"]);
    await expect.poll(() => [chat.status, fates()]).toEqual(["streaming", ["working"]]);
    step.answer("Hello.");
    await sent;
    expect([chat.status, lines({ messages: finished })]).toEqual(["ready", ["assistant: Hello."]]);
    await expect.poll(fates).toEqual(["answered"]);
    await expectSameOnReload();
  });

  test("each message during work shows what became of it", async () => {
    const search = manualTool("search");
    const script = {
      turn: [call("search"), "All done."],
      router: ["parallel", "record", "queue"],
      side: ["Noon."],
    };
    const { chat, fates, expectSameOnReload } = await open({ script, tools: [search] });
    chat.sendMessage({ text: "Search." });
    await search.started();
    await chat.sendMessage({ text: "Time?" });
    await chat.sendMessage({ text: "Mm-hmm." });
    chat.sendMessage({ text: "Also this." });
    await expect.poll(fates).toEqual(["working", "answered", "noted", "waiting"]);
    search.runs[0].resolve("Found.");
    await sees(chat).toEqual([
      "user: Search.",
      "assistant: <tool-search output-available>",
      "user: Time?",
      "assistant: Noon.",
      "user: Mm-hmm.",
      "user: Also this.",
      "assistant: All done.",
    ]);
    expect(chat.messages[3].metadata.side).toBe(true);
    await expectSameOnReload();
  });

  test("stop halts the work and the messages that wait, and the stop of useChat does not", async () => {
    const step = manualStep();
    const { chat, transport, fates, expectSameOnReload } = await open({ script: [step], router: false });
    chat.sendMessage({ text: "One." });
    const { onText, signal } = await step.asked;
    onText("So far");
    await chat.stop();
    chat.sendMessage({ text: "Two." });
    await expect.poll(fates).toEqual(["working", "waiting"]);
    expect(signal.aborted).toBe(false);
    await transport.stop("alice");
    await expect.poll(fates).toEqual(["stopped", "stopped"]);
    expect(lines(chat)).toEqual(["user: One.", "assistant: So far", "user: Two."]);
    expect([signal.aborted, chat.messages[1].metadata.status]).toEqual([true, "interrupted"]);
    await expectSameOnReload();
  });

  test("shows a late result, a message from messaging, and replies that nobody asked for", async () => {
    const build = manualTool("build", { background: true });
    const script = [
      call("build"),
      "Started.",
      "Built.",
      call("reply_to_user", { text: "Look." }),
      "Mail came.",
    ];
    const { chat, page, agent, expectSameOnReload } = await open({ script, tools: [build], messaging: {} });
    await chat.sendMessage({ text: "Build." });
    expect(page.state.busy).toBe(true);
    build.runs[0].resolve("v2");
    await sees(chat).toContain("assistant: <data-late-result> Built.");
    await agent.ask({ source: { type: "email" }, content: "Private." });
    await sees(chat).toEqual([
      "user: Build.",
      "assistant: <tool-build output-available> Started.",
      "assistant: <data-late-result> Built.",
      "assistant: <tool-reply_to_user output-available> <data-outgoing> Mail came.",
    ]);
    expect([partOf(chat, "tool-build").output, partOf(chat, "data-outgoing").data.text]).toEqual([
      "v2",
      "Look.",
    ]);
    await expectSameOnReload();
  });

  test("text that a retry takes back leaves the page", async () => {
    const step = manualStep();
    const { chat, expectSameOnReload } = await open({ script: [step] });
    const sent = chat.sendMessage({ text: "Hi." });
    const request = await step.asked;
    request.onText("Wro");
    await sees(chat).toContain("assistant: Wro");
    request.onRetry();
    step.answer({ text: "   Right." });
    await sent;
    await sees(chat).toEqual(["user: Hi.", "assistant:    Right."]);
    await expectSameOnReload();
  });

  test("approves by useChat, and by the transport in an earlier message", async () => {
    const pay = manualTool("pay", { needsApproval: true });
    const script = [call("pay"), "Paid.", call("pay"), "It waits.", "Not paid."];
    const { chat, transport, expectSameOnReload } = await open({ script, tools: [pay], router: false });
    await chat.sendMessage({ text: "Pay." });
    await chat.addToolApprovalResponse({ id: partOf(chat, "tool-pay").approval.id, approved: true });
    (await pay.started()).resolve("Done.");
    await sees(chat).toEqual(["user: Pay.", "assistant: <tool-pay output-available> Paid."]);
    await chat.sendMessage({ text: "Again." });
    await chat.sendMessage({ text: "Well?" });
    await transport.approve("alice", { id: partOf(chat, "tool-pay").approval.id, approved: false });
    await expect
      .poll(() => lines(chat).slice(3))
      .toEqual([
        "assistant: <tool-pay output-denied>",
        "user: Well?",
        "assistant: It waits.",
        "assistant: Not paid.",
      ]);
    await expectSameOnReload();
  });

  test("an edit and a regenerate show in another tab too", async () => {
    const { chat, fetch, expectSameOnReload } = await open({ script: ["A.", "B.", "C.", "D."] });
    const other = await pageOn(ai, fetch);
    await chat.sendMessage({ text: "One." });
    await chat.sendMessage({ text: "Two." });
    await chat.regenerate();
    await sees(other.chat).toEqual(["user: One.", "assistant: A.", "user: Two.", "assistant: C."]);
    await chat.sendMessage({ text: "Uno.", messageId: chat.messages[0].id });
    await sees(other.chat).toEqual(["user: Uno.", "assistant: D."]);
    expect(other.state.deleted).toBe(false);
    await expectSameOnReload();
  });
});

const [[, ai]] = VERSIONS;

test("a send whose response is lost is one message, and one that fails can be sent again", async () => {
  const { fetch, turns } = await startChat({ script: ["A.", "B."] });
  let fault = "lose";
  const { chat, fates } = await pageOn(ai, async (url, init) => {
    if (init.body && fault === "refuse")
      return new Response("<html>", { status: 400, headers: { "content-type": "text/html" } });
    const response = await fetch(url, init);
    if (!init.body || fault !== "lose") return response;
    fault = "refuse";
    throw new TypeError("Failed to fetch");
  });
  await chat.sendMessage({ text: "One." });
  await chat.sendMessage({ text: "Two." });
  expect([chat.error.message, fates()]).toEqual([
    "The server answered with status 400.",
    ["answered", "unsent"],
  ]);
  fault = undefined;
  await chat.regenerate();
  await sees(chat).toEqual(["user: One.", "assistant: A.", "user: Two.", "assistant: B."]);
  expect(turns()).toHaveLength(2);
});

test("without follow, it still streams a reply and regenerates it", async () => {
  const { fetch } = await startChat({ script: ["A.", "B."] });
  const chat = newChat(ai, { transport: new AgentTransport({ api: API, fetch }) });
  await chat.sendMessage({ text: "One." });
  await chat.regenerate();
  expect(lines(chat)).toEqual(["user: One.", "assistant: B."]);
});

test("an edit of a message that waits ends the reply before it, also after a reload", async () => {
  const [step, search] = [manualStep(), manualTool("search")];
  const { fetch, news } = await startChat({ script: [step, "Edited."], tools: [search], router: false });
  const page = await pageOn(ai, fetch);
  page.chat.sendMessage({ text: "One." });
  await step.asked;
  page.chat.sendMessage({ text: "Two." });
  await until(() => news.of("input").length === 2);
  step.answer(call("search"));
  await until(() => partOf(page.chat, "tool-search"));
  await page.chat.sendMessage({ text: "Dos.", messageId: page.chat.lastMessage.id });
  for (const each of [page, await pageOn(ai, fetch)]) {
    await sees(each.chat).toEqual([
      "user: One.",
      "assistant: <tool-search output-error>",
      "user: Dos.",
      "assistant: Edited.",
    ]);
    await expect.poll(() => [each.fates(), each.state.busy]).toEqual([["stopped", "answered"], false]);
  }
  expect((await fetch(`${API}/alice/stream`)).status).toBe(204);
});

test("a typed reply answers a question", async () => {
  const script = [call("ask_user", { question: "Which day?" }), "Asked.", "Booked."];
  const { fetch } = await startChat({ script, messaging: {}, router: false });
  const page = await pageOn(ai, fetch);
  await page.chat.sendMessage({ text: "Book." });
  expect((await until(() => partOf(page.chat, "data-outgoing"))).data.text).toBe("Which day?");
  await page.chat.sendMessage({ text: "Monday." });
  await expect
    .poll(() => lines(page.chat).slice(2))
    .toEqual(["user: Monday.", "assistant: <data-late-result> Booked."]);
  await expect.poll(() => [page.fates(), page.state.busy]).toEqual([["answered", "answered"], false]);
});

test("it says when it is offline, and catches up", async () => {
  const { fetch, agent } = await startChat({ script: ["A."] });
  let isDown = true;
  const page = await pageOn(ai, (url, init) =>
    isDown ? Promise.reject(new TypeError("Failed")) : fetch(url, init),
  );
  expect(page.state.connection).toBe("offline");
  await agent.ask("One.");
  isDown = false;
  await sees(page.chat).toEqual(["user: One.", "assistant: A."]);
  expect(page.state.connection).toBe("live");
});

test("a refusal is final, and fails a send", async () => {
  const { fetch } = await startChat({ handler: { agent: () => undefined } });
  const { chat, state } = await pageOn(ai, fetch);
  await chat.sendMessage({ text: "Hi." });
  expect([state.connection, chat.error.message]).toEqual(["refused", "You may not use this chat."]);
});

test("it lists the sub-agents at work", async () => {
  const step = manualStep();
  const { runtime } = await family({
    assistant: { script: [spawn("clerk", "Count."), "Started.", "Three."], subagents: ["clerk"] },
    clerk: { script: [step] },
  });
  const page = await pageOn(ai, serve(runtime).fetch);
  await page.chat.sendMessage({ text: "Go." });
  await expect
    .poll(() => page.state.subAgents)
    .toMatchObject([{ kind: "clerk", task: "Count.", state: "running" }]);
  step.answer("3");
  await sees(page.chat).toContain("assistant: <data-late-result> Three.");
  await expect.poll(() => page.state).toMatchObject({ subAgents: [], busy: false });
});

test("a long chat starts at a recent message, with the approval that waits, and goes back on request", async () => {
  const pay = manualTool("pay", { needsApproval: true });
  const script = ({ messages }) => (messages.length === 1 ? call("pay") : "Yes.");
  const { agent, fetch, news } = await startChat({ script, tools: [pay], router: false });
  await agent.send("Pay.");
  await news.next("approval");
  for (let count = 0; count < 110; count++) await agent.ask(`${count}?`);
  const page = await pageOn(ai, fetch);
  expect([page.state.hasEarlier, lines(page.chat)[0]]).toEqual([true, "user: 10?"]);
  expect(partOf(page.chat, "tool-pay").state).toBe("approval-requested");
  page.transport.showEarlier("alice");
  await until(() => !page.state.hasEarlier);
  expect(lines(page.chat).slice(0, 2)).toEqual(["user: Pay.", "assistant: <tool-pay approval-requested>"]);
});

test("a seeded and a forked conversation show whole", async () => {
  const { runtime, fetch } = await startChat({ script: ["B."] });
  const source = runtime.agent("assistant", "source");
  const calls = [{ name: "weather", input: {}, result: "Rain." }];
  await source.seed({
    messages: [
      { role: "user", text: "One." },
      { role: "assistant", calls },
      { role: "assistant", text: "A." },
    ],
  });
  await source.ask("Two.");
  await source.fork({ name: "alice" });
  const { chat, state } = await pageOn(ai, fetch);
  expect(lines(chat)).toEqual([
    "user: One.",
    "assistant: <tool-weather output-available> A.",
    "user: Two.",
    "assistant: B.",
  ]);
  expect(state.busy).toBe(false);
});

describeBuses("a chat that is deleted", (bus) => {
  test("empties, says so, and can start afresh", async () => {
    const { agent, fetch } = await startChat({ script: ["A.", "B."], bus: bus() });
    const page = await pageOn(ai, fetch);
    await page.chat.sendMessage({ text: "One." });
    await agent.delete();
    await expect.poll(() => [page.state.deleted, lines(page.chat)]).toEqual([true, []]);
    await page.chat.sendMessage({ text: "Two." });
    expect([page.state.deleted, lines(page.chat)]).toEqual([false, ["user: Two.", "assistant: B."]]);
  });
});
