import { createRuntime, defineTool } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import {
  call,
  calls,
  deferred,
  manualStep,
  manualTool,
  pass,
  record,
  start,
  until,
} from "../support/harness.ts";

const ALERT = { source: "monitor", content: "Disk full." };
const URGENT = { ...ALERT, context: { priority: "urgent" } };
const WEEK = 7 * 86_400_000;

const transport = (send = async () => {}) => ({ name: "push", send: vi.fn(send) });
const messagingBy = (push) => ({ transports: [push], person: { addresses: { push: "phone" } } });
const pendingOf = async (agent) => (await agent.status()).calls.filter(({ approval }) => approval);
const approvalsIn = async (agent, page) =>
  (await agent.history(page)).filter(({ role }) => role === "approval");
const textOf = (messages) => messages.map(({ text }) => text).join("\n");

async function pending({ tools = [], ...options } = {}) {
  const pay = manualTool("pay", { needsApproval: true });
  const started = await start({
    tools: [pay, ...tools],
    router: false,
    script: bySteps(call("pay")),
    ...options,
  });
  const { id } = await started.agent.send("Pay.");
  const { callId } = await started.news.next("approval");
  return { ...started, pay, callId, id };
}

describe("a call that waits for approval", () => {
  test.each([
    ["an alert", ALERT],
    ["an urgent alert", URGENT],
    ["a message", "What time is it?"],
  ])("becomes a task for %s, and its event settles after its result", async (_, event) => {
    const { agent, news, pay, callId, id, transcript } = await pending();
    expect((await agent.ask(event)).status).toBe("answered");
    expect(transcript()[2].text).toMatch(/has NOT run.*approval/);
    expect(await agent.status()).toMatchObject({
      state: "idle",
      calls: [{ id: callId, started: false, approval: { arguments: "{}" } }],
      tasks: [{ id: callId, progress: expect.stringMatching(/has not run/) }],
    });
    expect(news.of("settled").map((each) => each.id)).not.toContain(id);

    await agent.approve({ callId, approved: true, by: "ann", reason: "Fine." });
    expect(await news.next("decision")).toMatchObject({ callId, approved: true, by: "ann", reason: "Fine." });
    pay.runs[0].resolve("paid in full");
    expect((await news.settled(id)).status).toBe("answered");
    expect(transcript().at(-1).text).toContain("paid in full");
  });

  test("lets an event in once its siblings have ended", async () => {
    const look = manualTool("look");
    const { agent, transcript } = await pending({ tools: [look], script: bySteps(calls("pay", "look")) });
    const run = await look.started();
    const alert = agent.ask(ALERT);
    await until(async () => (await agent.status()).waiting.length);
    run.resolve("seen");
    await alert;
    expect(textOf(transcript())).toMatch(/NOT run.*\nseen\n.*Disk full/s);
  });

  test("as a task outlives a restart, and a denial wakes the model", async () => {
    const { agent, runtime, bus, callId, pay, id } = await pending();
    await agent.ask(ALERT);
    await runtime.close();
    const next = await start({ bus, tools: [pay], script: [last] });
    await next.agent.approve({ callId, approved: false, reason: "Too much." });
    expect([(await next.news.settled(id)).text, pay.runs]).toEqual([
      expect.stringContaining("Too much."),
      [],
    ]);
  });

  test.each([
    ["a halt", ({ agent }) => agent.interrupt(), "closed"],
    ["a cancel", ({ agent }) => agent.interrupt("Forget it."), "closed"],
    ["the user's preempt", ({ agent }) => agent.send("Wait.", { strategy: "preempt" }), "closed"],
    ["cancel_task", ({ agent }) => agent.send("Drop it."), "closed"],
    ["its deadline", (_, clock) => pass(clock, WEEK), "expired"],
  ])("as a task is ended by %s", async (_, act, cause) => {
    const clock = manualClock();
    const drop = (request) =>
      last(request).includes("Drop it.") ? call("cancel_task", { task: waiting.callId }) : "Ok.";
    const waiting = await pending({ clock, script: bySteps(call("pay"), "Ok.", drop) });
    const { agent, news, callId, id, pay } = waiting;
    await agent.ask(URGENT);
    await act(waiting, clock);
    await news.settled(id);
    await expect(agent.approve({ callId, approved: true })).rejects.toThrow("not waiting");
    expect([news.of("decision"), pay.runs]).toMatchObject([[{ callId, approved: false, cause }], []]);
  });

  test("is in the history until it is decided, even if it is older than the page", async () => {
    const { agent, callId } = await pending();
    expect(await approvalsIn(agent)).toMatchObject([{ callId, name: "pay", arguments: "{}" }]);
    for (let count = 0; count < 8; count++) await agent.ask(ALERT);
    const page = await agent.history({ limit: 2 });
    expect(page).toMatchObject([{ role: "approval", callId, id: page[1].id }, {}, {}]);
    expect(await approvalsIn(agent, { before: page[0].id })).toEqual([]);
    await agent.approve({ callId, approved: false, by: "ann" });
    expect([await approvalsIn(agent), await approvalsIn(agent, { limit: 1 })]).toEqual([[], []]);
    expect(textOf(await agent.history())).toContain("pay was denied by ann.");
  });

  test("sends no message after the decision", async () => {
    const [push, lookup] = [transport(), deferred()];
    const person = vi.fn(() => lookup.promise);
    const { agent, callId, idle } = await pending({ messaging: { transports: [push], person } });
    await until(() => person.mock.calls[0]);
    await agent.approve({ callId, approved: false });
    lookup.resolve({ addresses: { push: "phone" } });
    await agent.ask(ALERT);
    await idle();
    expect([push.send.mock.calls, (await agent.inbox())[0].deliveries]).toEqual([[], []]);
  });
});

