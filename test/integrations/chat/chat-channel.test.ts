import { createRuntime, defineTool, memoryBus, timerTools } from "safepoint";
import { chatChannel } from "safepoint/chat";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { keyOf } from "../../../base/address.ts";
import { describeNats } from "../../support/buses.ts";
import { call, manualStep, manualTool, mortal, pass, until } from "../../support/harness.ts";
import { slack, telegram } from "./platforms.ts";
import { cardIn, posted, textsOf, watched, worker } from "./rig.ts";

const refund = () => manualTool("refund", { needsApproval: true });
const ask = (input) => call("ask_user", { question: "Which?", ...input });
const lastText = ({ requests }) => requests.at(-1).messages.at(-1).text;

describe.each([
  ["Slack", slack],
  ["Telegram", telegram],
])("on %s", (_, start) => {
  test("each thread has its own agent, whose reply goes back there", async () => {
    const app = await start();
    const { say, news } = await worker(app, { script: ["Hello, **Ann**.", "Hello, Eve."] });
    await say("ann", "Hi");
    await posted(app, 1);
    await say("eve", "Hi");
    await posted(app, 2);
    expect(app.posts.map(({ thread, text }) => [thread, text.trim()])).toEqual([
      [app.directThread("ann"), "Hello, **Ann**."],
      [app.directThread("eve"), "Hello, Eve."],
    ]);
    expect(news.of("input").map(({ event }) => [event.content, event.source])).toEqual([
      [
        "Hi",
        { type: "user", sender: app.idOf("ann"), name: "ann", thread: app.directThread("ann"), direct: true },
      ],
    ]);
  });

  test("if the app names nobody, everyone is a third party and nobody approves", async () => {
    const app = await start();
    const tool = refund();
    const { say, news, agent } = await worker(app, {
      script: [call("refund", { order: "A7" }), "Noted."],
      tools: [tool],
      chat: { instruct: undefined, approve: undefined },
    });
    await say("ann", "Refund me.");
    await posted(app, 1);
    await say("ann", "stop");
    expect(await posted(app, 2)).toEqual(["I need an approval before I can go on.", "Noted."]);
    expect(news.of("input").map(({ event, strategy }) => [event.source.type, strategy])).toEqual([
      ["chat", "queue"],
      ["chat", "queue"],
    ]);
    expect([tool.runs, (await agent.status()).calls.length]).toEqual([[], 1]);
  });

  test("in a group it answers a mention, follows that thread, and stops when the user says so", async () => {
    const app = await start();
    const tool = manualTool("search");
    const { say, groupNews } = await worker(app, { script: [call("search"), "Stopped."], tools: [tool] });
    await say("ann", "Not for the bot.", { group: true });
    await say("ann", `${app.mention} search`, { group: true });
    const { signal } = await tool.started();
    await say("eve", "stop", { group: true });
    await until(() => groupNews.of("input")[1]);
    expect(signal.aborted).toBe(false);
    await say("ann", `${app.mention} stop`, { group: true });
    expect([await posted(app, 1), signal.aborted]).toEqual([["Stopped."], true]);
    expect(
      groupNews.of("input").map(({ event, rule }) => [event.content, event.context.mentioned, rule]),
    ).toEqual([
      ["search", true, "default"],
      ["stop", false, "default"],
      ["stop", true, "stop-word"],
    ]);
    expect([app.posts[0].thread, app.typing]).toEqual([
      app.groupThread,
      expect.arrayContaining([app.groupThread]),
    ]);
  });

  test("a message during work goes to the router, and its side answer is posted at once", async () => {
    const app = await start();
    const tool = manualTool("search");
    const script = {
      turn: [{ text: "Looking.", ...call("search") }, "Found."],
      router: ["parallel"],
      side: ["Noon."],
    };
    const { say } = await worker(app, { script, tools: [tool], router: undefined });
    await say("ann", "Search.");
    const run = await tool.started();
    await say("ann", "What time is it?");
    await posted(app, 2);
    run.resolve("it");
    expect(await posted(app, 3)).toEqual(["Looking.", "Noon.", "Found."]);
  });

  test("a message or an edit that is not stored is not acknowledged, and its retries give one event", async () => {
    const app = await start();
    const [bus, errors] = [watched(), []];
    const { send, say, news } = await worker(app, { script: ["One.", "Two."], bus, errors });
    const message = app.message("ann", "Meet at 3");
    for (const request of [message, app.edit(message, "Meet at 4")]) {
      bus.isDown = true;
      expect(await send(request)).toBe(503);
      bus.isDown = false;
      expect([await send(request, { retry: true }), await send(request, { retry: true })]).toEqual([
        200, 200,
      ]);
      await posted(app, 1);
    }
    await say("ann", "Thanks");
    expect(await posted(app, 2)).toEqual(["One.", "Two."]);
    expect(news.of("input").map(({ event, strategy }) => [event.content, strategy])).toEqual([
      ["Meet at 3", "queue"],
      ["Meet at 4", "record"],
      ["Thanks", "queue"],
    ]);
    expect(errors.map(({ message }) => message)).toEqual(
      Array(2).fill(expect.stringContaining("store is down")),
    );
  });

  test("a bad signature, the bot's own message and another bot's reach no agent", async () => {
    const app = await start();
    const bus = watched();
    const { send, say } = await worker(app, { bus });
    const before = bus.written.length;
    expect(await send(app.message("ann", "Forged"), { secret: "wrong" })).toBe(401);
    await say("self", "Echo");
    await say("robot", `${app.mention} Echo`, { group: true });
    expect(bus.written.slice(before).join()).not.toMatch(/Forged|Echo/);
  });

  test("only who may approve settles an approval, and only once", async () => {
    const app = await start();
    const tool = refund();
    const { say, press, news } = await worker(app, {
      script: [call("refund", { order: "A7" }), "Done."],
      tools: [tool],
    });
    await say("ann", "Refund A7.");
    const card = await cardIn(app);
    const { Approve, Deny } = card.buttons;
    expect(app.posts[0].text).toContain('{"order":"A7"}');
    await press("ann", card, Approve);
    await press("ann", card, Approve);
    expect([tool.runs, app.notices]).toEqual([[], ["You may not decide on that."]]);
    await press("bob", card, Approve);
    await press("bob", card, Deny);
    await until(() => card.text === "refund: approved by bob.");
    await press("eve", card, Approve);
    (await tool.started()).resolve("ok");
    await posted(app, 3);
    expect([tool.runs.length, card.buttons, app.notices.slice(1)]).toEqual([
      1,
      {},
      Array(2).fill("That is no longer open."),
    ]);
    expect(news.of("decision")).toMatchObject([{ approved: true, by: `bob (${app.idOf("bob")})` }]);
  });

  test("a button answers a question, for who may instruct", async () => {
    const app = await start();
    const script = [ask({ options: ["Tea", "Coffee"] }), "Asked.", "Coffee it is."];
    const { say, press, model, agent } = await worker(app, { script, messaging: {} });
    await say("ann", "A drink, please.");
    const card = await cardIn(app);
    await posted(app, 3);
    await press("bob", card, card.buttons.Tea);
    await press("ann", card, card.buttons.Coffee);
    await posted(app, 4);
    await until(() => card.text === "Answered: Coffee");
    expect([lastText(model), app.notices]).toEqual([
      expect.stringContaining("Coffee"),
      ["You may not answer that."],
    ]);
    expect(await agent.inbox()).toMatchObject([{ state: "read" }]);
  });

  test("a secret that anyone types in the chat is stored nowhere", async () => {
    const app = await start();
    const bus = watched();
    const script = ({ messages }) =>
      messages.length === 1 ? ask({ secret: true, options: ["x"] }) : "Use the app.";
    const { say, send, group, groupNews } = await worker(app, { script, messaging: {}, bus });
    const first = app.message("ann", `${app.mention} Log in.`, { group: true });
    await send(first);
    await posted(app, 2);
    await say("ann", "hunter2", { group: true });
    await say("eve", "It is hunter2", { group: true, file: { name: "hunter2.csv" } });
    await send(app.edit(first, "hunter2"));
    await until(() => groupNews.of("input").length === 4);
    expect([(await group.status()).questions.length, app.posts[0].buttons]).toEqual([1, {}]);
    await say("ann", "stop", { group: true });
    await groupNews.next("input", { rule: "stop-word" });
    expect([...bus.written, await bus.journal(keyOf(group.address))].join()).not.toContain("hunter2");
    expect(app.posts.flatMap(({ buttons }) => Object.keys(buttons))).toEqual([]);
  });

  test("files come in and go out, and the user's reply marks a message read", async () => {
    const app = await start();
    const errors = [];
    const report = defineTool({
      name: "report",
      description: "Sends a report.",
      async run(_, { attach, tell }) {
        const file = await attach({ name: "out.csv", mediaType: "text/csv", data: Buffer.from("3,4") });
        return tell({ title: "Report", text: "Here.", attachments: [file] });
      },
    });
    const script = [call("report"), "Sent.", "Too large.", "Lost."];
    const { say, news, agent } = await worker(app, { script, tools: [report], messaging: {}, errors });
    await say("ann", "Sum it.", { file: { name: "in.csv", size: 3 } });
    expect(await posted(app, 3)).toEqual(["**Report**\n\nHere.", undefined, "Sent."]);
    expect(app.posts[1]).toEqual({ thread: app.directThread("ann"), file: { name: "out.csv", data: "3,4" } });
    expect(await agent.inbox()).toMatchObject([
      { state: "sent", deliveries: [{ transport: "chat", status: "sent" }] },
    ]);
    await say("ann", "And this.", { file: { name: "big.csv", size: 2 ** 30 } });
    await posted(app, 4);
    await say("ann", "And this.", { file: { name: "gone", size: 3 } });
    await posted(app, 5);
    expect(news.of("input").map(({ event }) => event.attachments ?? event.context.filesNotRead)).toEqual([
      [{ name: "in.csv", mediaType: "text/csv", blob: expect.any(String) }],
      ["big.csv"],
      ["gone"],
    ]);
    expect([(await agent.inbox())[0].state, errors.length]).toEqual(["read", 1]);
  });

  test("a long reply comes whole and in order, and pings nobody", async () => {
    const app = await start();
    const lines = Array.from({ length: 500 }, (_, n) => `Line ${n}: a.b-c (d) for @channel <!here> @ann.`);
    const { say } = await worker(app, { script: [`${lines.join("\n")}\n\nEnd`] });
    await say("ann", "Go on.");
    await until(() => app.posts.at(-1)?.text.includes("End"));
    const whole = textsOf(app).join("\n");
    expect(whole.match(/\d+(?=:)/g)).toEqual(lines.map((_, n) => String(n)));
    expect(whole).not.toMatch(/@channel|<!here|@ann|<@/);
    expect(app.posts.length).toBeGreaterThan(1);
  });

  test("a rate limit is waited out in order, and a post whose outcome is unknown is not repeated", async () => {
    const app = await start();
    const clock = manualClock();
    const { say, news, agent } = await worker(app, {
      script: ["One.", "Two.", "Three.", "Four.", "Five."],
      clock,
    });
    const waitsToRetry = async () =>
      agent.query({ name: "chat-posts", queries: { at: (_, [first]) => first?.data.retries ?? 0 } }, "at");
    app.faults.push(app.limited);
    await say("ann", "1");
    await until(waitsToRetry);
    await say("ann", "2");
    await news.next("reply", { text: "Two." });
    await pass(clock, 29_000);
    expect(app.posts).toEqual([]);
    await pass(clock, 1000);
    await posted(app, 2);
    for (const [index, fault] of [() => "drop", app.refused].entries()) {
      app.faults.push(fault);
      await say("ann", "More");
      await until(() => news.of("error")[index]);
    }
    await say("ann", "5");
    expect(await posted(app, 3)).toEqual(["One.", "Two.", "Five."]);
    expect(news.of("error").map(({ message }) => /is unconfirmed|has failed/.exec(message)[0])).toEqual([
      "is unconfirmed",
      "has failed",
    ]);
    expect(JSON.stringify(news.all)).not.toContain(app.token);
  });

  test("a post is tried again while the platform cannot be reached", async () => {
    const app = await start();
    const step = manualStep();
    const { say, agent, news } = await worker(app, { script: [step], clock: manualClock() });
    await say("ann", "Hi");
    await step.asked;
    await app.server.close();
    step.answer("Hello.");
    const posts = { name: "chat-posts", queries: { all: (_, records) => records.map(({ data }) => data) } };
    await until(async () => (await agent.query(posts, "all"))[0]?.retries);
    expect(news.of("error")).toEqual([]);
  });
});

