import { connect } from "nats";
import { createRuntime, defineAgent, defineTool, memoryBus } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { describeBuses, describeNats } from "../support/buses.ts";
import { bySteps, last } from "../support/family.ts";
import { call, deferred, manualStep, manualTool, pass, start, tap, until } from "../support/harness.ts";

const tool = (name, run, more) => defineTool({ name, description: "A tool.", run, ...more });

/** Runs `work` with a plugin's agent, as the plugin's tool. Resolves with the tool's result. */
async function within(work, { plugin, others = [], ...options } = {}) {
  const tools = (agent) => [tool("work", (_, context) => work(agent, context))];
  const plugins = [{ name: "mine", tools, ...plugin }, ...others];
  const started = await start({ script: bySteps(call("work"), last), plugins, ...options });
  return { ...started, text: (await started.agent.ask("Go.", { metadata: { plan: "pro" } })).text };
}

describe("a definition", () => {
  const model = scriptedModel([]);

  test.each([
    [{}, /plugins.*name/s],
    [{ name: "my plugin" }, /plugins.*name/s],
    [{ name: "a", tools: [] }, /tools.*function/s],
    [{ name: "a", schema: {} }, /Standard Schema/],
    [{ name: "a", on: { turnEnd() {} } }, /turnEnd/],
    [{ name: "a", on() {} }, /on: .*expected record, received function/],
    [{ name: "a", commands: { add: 1 } }, /commands.*add/s],
    [{ name: "a", toolContext() {} }, /toolContext.*object of functions/s],
  ])("refuses the plugin %o", (plugin, message) => {
    expect(() => defineAgent({ name: "a", model, plugins: [plugin] })).toThrow(message);
  });

  const reserved =
    "address clean-up declaration heartbeat hook identity message schedule subscription task-notice timer";
  test.each([...reserved.split(" "), "taken"])("refuses a second plugin named %s", async (name) => {
    const agents = [{ name: "a", model, plugins: [{ name: "taken" }, { name }] }];
    await expect(createRuntime({ agents, bus: memoryBus() })).rejects.toThrow(new RegExp(name));
  });
});

describe("before a model call", () => {
  test("plugins add to the instructions and to the events, in order, and get only new events", async () => {
    const seen = [];
    const plugin = (name) => ({
      name,
      async prompt(_, events) {
        if (name === "a") seen.push(events.map(({ content }) => content));
        return { system: `System ${name}.`, withEvents: `Line ${name}.` };
      },
    });
    const { agent, turns, transcript } = await start({
      script: [call("noop"), "Done."],
      instructions: "Own.",
      tools: [tool("noop", () => "ok", { withEvents: ({ address }) => `For ${address.name}.` })],
      plugins: [plugin("a"), plugin("b")],
    });
    await agent.ask("Hello.");
    expect(turns()[1].instructions).toBe("Own.\n\nSystem a.\n\nSystem b.");
    expect(transcript().map(({ text }) => text)).toEqual([
      "Hello.\n\nLine a.\n\nLine b.\n\nFor alice.",
      "",
      "ok",
    ]);
    expect(seen).toEqual([["Hello."], []]);
  });

  test("the definition's tool wins over a plugin's", async () => {
    const { text } = await within(() => "The plugin's.", { tools: [tool("work", () => "Own.")] });
    expect(text).toBe("Own.");
  });

  const fails = () => Promise.reject(new Error("Down."));
  test.each([
    [{ beforeModel: fails }, /beforeModel function of the plugin bad: Down/],
    [{ tools: fails }, /tools function of the plugin bad: Down/],
    [{ prompt: fails }, /prompt function of the plugin bad: Down/],
    [{ prompt: () => "Text." }, /prompt of the plugin bad/],
    [{ tools: () => [{ name: "x" }] }, /tools of the plugin bad/],
    [{ tools: () => [tool("twin", fails), tool("twin", fails)] }, /twin/],
  ])("a plugin's failure fails the turn, and names its cause (%#)", async (plugin, message) => {
    const { agent, news } = await start({ plugins: [{ name: "bad", ...plugin }] });
    expect((await agent.ask("Hello.")).status).toBe("failed");
    expect((await news.next("error")).message).toMatch(message);
  });

  test("onCreate and then beforeModel hold the first call, and a halt aborts the wait", async () => {
    const [created, ready] = [manualStep(), manualStep()];
    const prompt = vi.fn();
    const { agent, model } = await start({
      script: ["Hi."],
      hooks: { onCreate: created },
      plugins: [{ name: "slow", beforeModel: (_, signal) => ready(signal), prompt }],
    });
    const first = agent.ask("Hello.");
    const [signal] = await Promise.all([ready.asked, created.asked]);
    await agent.interrupt();
    expect([(await first).status, signal.aborted]).toEqual(["interrupted", true]);
    ready.answer();
    const second = agent.ask("Again.");
    await until(async () => (await agent.status()).state === "thinking");
    expect([model.requests, prompt.mock.calls]).toEqual([[], []]);
    created.answer();
    expect((await second).text).toBe("Hi.");
  });
});