describe("approve()", () => {
  test.each([true, false])(
    "resolves for only one of two racing decisions (the second: %s)",
    async (second) => {
      const { agent, callId, news } = await pending();
      const both = [true, second].map((approved, by) => agent.approve({ callId, approved, by: `${by}` }));
      expect((await Promise.allSettled(both)).map(({ status }) => status)).toEqual(["fulfilled", "rejected"]);
      expect(news.of("decision")).toMatchObject([{ approved: true, by: "0" }]);
    },
  );

  test.each([
    ["removed the tool", () => ({}), /no tool/],
    [
      "changed it",
      () => ({ tools: [defineTool({ name: "pay", description: "New.", run() {} })] }),
      /changed/,
    ],
    ["denies it", (pay) => ({ tools: [pay], hooks: { beforeTool: () => ({ deny: "Frozen." }) } }), /Frozen/],
  ])("rejects after a deploy that %s", async (_, definition, problem) => {
    const { runtime, bus, callId, pay } = await pending();
    await runtime.close();
    const { agent, news } = await start({ bus, script: ["Ok."], ...definition(pay) });
    await expect(agent.approve({ callId, approved: true })).rejects.toThrow(problem);
    expect([await news.next("decision"), pay.runs]).toMatchObject([{ approved: false, cause: "closed" }, []]);
  });

  test("decides nothing while no worker runs", async () => {
    const { runtime, bus, callId, pay } = await pending();
    await runtime.close();
    const client = await createRuntime({ bus });
    onTestFinished(() => client.close());
    let time = Date.now();
    const now = vi.spyOn(Date, "now");
    onTestFinished(() => now.mockRestore());
    now.mockImplementation(() => (time += 1000));
    const decided = client.agent("assistant", "alice").approve({ callId, approved: true });
    await expect(decided).rejects.toThrow("nothing was decided");
    now.mockRestore();
    const { agent } = await start({ bus, tools: [pay], script: ["Ok."] });
    await agent.ask(ALERT);
    expect([await pendingOf(agent), pay.runs]).toMatchObject([[{ id: callId }], []]);
  });
});

/** The root's child has a child, which makes the call. */
async function tree(step, { root = {}, leaf = {}, resumes = false, ...options } = {}) {
  const pay = manualTool("pay", { needsApproval: true });
  const all = await family(
    {
      desk: { subagents: ["team"], script: bySteps(spawn("team")), ...root },
      team: { subagents: ["clerk"], script: bySteps(spawn("clerk")) },
      clerk: { tools: [pay], script: bySteps(step), messaging: {}, ...leaf },
    },
    options,
  );
  const { id } = resumes ? {} : await all.root.send("Go.");
  const team = await all.childOf(all.root);
  return { ...all, id, pay, team, clerk: await all.childOf(team) };
}

describeBuses("a grandchild's prompts", (createBus) => {
  test("are decided at the root after a restart, and its later work is halted from there", async () => {
    const bus = createBus();
    const script = (request) => (/^Go on\.|your task\./i.test(last(request)) ? call("pay") : "Done.");
    const first = await tree(undefined, { bus, leaf: { script } });
    const { callId } = await first.news.next("approval");
    await first.news.settled(first.id);
    await first.runtime.close();

    const { root, news, pay, clerk, states } = await tree(undefined, {
      bus,
      leaf: { script },
      resumes: true,
    });
    await root.approve({ callId, approved: true });
    pay.runs[0].resolve("paid");
    await until(async () => (await states())[0] === "completed");
    const work = clerk.ask("Go on.");
    await until(() => news.of("approval").some((each) => each.callId !== callId));
    await root.interrupt();
    expect([(await work).status, await pendingOf(root)]).toEqual(["interrupted", []]);
  });
});