describe("what an agent posts", () => {
  test("a timer or a late result goes to the thread, unless it came of another source's event", async () => {
    const app = await telegram();
    const clock = manualClock();
    const tool = manualTool("build", { background: true });
    const work = (hours) => ({
      calls: [{ name: "build" }, { name: "set_timer", input: { in: `${hours}h`, note: "Ring." } }],
    });
    const script = [
      work(2),
      "Started.",
      work(1),
      "Private start.",
      "Private build.",
      "Built.",
      "Private ring.",
      "Ring.",
      "News.",
    ];
    const { say, agent, news } = await worker(app, { script, tools: [tool, ...timerTools()], clock });
    await say("ann", "Build.");
    await posted(app, 1);
    await agent.ask("Build mine.", { source: { type: "webhook" } });
    for (const [text, cause] of [
      ["Private build.", () => tool.runs[1].resolve("ok")],
      ["Built.", () => tool.runs[0].resolve("ok")],
      ["Private ring.", () => pass(clock, 3_600_000)],
      ["Ring.", () => pass(clock, 3_600_000)],
      ["News.", () => agent.send("Tell the news.", { source: { type: "system" } })],
    ]) {
      await cause();
      await news.next("reply", { text });
    }
    expect(await posted(app, 4)).toEqual(["Started.", "Built.", "Ring.", "News."]);
  });

  test("another source's approval goes to the user's direct chat, and never to a group", async () => {
    const app = await slack();
    const script = ({ messages }) => (messages.at(-1).text.includes("Refund") ? call("refund") : "Hello.");
    const { say, agent, group, groupNews } = await worker(app, { script, tools: [refund()] });
    await say("ann", "Hi");
    await say("ann", `${app.mention} Hi`, { group: true });
    await posted(app, 2);
    await group.send("Refund it.");
    await groupNews.next("approval");
    await agent.send("Refund it.");
    await cardIn(app);
    await say("ann", "Hi", { group: true });
    await posted(app, 5);
    expect(
      app.posts.filter(({ thread }) => thread === app.groupThread).map(({ text }) => text.trim()),
    ).toEqual(["Hello.", "Hello."]);
  });

  test("with one agent for several threads, each reply goes where it was asked for", async () => {
    const [one, two] = [await slack(), await telegram()];
    const chat = {
      adapters: [one.adapter(), two.adapter()],
      to: ({ direct }) => (direct ? { kind: "assistant", name: "ann" } : undefined),
      instruct: ({ id }) => id.endsWith("11"),
    };
    const { send, runtime } = await worker(one, { script: ["Slack.", "Telegram."], chat });
    await send(one.message("ann", `${one.mention} Hi`, { group: true }));
    await send(one.message("ann", "Hi"));
    await posted(one, 1);
    await send(two.message("ann", "Hi"));
    expect([await posted(two, 1), textsOf(one)]).toEqual([["Telegram."], ["Slack."]]);
    expect(await runtime.list({ kind: "assistant" })).toEqual([{ kind: "assistant", name: "ann" }]);
  });

  test("a sub-agent's approval and question have buttons in the root's thread", async () => {
    const app = await slack();
    const tool = refund();
    const child = scriptedModel([call("refund"), ask({ options: ["Yes", "No"] }), "Waiting.", "Over."]);
    const script = ({ messages }) =>
      messages.length === 1 ? call("spawn_agent", { agent: "clerk", task: "Go." }) : "Fine.";
    const more = [{ name: "clerk", model: child, tools: [tool], messaging: {} }];
    const { say, press } = await worker(app, { script, subagents: ["clerk"], more });
    await say("ann", `${app.mention} Refund.`, { group: true });
    const approval = await cardIn(app);
    await press("bob", approval, approval.buttons.Deny);
    await until(() => approval.text === "refund: denied by bob.");
    const question = await cardIn(app);
    await until(() => child.requests.length === 3);
    await press("ann", question, question.buttons.No);
    await until(() => child.requests.length === 4 && question.text === "This is no longer open.");
    expect([tool.runs, lastText(child), question.thread]).toEqual([
      [],
      expect.stringContaining("No"),
      app.groupThread,
    ]);
  });

  test("a failed turn says so once, without its cause", async () => {
    const app = await telegram();
    const step = manualStep();
    const failing = () => Promise.reject(new Error("db.internal refused"));
    const { say, news } = await worker(app, { script: [step, failing, "Back."] });
    await say("ann", "One");
    await step.asked;
    await say("ann", "Two");
    await say("ann", "Three");
    await until(() => news.of("input").length === 3);
    step.answer("First.");
    await posted(app, 2);
    await say("ann", "Four");
    expect(await posted(app, 3)).toEqual([
      "First.",
      expect.stringMatching(/^Sorry, something went wrong[^:]*$/),
      "Back.",
    ]);
  });

  test("a fork or a rewind posts nothing again", async () => {
    const app = await telegram();
    const { say, agent, news } = await worker(app, { script: ["One.", "Two.", "Copy.", "Three."] });
    await say("ann", "1");
    await posted(app, 1);
    await say("ann", "2");
    await posted(app, 2);
    await (await agent.fork({ name: "copy" })).ask("Hi", { source: { type: "system" } });
    await agent.rewind({ before: news.of("input")[1].id });
    await say("ann", "3");
    expect(await posted(app, 3)).toEqual(["One.", "Two.", "Three."]);
  });

  test("a worker that closes finishes its posts first", async () => {
    const app = await slack();
    const [bus, held] = [memoryBus(), manualStep()];
    app.faults.push(held);
    const first = await worker(app, {
      script: [{ text: "One.", ...call("list_tasks") }, "Two."],
      tools: [refund()],
      bus,
      limits: { closeMs: 60_000 },
    });
    await first.say("ann", "1");
    await Promise.all([held.asked, first.news.next("reply")]);
    const closed = first.runtime.close();
    held.answer();
    await closed;
    expect([textsOf(app), first.news.of("error")]).toEqual([["One.", "Two."], []]);
  });

  test.each([
    ["before it is posted, the next worker posts it", '"sending":false', ["One.", "Two."]],
    ["once it is marked as sending, it is not posted again", '"sending":true', ["Two."]],
  ])("if a worker dies with a reply %s", async (_, mark, expected) => {
    const app = await slack();
    const dying = mortal(memoryBus(), (entry) => JSON.stringify(entry).includes(mark));
    const first = await worker(app, { script: ["One."], bus: dying });
    await first.say("ann", "1");
    await until(() => dying.dead);
    const second = await worker(app, { script: ["Two."], bus: dying.bus });
    await second.say("ann", "2");
    expect(await posted(app, expected.length)).toEqual(expected);
  });
});