describeBuses("admit", (createBus) => {
  test("holds up later events, but not an interrupt", async () => {
    const [work, check] = [manualTool("work"), manualStep()];
    const { agent, news } = await start({
      bus: createBus(),
      script: bySteps(call("work")),
      router: false,
      tools: [work],
      plugins: [{ name: "filter", admit: ({ id }) => (id === "slow" ? check() : undefined) }],
    });
    await agent.send("Go.", { id: "first" });
    const run = await work.started();
    await agent.send("Spam.", { id: "slow" });
    await check.asked;
    await agent.send("Later.", { id: "later" });
    await agent.interrupt({ id: "halt" });
    await until(() => run.signal.aborted);
    expect(news.of("input").map(({ id }) => id)).toEqual(["first"]);
    check.answer({ reject: "No spam." });
    expect(await news.settled("slow")).toMatchObject({ status: "rejected", text: "No spam." });
    await news.settled("halt");
    expect(news.of("input").map(({ id }) => id)).toEqual(["first", "later", "halt"]);
  });
});

test("a backlog is read from the bus once, although each event waits for admit", async () => {
  const [loading, read] = [deferred(), []];
  const bus = tap(memoryBus(), (lease) => ({
    load: () => loading.promise.then(lease.load),
    async read(...args) {
      const page = await lease.read(...args);
      read.push(...page.map(({ seq }) => seq));
      return page;
    },
  }));
  const plugins = [{ name: "filter", admit: async () => undefined }];
  const { agent } = await start({ bus, plugins, router: false, script: () => "Hi." });
  for (let index = 1; index <= 20; index++) await agent.send("Hello.");
  const outcome = agent.ask("Last.");
  loading.resolve();
  await outcome;
  // A paused reader also looks through the backlog once, for a cancel.
  expect(read.length).toBeLessThanOrEqual(2 * 21);
});

describe("checks", () => {
  test.each([
    ["throws", () => JSON.parse("{"), /JSON/],
    ["rejects", () => Promise.reject(new Error("Down.")), /Down/],
    ["returns false", () => false, /must return \{ reject \} or nothing/],
    ["hangs", () => deferred().promise, /within 30 s/],
  ])("an admit that %s rejects only that event", async (_, check, message) => {
    const [clock, admit] = [manualClock(), vi.fn(check)];
    const plugins = [{ name: "filter", admitField: "context", admit }];
    const { agent, news } = await start({ clock, plugins, script: ["Hi."] });
    const outcome = agent.ask("Checked.", { context: { any: 1 } });
    await until(() => admit.mock.calls[0]);
    await pass(clock, 30_000);
    expect([(await outcome).status, (await agent.ask("Plain.")).text]).toEqual(["rejected", "Hi."]);
    expect((await news.next("error")).message).toMatch(message);
  });

  test.each([
    [{ deny: "Too much." }, /Too much/],
    ["no", /check that must come before it failed/],
  ])("beforeTool's %o wins over another plugin's ask", async (decision, message) => {
    const run = vi.fn();
    const plugin = { beforeTool: () => ({ ask: "Sure?" }) };
    const { text } = await within(run, { plugin, others: [{ name: "b", beforeTool: async () => decision }] });
    expect([text, run.mock.calls]).toEqual([expect.stringMatching(message), []]);
  });

  test("beforeTool's ask holds the call until it is approved", async () => {
    const { agent, news } = await start({
      script: [call("pay"), last],
      tools: [tool("pay", () => "Paid.")],
      plugins: [{ name: "guard", beforeTool: ({ name }) => ({ ask: `Allow ${name}?` }) }],
    });
    const outcome = agent.ask("Go.");
    const { callId, reason } = await news.next("approval");
    await agent.approve({ callId, approved: true });
    expect([reason, (await outcome).text]).toEqual(["Allow pay?", "Paid."]);
  });
});