describe("a grandchild's approval", () => {
  test("shows at the root, which tells the person once and can decide it", async () => {
    const push = transport();
    const messaging = messagingBy(push);
    const { root, news, clerk, pay, models, id } = await tree(call("pay"), {
      root: { messaging },
      leaf: { messaging },
    });
    const { callId, agent } = await news.next("approval");
    await news.settled(id);
    await until(async () => (await root.inbox())[0]?.deliveries[0]?.status === "sent");
    expect(agent).toEqual(clerk.address);
    expect([await pendingOf(root), await root.inbox(), await approvalsIn(root)]).toMatchObject(
      Array(3).fill([{ agent }]),
    );
    await root.approve({ callId, approved: true, by: "ann" });
    expect(await news.next("decision")).toMatchObject({ callId, approved: true, by: "ann", agent });
    expect([pay.runs, push.send.mock.calls, models.desk.requests].map(({ length }) => length)).toEqual([
      1, 1, 2,
    ]);
  });

  test.each([
    ["is decided there", ({ clerk }, callId) => clerk.approve({ callId, approved: false })],
    ["expires", (_, __, clock) => pass(clock, 1000)],
    ["is halted at the root", ({ root }) => root.interrupt()],
    ["is halted in between", ({ team }) => team.interrupt()],
  ])("leaves the root when it %s", async (_, act) => {
    const clock = manualClock();
    const all = await tree(call("pay"), { clock, limits: { approvalMs: 1000 } });
    const { root, news, pay } = all;
    const { callId } = await news.next("approval");
    await act(all, callId, clock);
    await news.next("decision", { callId, approved: false });
    await expect(root.approve({ callId, approved: true })).rejects.toThrow("not waiting");
    expect([await pendingOf(root), await root.inbox(), pay.runs]).toEqual([[], [], []]);
  });

  test("does not block a root whose tool awaits the child", async () => {
    const run = (_, context) => context.spawn({ agent: "team", task: "Pay." });
    const tools = [defineTool({ name: "delegate", description: "Delegates.", run })];
    const { root, news, pay, id } = await tree(call("pay"), {
      root: { tools, script: bySteps(call("delegate")) },
    });
    const { callId } = await news.next("approval");
    expect((await root.ask(ALERT)).status).toBe("answered");
    await root.approve({ callId, approved: true });
    pay.runs[0].resolve("paid");
    expect((await news.settled(id)).status).toBe("answered");
  });
});

describe("a grandchild's question", () => {
  async function asking(input, options) {
    const all = await tree(call("ask_user", { question: "Which card?", ...input }), options);
    const { message } = await all.news.next("outgoing");
    await all.news.settled(all.id);
    const heard = (text) => until(() => all.models.clerk.requests.find((each) => last(each).includes(text)));
    return { ...all, message, heard };
  }

  test("reaches the listeners of the root's own plugin, and so does its end", async () => {
    const seen = [];
    const listen = ({ type, question }) => seen.push([type, question.text]);
    const plugins = [{ name: "mine", on: { questionAsked: listen, questionEnded: listen } }];
    const { root, message } = await asking({}, { root: { plugins } });
    await root.answer({ id: message.id, text: "The gold one." });
    await expect
      .poll(() => seen)
      .toEqual([
        ["questionAsked", "Which card?"],
        ["questionEnded", "Which card?"],
      ]);
  });

  test.each([
    ["answer()", ({ root, message }) => root.answer({ id: message.id, text: "The gold one." })],
    ["a typed reply", ({ root }) => root.send("The gold one.")],
    [
      "the child's own answer()",
      ({ clerk, message }) => clerk.answer({ id: message.id, text: "The gold one." }),
    ],
  ])("shows at the root, and ends with %s", async (_, answer) => {
    const all = await asking();
    const { root, clerk, message, news } = all;
    const shown = [{ id: message.id, text: "Which card?", agent: clerk.address }];
    expect([(await root.status()).questions, await root.inbox()]).toMatchObject([shown, shown]);
    await answer(all);
    await all.heard("The gold one.");
    await until(() => news.of("outgoing").at(-1).message.ended);
    expect((await root.status()).questions).toBeUndefined();
    await expect(root.answer({ id: message.id, text: "No." })).rejects.toThrow("not a question that waits");
  });

  test("takes a secret from the root, which only the asker can reveal", async () => {
    const run = vi.fn(({ code }, { reveal }) => reveal(code).length);
    const use = defineTool({ name: "use", description: "Uses.", input: { type: "object" }, run });
    const script = (request) => {
      const code = /secret:\w+/.exec(last(request))?.[0];
      if (request.messages.length === 1) return call("ask_user", { question: "Code?", secret: true });
      return code ? call("use", { code }) : "Ok.";
    };
    const { root, team, clerk, message } = await asking({}, { leaf: { tools: [use], script } });
    await root.answer({ id: message.id, text: "482913" });
    await until(() => run.mock.results[0]?.value === 6);
    expect(
      JSON.stringify(await Promise.all([root, team, clerk].map((each) => each.history()))),
    ).not.toContain("482913");
  });
});

