import { defineTool, memoryBus, TransportError } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { bySteps, last } from "../support/family.ts";
import { call, deferred, manualTool, mortal, pass, peek, start, until } from "../support/harness.ts";

const MINUTE = 60_000;
const notify = (urgency) => call("send_notification", { title: "Fire", text: "The build is red.", urgency });

async function speaking(step, { person = {}, behave = {}, messaging, ...options } = {}) {
  const sent = [];
  const transport = (name) => ({
    name,
    async send(message, { address }) {
      sent.push({ name, address, message });
      return (await behave[name]?.()) ?? "sent";
    },
  });
  const addresses = { push: "topic", email: "a@example.com", sms: "+15550100" };
  const definition = {
    clock: manualClock(),
    script: bySteps(step),
    messaging: {
      transports: ["voice", "push", "email", "sms"].map(transport),
      person: () => ({ addresses, ...person }),
      ...messaging,
    },
    ...options,
  };
  const started = await start(definition);
  await started.agent.ask("Go.");
  const wait = (ms = 1) => pass(definition.clock, ms, MINUTE);
  if (definition.clock) await wait();
  const item = async () => (await started.agent.inbox())[0];
  return {
    ...started,
    sent,
    wait,
    item,
    via: () => sent.map(({ name }) => name),
    definition: { ...definition, bus: started.bus },
  };
}

test("plain text never goes out", async () => {
  const { via, agent, wait } = await speaking("Just thinking.");
  await wait(10 * MINUTE);
  expect([via(), await agent.inbox()]).toEqual([[], []]);
});

const night = { quietHours: { from: "22:00", to: "07:00", timezone: "UTC" } };

test.each([
  ["normal", {}, ["push"], ["push"]],
  ["normal", { present: true }, [], []],
  ["normal", { prefer: { normal: ["sms", "push"] } }, ["sms"], ["sms"]],
  ["low", {}, [], []],
  ["low", { prefer: { low: ["email"] } }, ["email"], ["email"]],
  ["normal", night, [], ["push"]],
  ["urgent", night, ["push"], ["push", "email", "sms"]],
  ["urgent", { present: true }, [], ["push", "email", "sms"]],
])(
  "a %s message to %j goes by %j at once, and by %j in the end",
  async (urgency, person, atOnce, inTheEnd) => {
    const { via, wait, item, sent, definition } = await speaking(notify(urgency), { person });
    expect(via()).toEqual(atOnce);
    await wait(20 * MINUTE);
    await pass(definition.clock, 7 * 60 * MINUTE, 60 * MINUTE);
    const { id, state } = await item();
    expect([via(), state, sent.filter(({ message }) => message.id !== id)]).toEqual([inTheEnd, "sent", []]);
  },
);

test("reading an urgent message stops its escalation, and its one state only moves forward", async () => {
  const { agent, via, wait, item, news } = await speaking(notify("urgent"), {
    behave: { email: () => "delivered" },
  });
  await wait(5 * MINUTE);
  const { id, state } = await item();
  await agent.mark({ id });
  await agent.mark({ id, state: "delivered" });
  await wait(20 * MINUTE);
  expect([state, (await item()).state, via()]).toEqual(["delivered", "read", ["push", "email"]]);
  expect([...new Set(news.of("outgoing").map(({ message }) => message.state))]).toEqual([
    "sent",
    "delivered",
    "read",
  ]);
});

test("a transport that fails is reported and tried again with backoff, and one that refuses gives way", async () => {
  const busy = () => Promise.reject(new TransportError("retry", "busy", { retryAfterMs: 7000 }));
  const email = vi.fn().mockImplementationOnce(busy).mockImplementationOnce(busy);
  const behave = { push: () => Promise.reject(new TransportError("refused", "no such topic")), email };
  const { via, wait, item, news } = await speaking(notify("normal"), { behave });
  const tries = [];
  for (const ms of [6990, 20, 9900, 200]) tries.push(await wait(ms).then(() => email.mock.calls.length));
  expect([tries, via().length, news.of("error").length]).toEqual([[1, 2, 2, 3], 4, 3]);
  expect((await item()).deliveries).toMatchObject([
    { transport: "push", status: "failed" },
    { transport: "email", status: "sent", attempts: 3 },
  ]);
});