describe("listeners", () => {
  test("hear an agent's whole life, in order", async () => {
    const heard = [];
    const types = "loaded created metadataChanged turnStarted callEnded turnEnded interrupted reset deleting";
    const listen = ({ type }, { stage }) => void heard.push(`${type} ${stage}`);
    const on = Object.fromEntries(types.split(" ").map((type) => [type, listen]));
    const think = manualStep();
    const { agent } = await within(() => "ok", { plugin: { on }, script: [call("work"), "Done.", think] });
    await agent.send("More.");
    await think.asked;
    await agent.reset();
    await agent.delete();
    expect(heard.slice(0, 11)).toEqual([
      "loaded new",
      "metadataChanged new",
      ...["created", "turnStarted", "callEnded", "turnEnded"].map((type) => `${type} active`),
      ...["turnStarted", "interrupted", "turnEnded", "reset"].map((type) => `${type} active`),
      "deleting deleting",
    ]);
  });

  test("that throw give an error, and harm neither the turn nor the next plugin", async () => {
    const fail = () => JSON.parse("{");
    const [errors, reply] = [[], vi.fn()];
    const plugins = [
      { name: "bad", on: { reply: fail, error: fail } },
      { name: "good", on: { reply } },
    ];
    const { agent, news } = await start({ script: ["Hi."], plugins, errors });
    expect((await agent.ask("Hello.")).text).toBe("Hi.");
    expect((await news.next("error")).message).toMatch(/^The plugin bad failed on reply\./);
    expect([reply.mock.calls[0][0].text, errors.length]).toEqual(["Hi.", 1]);
  });
});

describe("a plugin's agent", () => {
  test("shows the agent as it is now", async () => {
    const clock = manualClock();
    const { text } = await within(
      (agent) => {
        agent.send({ id: "own", content: "Look." });
        const { address, root, metadata, stage, isIdle, limits } = agent;
        const waiting = agent.waitingEvents().map(({ id, source }) => [id, source]);
        return [
          address,
          root,
          metadata,
          stage,
          isIdle,
          limits.records,
          agent.now(),
          agent.status().state,
          waiting,
        ];
      },
      { clock, script: bySteps(call("work"), ({ messages }) => messages[2].text) },
    );
    const address = { kind: "assistant", name: "alice" };
    expect(JSON.parse(text)).toEqual([
      ...[address, address, { plan: "pro" }, "active", false, 10_000, clock.now(), "tool-running"],
      [["own", { type: "plugin", name: "mine" }]],
    ]);
  });

  test("stores files and shared values, and asks the model aside", async () => {
    const { text, news } = await within(
      async (agent, { signal }) => {
        const file = await agent.attach({
          name: "a.txt",
          mediaType: "text/plain",
          data: Buffer.from("Bytes."),
        });
        await agent.shared.set("colours", "alice", "red");
        await agent.commit();
        return [
          Buffer.from(await agent.open(file)).toString(),
          await agent.open({ blob: "missing" }),
          await agent.shared.values("colours"),
          await agent.sideSession({ event: { content: "Sum up." }, briefing: "Be short.", signal }),
        ];
      },
      {
        script: { turn: [call("work"), last], plugin: [last] },
      },
    );
    expect(JSON.parse(text)).toEqual([
      "Bytes.",
      null,
      ["red"],
      expect.stringMatching(/Sum up.*Be short\. You can only read/s),
    ]);
    expect([news.of("reply").length, news.of("input").length]).toEqual([1, 1]);
  });

  test("waits for a change, and limits work by the runtime's clock", async () => {
    const clock = manualClock();
    const { text } = await within(
      async (agent) => {
        const changed = agent.until(() => agent.records.get("a") !== undefined);
        agent.records.put({ id: "a", data: 1 });
        await changed;
        const work = manualStep();
        const late = agent.withTimeout({ ms: 1000 }, work).catch(({ name }) => name);
        await clock.advance(1000);
        return [await late, (await work.asked).aborted];
      },
      { clock },
    );
    expect(JSON.parse(text)).toEqual(["TimeoutError", true]);
  });

  test.each([
    [(agent) => agent.send({ contents: "Typo." }), /contents/],
    [(agent) => agent.emit({ type: "reply", text: "Forged." }), /an output of mine/],
    [(agent) => agent.for({ name: "absent" }), /has no plugin absent/],
  ])("refuses a bad request (%#)", async (work, message) => {
    expect((await within(work)).text).toMatch(message);
  });

  test("makes a member of a tool's context once, when it is read, and tells it when the call is over", async () => {
    const count = vi.fn((_, { id, background, checkLive }) => ({ id, background, checkLive }));
    const unused = vi.fn();
    const { text } = await within(
      (_, context) => [
        context.count.id === context.callId,
        context.count.background,
        context.count.checkLive(),
      ],
      { plugin: { toolContext: { count, unused } } },
    );
    expect([text, count.mock.calls.length, unused.mock.calls]).toEqual(["[true,false,null]", 1, []]);
    expect(count.mock.results[0].value.checkLive).toThrow(/Only a running call/);
  });

  test("masks a secret that the handle has given it", async () => {
    const use = (agent, { reveal }) => {
      const value = reveal(reference);
      agent.emit({ type: "plugin", name: "used", data: { value } });
      return [value.length, agent.mask({ value }).value === reference];
    };
    const plugins = [{ name: "mine", tools: (agent) => [tool("work", (_, context) => use(agent, context))] }];
    const { agent, news } = await start({ script: [call("work"), last], plugins });
    const reference = await agent.keepSecret({ id: "key", value: "correct horse battery" });
    expect((await agent.ask("Go.")).text).toBe("[21,true]");
    expect((await news.next("plugin")).data).toEqual({ value: reference });
  });
});