describe("the channel's state", () => {
  test("deleting an agent ends its buttons, and its thread is no longer followed", async () => {
    const app = await telegram();
    const bus = watched();
    const { say, press, group, runtime } = await worker(app, {
      script: [call("refund")],
      tools: [refund()],
      bus,
    });
    await say("ann", `${app.mention} Refund.`, { group: true });
    const card = await cardIn(app);
    const { Approve } = card.buttons;
    expect(bus.shared.size).toBe(2);
    await group.delete();
    expect(bus.shared.size).toBe(0);
    await say("ann", "Anyone?", { group: true });
    await press("bob", card, Approve);
    expect([await runtime.list({ kind: "assistant" }), app.notices]).toEqual([
      [],
      ["That is no longer open."],
    ]);
  });

  test("it expires", async () => {
    const app = await slack();
    const [bus, clock] = [watched(), manualClock()];
    const { say } = await worker(app, { script: ["Hello."], bus, clock });
    await say("ann", `${app.mention} Hi`, { group: true });
    await posted(app, 1);
    expect(bus.shared.size).toBeGreaterThan(1);
    await pass(clock, 31 * 86_400_000, 86_400_000);
    expect([...bus.shared.keys()]).toEqual([]);
  });
});

describe("Telegram", () => {
  test("a command is a message, so /stop stops", async () => {
    const app = await telegram();
    const tool = manualTool("search");
    const { say, news } = await worker(app, { script: [call("search"), "Stopped."], tools: [tool] });
    await say("ann", "Search.");
    await tool.started();
    await say("ann", "/stop@helper_bot", { entities: [{ type: "bot_command", offset: 0, length: 16 }] });
    expect((await news.next("input", { rule: "stop-word" })).event.content).toBe("/stop");
  });

  test("each file of an album is acknowledged only once it is stored", async () => {
    const app = await telegram();
    const bus = watched();
    const { send, news } = await worker(app, { script: () => "Seen.", bus, errors: [] });
    const album = ["a", "b"].map((name) => app.message("ann", "", { file: { name }, media_group_id: "1" }));
    bus.isDown = true;
    expect(await Promise.all(album.map((each) => send(each)))).toEqual([503, 503]);
    bus.isDown = false;
    expect(await Promise.all(album.map((each) => send(each)))).toEqual([200, 200]);
    await until(() => news.of("input").length === 2);
    expect(
      news
        .of("input")
        .map(({ event }) => event.attachments[0].name)
        .sort(),
    ).toEqual(["a", "b"]);
  });

  test("polling needs no webhook, and a server without rich messages gets MarkdownV2 whole", async () => {
    const app = Object.assign(await telegram(), { isOld: true });
    app.updates.push(app.message("ann", "Hi").update);
    await worker(app, {
      script: [`${"a.b ".repeat(1500)}End`],
      chat: { adapters: [app.adapter({ mode: "auto" })] },
    });
    await until(() => app.posts.at(-1)?.text.endsWith("End"));
    expect(textsOf(app).join(" ").replace(/\s+/g, " ")).toBe(`${"a.b ".repeat(1500)}End`);
  });
});