describe("a typed message", () => {
  async function asked(...questions) {
    const asks = questions.flatMap((each) => call("ask_user", { question: "Well?", ...each }).calls);
    const started = await start({ messaging: {}, script: bySteps({ calls: asks }) });
    await started.agent.ask("Book it.");
    await until(async () => (await started.agent.status()).questions?.length === questions.length);
    return started;
  }
  const [colour, size] = [{ options: ["Red", "Dark blue"] }, { options: ["S", "XL"] }];

  test.each([
    ["At seven.", [{}], ["completed"]],
    ["dark BLUE, please", [colour], ["completed"]],
    ["2", [colour], ["completed"]],
    ["xl", [colour, size], ["running", "completed"]],
    ["red", [colour, { secret: true }], ["completed", "running"]],
    ["What is the weather?", [{}], ["running"]],
    ["Why do you need it?", [{ secret: true }], ["running"]],
    ["I am bored.", [colour], ["running"]],
    ["At seven.", [{}, {}], ["running", "running"]],
    ["Stop!", [{}], ["cancelled"]],
  ])("%j with the questions %j leaves them %j, and reaches the model", async (text, questions, states) => {
    const { agent, transcript } = await asked(...questions);
    const ids = (await agent.status()).questions.map(({ id }) => id);
    expect((await agent.ask(text)).status).toBe("answered");
    const { tasks } = await agent.status();
    expect(ids.map((id) => tasks.find((task) => task.id === id).state)).toEqual(states);
    expect(textOf(transcript())).toContain(text);
    expect((await agent.history()).findLast(({ role }) => role === "user").text).toBe(text);
  });

  test("that is withheld still stops a call that has not started", async () => {
    const [send, step] = [manualTool("send"), manualStep()];
    const script = [call("ask_user", { question: "Code?", secret: true }), step, "Ok."];
    const { agent, news } = await start({ messaging: {}, tools: [send], script });
    await agent.send("Go.");
    await news.next("outgoing");
    const { id } = await agent.send("No, not to Bob.");
    await news.next("input", { id });
    step.answer(call("send"));
    expect([(await news.settled(id)).status, send.runs]).toEqual(["answered", []]);
  });

  test("that answers is still routed, and always wakes the main turn", async () => {
    const step = manualStep();
    const script = { turn: [call("ask_user", { question: "Go on?" }), step, last], router: ["record"] };
    const { agent, news, model } = await start({ messaging: {}, script });
    await agent.send("Go.");
    await news.next("outgoing");
    const answer = agent.ask("Mm-hmm.");
    expect((await news.next("verdict")).verdict).toBe("queue");
    step.answer("Asked.");
    expect((await answer).text).toContain("Mm-hmm.");
    expect(model.requests.find(({ purpose }) => purpose === "router").background).toBeFalsy();
  });

  test("from a third party answers nothing", async () => {
    const { agent } = await asked({});
    await agent.ask(ALERT);
    expect((await agent.status()).questions).toHaveLength(1);
  });

  test.each(["hunter2", "The code is 482913.", "is it 482913?", "correct horse battery staple"])(
    "%j is withheld while a secret is asked for",
    async (text) => {
      const { agent, news, model } = await asked({ secret: true });
      await agent.ask(text);
      expect(last(model.requests.at(-1))).toMatch(/withheld this message/);
      expect(JSON.stringify([news.all, model.requests])).not.toContain(text);
    },
  );
});

describe("a sub-agent that has reported, and has other work", () => {
  async function finished() {
    const dig = manualTool("dig");
    const script = (request) => (last(request).includes("Dig on.") ? call("dig") : "Done.");
    const all = await tree("Done.", { leaf: { tools: [dig], script } });
    await until(
      async () => (await all.states())[0] === "completed" && (await all.root.status()).state === "idle",
    );
    return { ...all, dig };
  }

  test.each([
    ["a halt", (root) => root.interrupt()],
    ["a reset", (root) => root.reset()],
  ])("is stopped by %s at the root, which wakes none at rest", async (_, stop) => {
    const { root, team, clerk, dig } = await finished();
    const between = record(team);
    const work = clerk.ask("Dig on.");
    const { signal } = await dig.started();
    await stop(root);
    expect([(await work).status, signal.aborted, between.all]).toEqual(["interrupted", true, []]);
  });

  test("is spared if that work came after the halt", async () => {
    const { root, news, clerk, dig } = await finished();
    await news.settled((await root.interrupt()).id);
    const work = clerk.ask("Dig on.");
    const run = await dig.started();
    await root.ask(ALERT);
    run.resolve("dug");
    expect((await work).status).toBe("answered");
  });
});