const notes = {
  name: "notes",
  commands: {
    add(body, agent) {
      agent.records.put({ id: body.id, data: body });
      agent.emit({ type: "plugin", name: "added", data: body.id });
    },
  },
  queries: { list: (_, records) => records.map(({ data }) => data), broken: () => JSON.parse("{") },
};

describeBuses("commands and queries", (createBus) => {
  test("a command runs in order with events, creates the agent, and stays out of its history", async () => {
    const prompt = ({ records }) => ({
      system: records
        .list()
        .map(({ id }) => id)
        .join(),
    });
    const { agent, news, runtime } = await start({
      bus: createBus(),
      script: ({ instructions }) => instructions,
      plugins: [{ ...notes, prompt }],
    });
    expect(await agent.query(notes, "list")).toEqual([]);
    await agent.command(notes, "add", { id: "a" });
    expect(await news.next("plugin")).toMatchObject({ plugin: "notes", name: "added", data: "a" });
    expect(await runtime.list({ kind: "assistant" })).toEqual([agent.address]);
    await agent.command("notes", "add", { id: "b" });
    expect((await agent.ask("Which?")).text).toBe("a,b");
    expect(await agent.query(notes, "list")).toEqual([{ id: "a" }, { id: "b" }]);
    expect((await agent.history()).map(({ role }) => role)).toEqual(["user", "assistant"]);
  });
});

test("a bad command gives an error output, and a bad query rejects", async () => {
  const rejects = { name: "async", commands: { run: () => Promise.reject(new Error("Down.")) } };
  const errors = [];
  const { agent, news } = await start({ plugins: [notes, rejects], errors });
  await agent.command("notes", "toString");
  await agent.command("notes", "add");
  await agent.command("async", "run");
  await until(() => news.of("error").length === 2 && errors.length === 1);
  expect(news.of("error").map(({ code, message }) => `${code} ${message}`)).toEqual([
    expect.stringMatching(/^invalid_request The command toString of the plugin notes failed\. No plugin/),
    expect.stringMatching(/^hook_failed The command add of the plugin notes failed\./),
  ]);
  await expect(agent.query(notes, "toString")).rejects.toThrow(/has no query "toString"/);
  await expect(agent.command("notes", "add", "x".repeat(2 ** 24))).rejects.toThrow(/limits\.eventBytes/);
});

