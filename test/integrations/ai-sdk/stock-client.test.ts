import { defineTool, SafepointError } from "safepoint";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { family } from "../../support/family.ts";
import { call, calls, manualStep, manualTool, until } from "../../support/harness.ts";
import { API, lines, newChat, partOf, sees, serve, startChat, VERSIONS } from "./chat.ts";

const PNG = "data:image/png;base64,iVBORw0KGgo=";

describe.each(VERSIONS)("the stock client of version %s", (_, ai) => {
  const clientOf = (fetch, init) =>
    newChat(ai, { transport: new ai.DefaultChatTransport({ api: API, fetch }), ...init });
  async function open(options) {
    const started = await startChat(options);
    return { ...started, chat: clientOf(started.fetch) };
  }

  test("streams reasoning, text and a tool card into one message", async () => {
    const [step, weather] = [manualStep(), manualTool("weather")];
    const { chat, agent } = await open({ script: [step, "Sunny."], tools: [weather] });
    const sent = chat.sendMessage({ text: "Weather?" });
    const request = await step.asked;
    request.onReasoning("Hm.");
    request.onText("Let me ");
    await sees(chat).toEqual(["user: Weather?", "assistant: <reasoning done> Let me "]);
    expect(chat.status).toBe("streaming");
    step.answer({ text: "Let me look.", ...call("weather", { city: "Oslo" }) });
    await until(() => partOf(chat, "tool-weather")?.state === "input-available");
    weather.runs[0].context.progress("half way");
    await expect.poll(() => chat.lastMessage.metadata.notes).toMatchObject([{ text: "half way" }]);
    weather.runs[0].resolve({ celsius: 21 });
    await sent;
    expect(lines(chat)[1]).toBe(
      "assistant: <reasoning done> Let me look. <tool-weather output-available> Sunny.",
    );
    expect(partOf(chat, "tool-weather")).toMatchObject({ input: { city: "Oslo" }, output: { celsius: 21 } });
    expect([chat.status, (await agent.history())[0].event.id]).toEqual(["ready", chat.messages[0].id]);
  });

  test("misses no reasoning, however fast the model is", async () => {
    const { chat } = await open({ script: [({ onReasoning }) => onReasoning("Hm.") ?? "Yes."] });
    await chat.sendMessage({ text: "Well?" });
    expect(chat.lastMessage.parts).toMatchObject([{ type: "step-start" }, { text: "Hm." }, { text: "Yes." }]);
  });

  test("shows the answer to a follow-up once, below it", async () => {
    const search = manualTool("search");
    const { chat, news } = await open({ script: [call("search"), "Both."], tools: [search], router: false });
    const first = chat.sendMessage({ text: "One." });
    await until(() => partOf(chat, "tool-search"));
    const second = chat.sendMessage({ text: "Two." });
    await until(() => news.of("input").length === 2);
    search.runs[0].resolve("Found.");
    await Promise.all([first, second]);
    expect(lines(chat)).toEqual([
      "user: One.",
      "assistant: <tool-search output-available>",
      "user: Two.",
      "assistant: Both.",
    ]);
  });

  test("a preempted call's card ends, and its result still comes", async () => {
    const search = manualTool("search");
    const script = { turn: [call("search"), "Noted.", "Found it."], router: ["preempt"] };
    const { chat } = await open({ script, tools: [search] });
    const first = chat.sendMessage({ text: "One." });
    await until(() => partOf(chat, "tool-search"));
    await chat.sendMessage({ text: "Two." });
    await expect.poll(() => partOf(chat, "tool-search").output).toEqual({ background: true });
    search.runs[0].resolve("It.");
    await first;
    expect(lines(chat).slice(1)).toEqual([
      "assistant: <tool-search output-available> <data-late-result> Found it.",
      "user: Two.",
      "assistant: Noted.",
    ]);
    expect(partOf(chat, "tool-search").output).toBe("It.");
  });

  test("a result that comes in a later response is a data part", async () => {
    const [build, step] = [manualTool("build", { background: true }), manualStep()];
    const { chat } = await open({ script: [call("build"), "Started.", step], tools: [build] });
    await chat.sendMessage({ text: "Build." });
    build.runs[0].resolve("Built.");
    (await step.asked).onText("It is ");
    const resumed = chat.resumeStream();
    await until(() => chat.messages.length === 3);
    step.answer("It is done.");
    await resumed;
    expect([chat.error, lines(chat)[2]]).toEqual([undefined, "assistant: <data-late-result> It is done."]);
    expect(partOf(chat, "data-late-result").data).toMatchObject({ name: "build", output: "Built." });
  });

  test("approves one call and denies another, in the same message", async () => {
    const [pay, mail] = ["pay", "mail"].map((name) => manualTool(name, { needsApproval: true }));
    const { chat, transcript } = await open({
      script: [{ text: "Wait.", ...calls("pay", "mail") }, "Paid."],
      tools: [pay, mail],
    });
    await chat.sendMessage({ text: "Go." });
    await chat.addToolApprovalResponse({ id: partOf(chat, "tool-pay").approval.id, approved: true });
    const { approval } = await until(() => chat.status === "ready" && partOf(chat, "tool-mail"));
    await chat.addToolApprovalResponse({ id: approval.id, approved: false, reason: "Not Bob." });
    (await pay.started()).resolve("Done.");
    await sees(chat).toEqual([
      "user: Go.",
      "assistant: Wait. <tool-pay output-available> <tool-mail output-denied> Paid.",
    ]);
    expect([mail.runs, transcript().at(-1).text]).toEqual([[], expect.stringContaining("Not Bob.")]);
  });

  test("a decision that comes second shows what the first one led to", async () => {
    const pay = manualTool("pay", { needsApproval: true });
    const { chat, agent, news } = await open({ script: [call("pay"), "Not paid."], tools: [pay] });
    await chat.sendMessage({ text: "Go." });
    const { id } = partOf(chat, "tool-pay").approval;
    await agent.approve({ callId: id, approved: false });
    await news.next("reply");
    await chat.addToolApprovalResponse({ id, approved: true });
    await sees(chat).toEqual(["user: Go.", "assistant: <tool-pay output-denied> Not paid."]);
    expect(pay.runs).toEqual([]);
  });

  test("approves a sub-agent's call while the tool that awaits it runs", async () => {
    const pay = manualTool("pay", { needsApproval: true });
    const delegate = defineTool({
      name: "delegate",
      description: "Delegate.",
      input: z.object({}),
      run: (_, { spawn }) => spawn({ agent: "clerk", task: "Pay." }),
    });
    const { runtime } = await family({
      assistant: { script: [call("delegate"), "Done."], tools: [delegate], subagents: ["clerk"] },
      clerk: { script: [call("pay"), "Paid."], tools: [pay] },
    });
    const chat = clientOf(serve(runtime).fetch);
    await chat.sendMessage({ text: "Go." });
    await chat.addToolApprovalResponse({ id: partOf(chat, "tool-pay").approval.id, approved: true });
    (await pay.started()).resolve("Done.");
    await sees(chat).toEqual([
      "user: Go.",
      "assistant: <tool-delegate output-available> <tool-pay output-available> Done.",
    ]);
  });

  test("edits and regenerates, and the model sees only what stands", async () => {
    const { chat, transcript } = await open({ script: ["A.", "B.", "C.", "D."] });
    await chat.sendMessage({ text: "One." });
    await chat.sendMessage({ text: "Two." });
    await chat.regenerate();
    expect(lines(chat)).toEqual(["user: One.", "assistant: A.", "user: Two.", "assistant: C."]);
    await chat.sendMessage({ text: "Uno.", messageId: chat.messages[0].id });
    expect(lines(chat)).toEqual(["user: Uno.", "assistant: D."]);
    expect(transcript().map(({ text }) => text)).toEqual(["Uno."]);
  });

  test("a file reaches the model, and survives a regenerate from the history", async () => {
    const { chat, fetch, transcript } = await open({ script: ["A dot.", "A point."] });
    await chat.sendMessage({
      files: [{ type: "file", mediaType: "image/png", filename: "dot.png", url: PNG }],
    });
    const { messages } = await (await fetch(`${API}/alice/messages`)).json();
    await expect(ai.validateUIMessages({ messages })).resolves.toHaveLength(2);
    const reloaded = clientOf(fetch, { messages });
    await reloaded.regenerate();
    expect(lines(reloaded)).toEqual(["user: <file>", "assistant: A point."]);
    expect(transcript()).toMatchObject([{ images: [{ url: PNG }] }]);
  });

  test("a dropped connection stops no work, and a new page resumes it", async () => {
    const step = manualStep();
    const { chat, fetch } = await open({ script: [step] });
    chat.sendMessage({ text: "Hello." });
    const request = await step.asked;
    request.onText("Hel");
    await until(() => chat.messages[1]);
    await chat.stop();

    const { messages } = await (await fetch(`${API}/alice/messages`)).json();
    const reloaded = clientOf(fetch, { messages });
    const resumed = reloaded.resumeStream();
    await until(() => reloaded.status === "streaming");
    step.answer("Hello there.");
    await resumed;
    expect([request.signal.aborted, lines(reloaded)]).toEqual([
      false,
      ["user: Hello.", "assistant: Hello there."],
    ]);
    expect((await fetch(`${API}/alice/stream`)).status).toBe(204);
  });

  test("a halt ends the response, with the text so far and no open card", async () => {
    const [step, search] = [manualStep(), manualTool("search")];
    const { chat, agent } = await open({ script: [call("search"), step], tools: [search] });
    const first = chat.sendMessage({ text: "One." });
    await search.started();
    await agent.interrupt();
    await first;
    const second = chat.sendMessage({ text: "Two." });
    (await step.asked).onText("So far");
    await agent.interrupt();
    await second;
    expect(lines(chat)).toEqual([
      "user: One.",
      "assistant: <tool-search output-error>",
      "user: Two.",
      "assistant: So far",
    ]);
    expect([chat.status, partOf(chat, "text").state]).toEqual(["ready", "done"]);
  });

  test("a failure is an error that names nothing internal", async () => {
    const broken = manualTool("broken");
    const fail = () => Promise.reject(new SafepointError("model_auth", "Key sk-123 refused by 10.0.0.7."));
    const { chat } = await open({ script: [call("broken"), fail], tools: [broken] });
    const sent = chat.sendMessage({ text: "Go." });
    (await broken.started()).reject(new Error("postgres://10.0.0.7 is down"));
    await sent;
    expect([chat.status, chat.error.message]).toEqual(["error", "The agent could not answer."]);
    expect(partOf(chat, "tool-broken").errorText).toBe("The tool failed.");
    expect(JSON.stringify(chat.messages)).not.toContain("10.0.0.7");
  });
});
