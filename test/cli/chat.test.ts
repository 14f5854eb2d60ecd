import { Readable } from "node:stream";
import { createRuntime, defineTool } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { chatLive } from "../../cli/chat/live.ts";
import { chatPiped } from "../../cli/chat/piped.ts";
import { Screen } from "../../cli/chat/screen.ts";
import { createPrinter } from "../../cli/view/printer.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import { call, manualStep, manualTool, start, until } from "../support/harness.ts";
import { terminal } from "./terminal.ts";

const [ESC, CTRL_C, CTRL_D, LEFT] = ["\x1b", "\x03", "\x04", "\x1b[D"];

async function open(agent, size) {
  const tty = terminal(size);
  const stop = new AbortController();
  const left = chatLive(agent, { screen: new Screen(tty), signal: stop.signal });
  onTestFinished(() => {
    stop.abort();
    return left.catch(() => {});
  });
  const shows = (pattern) => expect.poll(tty.text).toMatch(pattern);
  await shows(/^>$/m);
  return { ...tty, left, shows };
}

test("a reply streams above the line being typed, and is left once when it ends", async () => {
  const step = manualStep();
  const { agent } = await start({ script: [step] });
  const { type, shows, text, beforeCursor } = await open(agent, { columns: 30 });
  type("Hello\r");
  const { onText } = await step.asked;
  type(`日本語 and enough more text to wrap${LEFT}${LEFT}`);
  onText("Good ");
  const typed = "> 日本語 and enough more text\nto wrap";
  await shows(`user      Hello\nagent     Good\n[thinking] Esc halts\n${typed}`);

  step.answer("Good morning.");
  await shows(`user      Hello\nagent     Good morning.\n[idle] Ctrl-D leaves\n${typed}`);
  expect(text().match(/Hello|Good|日本語|\[/g)).toEqual(["Hello", "Good", "[", "日本語"]);
  expect(beforeCursor()).toBe("to wr");
});

test("a line that exactly fills its row does not eat the transcript", async () => {
  const { agent } = await start({ script: ["Hi."] });
  await agent.ask("Hello");
  const { type, shows } = await open(agent, { columns: 30 });
  type("x".repeat(28));
  await shows(/x{28}$/);
  type("y");
  await shows(/agent +Hi\.\n\[idle\] Ctrl-D leaves\n> x{28}\ny$/);
});

test("a reply that is taller than the terminal shows its end, and leaves no copies behind", async () => {
  const step = manualStep();
  const { agent } = await start({ script: [step] });
  const { type, shows, text } = await open(agent, { rows: 8 });
  type("Count\r");
  const { onText } = await step.asked;
  const lines = Array.from({ length: 20 }, (_, index) => `n${index}`);
  for (const line of lines) {
    onText(`${line}\n`);
    await shows(`${line}\n[thinking]`);
  }
  step.answer(`${lines.join("\n")}\n`);
  await shows("[idle]");
  expect(text().match(/\bn\d+/g)).toEqual(lines);
});

test("the status line shows running tools, tasks and their progress", async () => {
  const [search, build] = [manualTool("search"), manualTool("build", { background: true })];
  const { agent } = await start({
    tools: [search, build],
    script: [call("build"), call("search"), "Wait.", "Ok."],
  });
  await agent.send("Go");
  (await build.started()).context.progress("10%");
  await search.started();

  const { shows } = await open(agent);
  await shows("[tool-running · search · task build (10%)] Esc halts");
  build.runs[0].context.progress("\x1b[2J60%");
  search.runs[0].resolve("found");
  await shows("[idle · task build (\\u001b[2J60%)] Esc halts");
  build.runs[0].resolve("built");
  await shows(/build returned: built\nagent +Ok\.\n\[idle\] Ctrl-D leaves/);
});

test.each([
  ["Esc", ESC],
  ["Ctrl-C", CTRL_C],
])("%s halts a working agent, marks its text as cut off, and keeps what is typed", async (_, key) => {
  const step = manualStep();
  const { agent } = await start({ script: [step] });
  const { type, shows } = await open(agent);
  type("Write\rnext");
  const { onText, signal } = await step.asked;
  onText("Once upon");
  await shows("Once upon");
  type(key);
  await shows(/Write\nhalt +from user\ncut off +Once upon\n\[idle\] Ctrl-D leaves\n> next$/);
  expect(signal.aborted).toBe(true);
});

test("a slash forces a strategy, and a parallel answer is marked", async () => {
  const search = manualTool("search");
  const { agent, news } = await start({
    tools: [search],
    script: { turn: [call("search")], side: ["Noon."], router: ["queue"] },
  });
  const { type, shows } = await open(agent);
  type("Find\r");
  await search.started();
  type("/Parallel The time?\r");
  await shows(/parallel +Noon\.\n\[tool-running · search\]/);
  type("/queue\r");
  await shows(/error +The event is empty/);
  type("/etc/hosts too\r");
  await shows(/router +queue/);
  expect(news.of("input").map(({ event, rule }) => [event.content, rule])).toEqual([
    ["Find", "default"],
    ["The time?", "explicit"],
    ["/etc/hosts too", "router"],
  ]);
});

test("it opens with recent history, and shows what others send", async () => {
  const { agent } = await start({ script: ["Hi.", "Noted."] });
  await agent.ask("Hello");
  const { shows } = await open(agent);
  await agent.send({ source: { type: "email" }, channel: "mail", content: "Buy\x07 now" });
  await shows(/\.\nuser +Hello\nagent +Hi\.\nevent +email on mail: Buy\\u0007 now\nagent +Noted\.\n\[idle/);
});

test("Ctrl-C leaves an idle agent, and gives the terminal back", async () => {
  const { agent, news } = await start();
  const { type, left, text, input } = await open(agent);
  expect(input.isRaw).toBe(true);
  type(CTRL_C);
  await left;
  expect(input.isRaw).toBe(false);
  expect(text()).not.toMatch(/idle|>/);
  expect(news.of("input")).toEqual([]);
});

test("Ctrl-D leaves a working agent to its work, with the last line sent", async () => {
  const step = manualStep();
  const { agent } = await start({ script: [step] });
  const { type, left } = await open(agent);
  type(`Write\r${CTRL_D}`);
  await left;
  expect((await step.asked).signal.aborted).toBe(false);
});

test("with no worker it says that it waits, and a second Ctrl-C leaves", async () => {
  const { runtime, bus } = await start();
  await runtime.close();
  const client = await createRuntime({ bus });
  onTestFinished(() => client.close());
  const { type, shows, left } = await open(client.agent("assistant", "alice"));
  type("Hello\r");
  await shows("[idle · waiting for a worker]");
  type(CTRL_C + CTRL_C);
  await left;
});

test("it ends with an error when the runtime closes", async () => {
  const { agent, runtime } = await start();
  const { left, input } = await open(agent);
  await Promise.all([expect(left).rejects.toMatchObject({ code: "closed" }), runtime.close()]);
  expect(input.isRaw).toBe(false);
});

const inputs = (news) => news.of("input").map(({ event }) => event.content);
const repeat = (request) => `Heard: ${last(request)}`;

test.each([
  ["marks it", ({ paste, type }, text) => [paste(text.slice(0, -1)), type("\r")]],
  ["marks none", ({ type }, text) => type(text)],
])("a pasted block is one message, from a terminal that %s", async (_, paste) => {
  const { agent, news } = await start({ script: ["Ok."] });
  const chat = await open(agent);
  paste(chat, "Fix this:\r\r\tif (日本) {\r\n}\r");
  await chat.shows("Ok.");
  expect(inputs(news)).toEqual(["Fix this:\n\n\tif (日本) {\n}"]);
  chat.type(CTRL_D);
  await chat.left;
  expect(chat.marksPastes()).toBe(false);
});

test("a paste that is taller than the terminal waits for Enter, and its keys do nothing", async () => {
  const { agent, news } = await start({ script: ["Ok."] });
  const { paste, type, shows, text } = await open(agent, { columns: 40, rows: 8 });
  const block = `${"row\n".repeat(300)}${CTRL_C}\x1b[2Jend`;
  paste(block);
  type("!");
  await shows(/> ….*row↵.*!$/s);
  type("\r");
  await shows("Ok.");
  expect(inputs(news)).toEqual([`${block}!`]);
  expect(text()).not.toContain("↵");
});

test("text wraps at its words, and /help is not sent", async () => {
  const { agent, news } = await start({
    script: ["The weather tomorrow is fine. 明日の天気は晴れのち曇りです"],
  });
  const { type, shows } = await open(agent, { columns: 31 });
  type("/Help\r");
  await shows(/^\/deny +\[id\] \[reason\]/m);
  type("Hi\r");
  await shows(
    "agent     The weather tomorrow\n          is fine. 明日の天気は\n          晴れのち曇りです\n",
  );
  expect(inputs(news)).toEqual(["Hi"]);
});

test("it shows what already waits, a sub-agent's too, once, and decides and answers it", async () => {
  const pay = manualTool("pay", { needsApproval: true });
  const asks = [
    call("pay", { to: "x".repeat(300) }),
    call("pay", { to: "bob" }),
    call("ask_user", { question: "When?" }),
  ];
  const { root, childOf } = await family({
    boss: { subagents: ["clerk"], script: bySteps(spawn("clerk")) },
    clerk: { tools: [pay], messaging: {}, script: bySteps({ calls: asks.flatMap(({ calls }) => calls) }) },
  });
  await root.send("Go");
  const [first, second] = await until(async () => {
    const { calls, questions } = await root.status();
    return questions && calls.length === 2 && calls;
  });
  const { type, shows, text } = await open(root, { columns: 400 });
  await shows("2 to /approve or /deny · 1 to /answer");
  expect(text()).toMatch(/question +When\? .*from clerk .*\napproval +pay \{"to":"x{300}"\} in clerk/);

  type("/approve\r");
  await shows(/error +2 calls wait/);
  type(`/deny ${first.id} Not them.\r`);
  await shows(/decision +pay denied .*\(Not them\.\)/);
  type(`/deny ${first.id} Again.\r`);
  await shows(new RegExp(`No call with that id.*\\n +${second.id}`));
  type("/approve\r");
  expect((await pay.started()).input).toEqual({ to: "bob" });
  const clerk = await childOf(root);
  type("/answer On Friday\r");
  await expect.poll(async () => JSON.stringify(await clerk.history())).toContain("On Friday");
  expect(text().match(/^(approval|question)/gm)).toHaveLength(3);
});

test("a message to the person shows once, and is read when they next type", async () => {
  const notify = (title) => call("send_notification", { title, text: "It has \x1b[2Jshipped." });
  const { agent } = await start({ messaging: {}, script: [notify("Old"), "Told.", notify("New"), "Told."] });
  await agent.ask("Go");
  const { type, shows, text } = await open(agent);
  const states = async () => (await agent.inbox()).map(({ state }) => state);
  await shows(/message +Old\n +It has \\u001b\[2Jshipped\./);
  expect(await states()).toEqual(["sent"]);
  type("More\r");
  await shows(/message +New/);
  await expect.poll(states).toEqual(["read", "sent"]);
  expect(text().match(/^message/gm)).toHaveLength(2);
});

test("a secret is typed without echo, is not recalled, and never takes a line that was begun before", async () => {
  const [step, login] = [manualStep(), manualTool("login")];
  const useCode = (request) => call("login", { code: /secret:\w+/.exec(last(request))[0] });
  const { agent, news } = await start({ messaging: {}, tools: [login], script: [step, "Asked.", useCode] });
  const { type, shows, text } = await open(agent);
  type("Log in\r/answer 1");
  step.answer(call("ask_user", { question: "The code?", secret: true }));
  await shows(/Asked\..*Type the secret.*\n> \/answer 1$/s);
  type("\r");
  await shows(/error +Type a secret alone.*\nsecret>$/s);
  type("/77");
  type("8899");
  await agent.setMetadata({ drawn: true });
  await shows(/metadata.*secret>$/s);
  type("\r");
  const { input, context } = await login.started();
  expect(context.reveal(input.code)).toBe("/778899");
  await shows(/\n>$/);
  type("\x1b[A");
  await shows(/> \/answer 1$/);
  expect(text() + JSON.stringify(news.all)).not.toContain("8899");
});

test("a piped /approve or /answer waits until the agent has asked", async () => {
  const pay = defineTool({ name: "pay", description: "Pays.", needsApproval: true, run: () => "paid" });
  const { agent, news } = await start({
    messaging: {},
    tools: [pay],
    script: [call("pay"), call("ask_user", { question: "Else?" }), repeat, repeat],
  });
  const { output, text } = terminal();
  const input = Readable.from(["Pay\n/approve\n/answer No\n"]);
  const printer = createPrinter({ json: false, output });
  expect(await chatPiped(agent, { input, printer, signal: new AbortController().signal })).toBe(0);
  expect(text()).toMatch(/approval +pay.*decision +pay approved.*question +Else\?/s);
  await expect.poll(() => inputs(news)).toEqual(["Pay", "No"]);
});
