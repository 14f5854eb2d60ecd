import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { createRuntime, memoryBus } from "safepoint";
import { createPhone, twilioCarrier } from "safepoint/call";
import { manualClock, scriptedModel, simulatedTwilio } from "safepoint/simulator";
import { expect, onTestFinished } from "vitest";
import { pass, record, until } from "../../support/harness.ts";

export const BANK = "+18005550199";
export const WORD_MS = 400;
const PUBLIC_URL = "https://example.com/phone";

export const lastText = ({ messages }) => messages.at(-1).text;
export const wholeText = ({ messages }) => messages.map(({ text }) => text).join("\n");
export const spokenIn = ({ messages }) =>
  messages.filter(({ role, text }) => role === "assistant" && /\w/.test(text)).map(({ text }) => text);

/** A script that gives the first reply whose pattern is in the messages since its last one, or else stays silent. */
export const replies =
  (...rules) =>
  (request) => {
    const { messages } = request;
    const news = wholeText({
      messages: messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1),
    });
    const [pattern, reply] = [...rules, [/The call has ended/, "Summary."], [/^/, "..."]].find(([each]) =>
      each.test(news),
    );
    return typeof reply === "function" ? reply(request, pattern.exec(news)) : reply;
  };

/** An assistant that can phone, the agent on its line, and a stand-in carrier, all on one clock that the test moves. */
export async function setUp(
  script,
  { phone: options, agents = [], bus = memoryBus(), errors, ...definition } = {},
) {
  const clock = manualClock();
  const server = createServer(
    getRequestListener((request) => carrier.fetch(request), { overrideGlobalObjects: false }),
  );
  server.on("upgrade", (...upgrade) => carrier.upgrade(...upgrade));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const twilio = await simulatedTwilio({
    clock,
    wordsPerMinute: 60_000 / WORD_MS,
    voiceUrl: `${PUBLIC_URL}/voice`,
    route: (url) => url.replace("https://example.com", `http://127.0.0.1:${server.address().port}`),
  });
  const carrier = twilioCarrier({ ...twilio.account, publicUrl: PUBLIC_URL });
  const phone = createPhone({ carrier, mayDial: (number) => number === BANK, ...options });
  const model = scriptedModel(script);
  const parentModel = scriptedModel((request) => {
    const [, name, input] = /^(\w+) (\{.*\})$/m.exec(lastText(request)) ?? [];
    return name ? { calls: [{ name, input }] } : "Noted.";
  });
  const logged = errors ?? [];
  const runtime = await createRuntime({
    agents: [
      { name: "assistant", model: parentModel, router: false, tools: [phone.tool], messaging: {} },
      { name: "call", model, plugins: [phone.plugin], messaging: {}, ...definition },
      ...agents,
    ],
    bus,
    clock,
    limits: { closeMs: 0 },
    logger: { error: ({ err }) => logged.push(err) },
  });
  onTestFinished(async () => {
    await runtime.close();
    await twilio.close();
    server.close().closeAllConnections();
    if (!errors) expect(logged).toEqual([]);
    twilio.assertDone();
  });
  const parent = runtime.agent("assistant", "alice");
  const news = record(parent);

  /** Lets the worker and the carrier do all that they can without time passing. */
  async function settle() {
    for (let round = 0; round < 2; round++) {
      await pass(clock, 0.001);
      await twilio.flush();
    }
  }
  async function wait(ms) {
    for (let left = ms; left > 0; left -= WORD_MS / 2) {
      await settle();
      await clock.advance(Math.min(left, WORD_MS / 2));
    }
    await settle();
  }
  /** Has the assistant use a tool. */
  const use = (name, input) => parent.ask(`${name} ${JSON.stringify(input)}`);
  async function dial(number = BANK) {
    await use("initiate_phone_call", { number, task: "Unblock my card." });
    const [{ id: task }] = (await parent.status()).tasks.slice(-1);
    return { line: await twilio.nextCall(), task, agent: runtime.agent("call", `alice/${task}`) };
  }
  const turns = () => model.requests.filter(({ purpose }) => purpose === "turn");
  return {
    ...{ clock, twilio, runtime, bus, model, parentModel, parent, news, settle, wait, use, dial, turns },
    lastTurn: () => turns().at(-1),
    /** A call that has been answered. `say` resolves once the agent has acted on the last word. */
    async connect() {
      const call = await dial();
      await call.line.answer();
      await settle();
      return { ...call, say: (text) => this.say(call.line, text) };
    },
    async say(line, text) {
      const said = line.say(text);
      await wait(text.split(" ").length * WORD_MS);
      await said;
    },
    /** The end of the parent's task, which may take the clock a second or two. */
    async result(task) {
      const ended = () =>
        news
          .of("tool")
          .find(({ callId, status }) => callId === task && ["ok", "error", "aborted"].includes(status));
      await wait(1200);
      return until(ended);
    },
  };
}
