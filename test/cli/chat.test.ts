import { createRuntime } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { chatLive } from "../../cli/chat/live.ts";
import { Screen } from "../../cli/chat/screen.ts";
import { call, manualStep, manualTool, start } from "../support/harness.ts";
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