describeBuses("messaging", (createBus) => {
  test("a crash between sending and recording that gives no second send, and marks it unconfirmed", async () => {
    const life = mortal(createBus());
    const { via, definition } = await speaking(notify("normal"), {
      bus: life,
      clock: undefined,
      behave: { push: () => deferred().promise },
    });
    await until(() => via().length).then(life.kill);
    const { agent } = await start({ ...definition, bus: life.bus });
    await until(async () => (await agent.inbox())[0].deliveries[0].status === "unconfirmed");
    await agent.ask("Well?");
    expect(via()).toEqual(["push"]);
  });

  test("a secret answer reaches its tool after a restart, and is neither stored nor shown to the model", async () => {
    const entered = [];
    const enter = defineTool({
      name: "enter_code",
      description: "Enters a code.",
      input: z.object({ code: z.string() }),
      run: ({ code }, { reveal }) => `Entered ${entered[entered.push(reveal(code)) - 1]}.`,
    });
    const script = bySteps(call("ask_user", { question: "The code?", secret: true }), "Asked.", (request) =>
      call("enter_code", { code: /secret:\w+/.exec(last(request))[0] }),
    );
    const first = await speaking(undefined, {
      bus: createBus(),
      clock: undefined,
      tools: [enter],
      script,
      limits: { idleMs: 0 },
    });
    const { id } = await first.item();
    await first.runtime.close();

    const { agent, news, model, bus } = await start(first.definition);
    await agent.answer({ id, text: " 493817\n" });
    await news.next("reply");
    await agent.ask({ source: { type: "phone" }, content: "They accepted 493817." });
    const spy = await peek(bus);
    const kept = JSON.stringify([
      await spy.journal("assistant.alice"),
      await agent.history(),
      news.all,
      model.requests,
    ]);
    expect([entered, kept.includes("493817"), kept.includes(`Entered secret:${id}`)]).toEqual([
      ["493817"],
      false,
      true,
    ]);
  });
});

describe("ask_user", () => {
  const ask = call("ask_user", {
    question: "Which day?",
    options: ["Mon", "Tue"],
    within: "12 minutes",
    urgency: "urgent",
  });

  test("is a task, whose answer is the user's own word and stops the escalation", async () => {
    const { agent, item, via, wait, turns } = await speaking(ask);
    const { id, text, question } = await item();
    expect([text, question]).toEqual([
      "Which day?\n- Mon\n- Tue",
      { secret: false, options: ["Mon", "Tue"] },
    ]);
    await agent.answer({ id, text: "Tuesday" });
    await wait(20 * MINUTE);
    expect([last(turns().at(-1)), via(), (await item()).state]).toEqual([
      expect.stringMatching(/source: user, time: .*completed\.\nTuesday$/),
      ["push"],
      "read",
    ]);
    await expect(agent.answer({ id, text: "Monday" })).rejects.toThrow(/not a question that waits/);
  });

  test("ends at its deadline, and nobody is chased after a halt", async () => {
    const late = await speaking(ask);
    await late.wait(13 * MINUTE);
    expect(late.turns().map(last).join()).toMatch(/ran out of time/);
    const halted = await speaking(ask);
    await halted.agent.interrupt();
    await halted.wait(20 * MINUTE);
    expect(halted.via()).toEqual(["push"]);
  });
});

test("a card degrades to text, files go by reference, and the model cannot choose the address", async () => {
  const chart = defineTool({
    name: "chart",
    description: "",
    run: (_, { attach }) => attach({ name: "a.csv", mediaType: "text/csv", data: Buffer.from("x,y") }),
  });
  const card = {
    title: "Sales",
    fields: [{ label: "May", value: "12" }],
    to: "evil@example.com",
    address: "evil",
  };
  const send = (request) => ({
    calls: [JSON.parse(last(request)), { name: "x", mediaType: "text/csv", blob: "../etc" }].map((file) => ({
      name: "send_card",
      input: { ...card, attachments: [file] },
    })),
  });
  const link = ({ id }) => `https://app.example.com/${id}`;
  const { sent, transcript } = await speaking(undefined, {
    tools: [chart],
    script: bySteps(call("chart"), send),
    messaging: { link },
  });
  expect(sent).toMatchObject([
    {
      address: "topic",
      message: { card: { title: "Sales" }, text: expect.stringMatching(/^Sales\nMay: 12\n\nhttps:/) },
    },
  ]);
  expect([`${sent[0].message.attachments[0].data}`, transcript().at(-1).text]).toEqual([
    "x,y",
    expect.stringMatching(/There is no attachment/),
  ]);
  expect(JSON.stringify(transcript())).not.toContain("x,y");
});