test("only an idempotent command runs ahead of an event that waits", async () => {
  const [check, ran] = [manualStep(), []];
  const commands = { early: () => void ran.push("early"), late: () => void ran.push("late") };
  const plugins = [{ name: "mine", admit: check, commands, idempotentCommands: ["early"] }];
  const { agent } = await start({ plugins, script: ["Hi."] });
  await agent.send("Hello.");
  await agent.command("mine", "late");
  await agent.command("mine", "early");
  await until(() => ran.length > 0);
  check.answer();
  await until(() => ran.length === 3);
  expect(ran).toEqual(["early", "late", "early"]);
});

describeNats("a plain client", ({ url, bus }) => {
  async function serving(plugins) {
    const namespace = crypto.randomUUID();
    const started = await start({ bus: bus({ namespace }), plugins });
    const nats = await connect({ servers: url() });
    onTestFinished(() => nats.close());
    const request = async (verb, body) =>
      (await nats.request(`${namespace}.agent.${verb}.assistant.alice`, body, { timeout: 20_000 })).json();
    return { ...started, request };
  }

  test("gives a plugin its body as it was sent", async () => {
    const { request, news } = await serving([notes]);
    const body = '{"id":"a","due":null,"list":[1,null],"order":12345678901234567890}';
    expect(await request("command", `{"plugin":"notes","name":"add","body":${body}}`)).toEqual({ ok: true });
    await news.next("plugin");
    expect(await request("query", '{"plugin":"notes","name":"list","body":null}')).toEqual([
      { id: "a", due: null, list: [1, null], order: "12345678901234567890" },
    ]);
  });

  test("is told whose fault a failure is, and cannot reach a built-in plugin", async () => {
    const { request } = await serving([notes]);
    const codeOf = async (verb, plugin, name) =>
      (await request(verb, JSON.stringify({ plugin, name }))).error.code;
    expect(await codeOf("query", "notes", "broken")).toBe("hook_failed");
    expect(await codeOf("command", "notes", "absent")).toBe("invalid_request");
    expect(await codeOf("command", "message", "answer")).toBe("invalid_request");
    expect(await codeOf("query", "message", "inbox")).toBe("invalid_request");
  });

  test("finds no responder for a kind without commands", async () => {
    const { request } = await serving([{ name: "notes", queries: notes.queries }]);
    expect(await request("query", '{"plugin":"notes","name":"list"}')).toEqual([]);
    await expect(request("command", "{}")).rejects.toThrow(/503|no responders/);
  });
});

describeBuses("a plugin's host", (createBus) => {
  test("starts once, reaches the kind's agents, and ends with the runtime", async () => {
    const [work, errors, hosts, onCall] = [manualTool("work"), [], [], vi.fn()];
    const plugin = {
      name: "mine",
      start(host) {
        hosts.push(host);
        host.groups.join("assistant.mine", onCall);
        host.onServing(() => host.create("made"));
      },
    };
    const options = { script: [call("work")], tools: [work], limits: { records: 7 } };
    const { runtime } = await start({ ...options, bus: createBus(), plugins: [plugin], errors });
    const [host] = hosts;
    expect([hosts.length, host.kind, host.limitsOf("assistant").records]).toEqual([1, "assistant", 7]);
    expect(host.clock.now()).toBeGreaterThan(0);
    await until(async () => (await host.list({ kind: "assistant" })).some(({ name }) => name === "made"));
    await host.agent("assistant", "bob").send("Go.");
    await work.started();
    const bob = host.activeAgents(plugin).find(({ address }) => address.name === "bob");
    await host.shared.set("group", "key", 1);
    expect(await bob.shared.get("group", "key")).toBe(1);
    expect(await host.groups.call("assistant.mine")).toBe(true);
    host.report(new Error("Noted."));
    await runtime.close();
    expect([host.signal.aborted, errors.map(({ message }) => message)]).toEqual([true, ["Noted."]]);
    expect(onCall).toHaveBeenCalled();
  });
});

test("a plugin that cannot start fails createRuntime", async () => {
  const plugins = [{ name: "mine", start: () => Promise.reject(new Error("No database.")) }];
  await expect(start({ plugins })).rejects.toThrow("No database.");
});