describe("setting it up", () => {
  test.each([
    [{ instruct: ["U11"] }, 'instruct: "U11" must start with slack:'],
    [{ adapters: {} }, "adapters: expected a list"],
    [{ to: undefined }, "to: expected a kind"],
    [{ approvers: [] }, "approvers"],
  ])("%j is refused", async (options, problem) => {
    const adapters = [(await slack()).adapter()];
    expect(() => chatChannel({ adapters, to: "assistant", ...options })).toThrow(problem);
  });

  test("an adapter that would take unsigned webhooks keeps the runtime from starting", async () => {
    const app = await telegram();
    app.server.script.push(undefined, () =>
      Response.json({ ok: true, result: { url: "https://example.test" } }),
    );
    const adapters = [app.adapter({ mode: "auto", secretToken: "" })];
    const starting = createRuntime({
      bus: memoryBus(),
      channels: [chatChannel({ adapters, to: "assistant" })],
    });
    await expect(starting).rejects.toMatchObject({ code: "invalid_config" });
  });

  test("fetch refuses another path, a huge body, and any request once the runtime has closed", async () => {
    const app = await slack();
    const { send, runtime } = await worker(app);
    const request = (path, body) => () => new Request(`http://127.0.0.1${path}`, { method: "POST", body });
    expect([await send(request("/teams", "{}")), await send(request("/slack", Buffer.alloc(6e6)))]).toEqual([
      404, 413,
    ]);
    await runtime.close();
    expect(await send(app.message("ann", "Hi"))).toBe(503);
  });
});