test.each([
  ["a long task, while the person is away,", 2 * MINUTE, {}, "Ok.", ["A task has finished: job."]],
  ["a short task", 1000, {}, "Ok.", []],
  ["a long task, while they are there,", 2 * MINUTE, { present: true }, "Ok.", []],
  [
    "a long task that the model tells of",
    2 * MINUTE,
    {},
    call("reply_to_user", { text: "Done!" }),
    ["Done!"],
  ],
])("the end of %s sends what it should", async (_, ms, person, reaction, texts) => {
  const job = manualTool("job", { background: true });
  const { wait, sent } = await speaking(undefined, {
    person,
    tools: [job],
    script: bySteps(call("job"), "Started.", reaction),
  });
  await wait(ms);
  job.runs[0].resolve("done");
  await wait();
  await wait(5 * MINUTE);
  expect(sent.map(({ message }) => message.text)).toEqual(texts);
});

test("the inbox keeps its newest messages, and no address is ever stored", async () => {
  const bus = memoryBus();
  const script = (request) =>
    request.messages.at(-1).role === "user" ? call("reply_to_user", { text: last(request) }) : "Ok.";
  const { agent, wait } = await speaking(undefined, { bus, script, limits: { inboxItems: 2 } });
  for (const text of ["A", "B"]) await agent.ask(text).then(() => wait());
  expect((await agent.inbox()).map(({ text }) => text)).toEqual(["A", "B"]);
  expect(JSON.stringify(await (await peek(bus)).journal("assistant.alice"))).not.toMatch(
    /topic|example\.com/,
  );
});

test("a transport that hangs is given up after a minute, and an urgent message goes on", async () => {
  const { via, wait, item } = await speaking(notify("urgent"), {
    behave: { push: () => deferred().promise },
  });
  await wait(7 * MINUTE);
  expect([via(), (await item()).deliveries[0].status]).toEqual([["push", "email"], "unconfirmed"]);
});

test("a person function that fails is tried again soon, and not for ever", async () => {
  const person = vi.fn(() => Promise.reject(new Error("no database")));
  const { wait, definition } = await speaking(notify("normal"), { messaging: { person } });
  await wait(5000);
  expect(person).toHaveBeenCalledTimes(2);
  await pass(definition.clock, 4 * 1440 * MINUTE, 120 * MINUTE);
  expect([person.mock.calls.length < 20, definition.clock.pending()]).toEqual([true, []]);
});

test("a secret stays masked, in messages too, for a tool that outlasts it", async () => {
  const dial = manualTool("dial", { background: true });
  const script = bySteps(call("ask_user", { question: "The code?", secret: true }), "Asked.", call("dial"));
  const { agent, item, wait, model, news } = await speaking(undefined, { tools: [dial], script });
  const { id } = await item();
  await agent.answer({ id, text: "493817" });
  const { context, resolve } = await dial.started();
  const code = context.reveal(`secret:${id}`);
  await wait(11 * MINUTE);
  expect(() => context.reveal(`secret:${id}`)).toThrow(/lapsed/);
  await context.tell({ text: `Used ${code}.` });
  resolve({ code: Number(code) });
  await wait();
  expect([(await agent.inbox())[1].text, JSON.stringify([model.requests, news.all]).includes(code)]).toEqual([
    `Used secret:${id}.`,
    false,
  ]);
});

test("a secret is masked whole when it holds an earlier one, and as a form encodes it", async () => {
  const dial = manualTool("dial", { background: true });
  const ask = call("ask_user", { question: "The password?", secret: true });
  const script = bySteps(ask, "Asked.", ask, "Asked again.", call("dial"));
  const { agent, wait } = await speaking(undefined, { tools: [dial], script });
  for (const text of ["open sesame", "open sesame 4938"]) {
    await agent.answer({ id: (await agent.inbox()).at(-1).id, text });
    await wait();
  }
  const { context } = await dial.started();
  await context.tell({ text: "Tried open sesame 4938, and then open+sesame." });
  await wait();
  const [first, second, told] = await agent.inbox();
  expect(told.text).toBe(`Tried secret:${second.id}, and then secret:${first.id}.`);
});

test("commands that an earlier release left in the inbox are carried out", async () => {
  const { agent, bus, news, item } = await speaking(call("ask_user", { question: "Sure?" }));
  const { id } = await item();
  const earlier = await peek(bus);
  const post = (command) =>
    earlier.publish("assistant.alice", { lane: "control", body: Buffer.from(JSON.stringify(command)) });
  await post({ command: "follow", edition: 0, id: "one" });
  await post({ command: "mark", message: id, state: "delivered" });
  await until(async () => (await item()).state === "delivered");
  await post({ command: "answer", message: id, text: "Yes." });
  await news.settled(`answer:${id}`);
  expect([(await agent.status()).tasks[0].state, news.of("error")]).toEqual(["completed", []]);
});