describeNats("two workers", ({ bus }) => {
  test.each([slack, telegram])("post each reply once, whichever gets the webhook", async (start) => {
    const app = await start();
    const namespace = crypto.randomUUID();
    const tools = [
      defineTool({ name: "refund", description: "Refunds.", needsApproval: true, run: () => "ok" }),
    ];
    const script = ({ messages }) => (messages.length === 1 ? call("refund") : `Reply ${messages.length}`);
    const [one, two] = [
      await worker(app, { script, tools, bus: bus({ namespace }) }),
      await worker(app, { script, tools, bus: bus({ namespace }) }),
    ];
    const mention = app.message("ann", `${app.mention} Refund.`, { group: true });
    expect(await Promise.all([one.send(mention), two.send(mention)])).toEqual([200, 200]);
    const card = await cardIn(app);
    await Promise.all([one, two].map(({ press }) => press("bob", card, card.buttons.Approve)));
    await posted(app, 3);
    await one.say("ann", "More", { group: true });
    await posted(app, 4);
    await until(
      async () =>
        (await two.group.query({ name: "chat-posts", queries: { n: (_, all) => all.length } }, "n")) === 0,
    );
    await one.runtime.close();
    await two.say("ann", "More", { group: true });
    expect((await posted(app, 5)).slice(1)).toEqual([
      "refund: approved by bob.",
      "Reply 3",
      "Reply 5",
      "Reply 7",
    ]);
    expect(app.notices).toEqual(["That is no longer open."]);
  });
});
