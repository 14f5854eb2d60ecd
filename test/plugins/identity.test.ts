import { defineAgent, defineTool, memoryBus } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { expect, test } from "vitest";
import { byHand } from "../integrations/channels/by-hand.ts";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, spawn } from "../support/family.ts";
import { call, deferred, mortal, pass, peek, standby, start, until } from "../support/harness.ts";

const ADA = "ada@example.com";
const byMetadata = ({ metadata }) => ({ email: metadata.email });
const listed = async (spy, email = ADA) =>
  (await spy.shared.values(`address ${email}`)).map(({ agent }) => agent).sort();

async function postOffice({ to, ...options }) {
  const feed = byHand({ to });
  const started = await start({ router: false, script: () => "Ok.", channels: [feed], ...options });
  const write = (id, ...emails) => feed.say(id, id, { parties: { to: emails } });
  /** What has reached an agent. The question comes behind all that was sent to it. */
  async function mailOf(name = "alice") {
    const agent = started.runtime.agent("assistant", name);
    await agent.ask("Anything?");
    return (await agent.history()).filter(({ role }) => role === "event").map(({ text }) => text);
  }
  return { ...started, feed, write, mailOf };
}

test.each([
  { name: "Ada\r\nBcc: eve@example.org" },
  { name: "Ada <eve@example.org>" },
  { name: " " },
  { email: "Ada <ada@example.com>" },
  { email: "ada@example.com,eve@example.org" },
  { email: "ada@example.com\n" },
  { mail: ADA },
])("the identity %j is refused, as a value and from a function", async (identity) => {
  expect(() => defineAgent({ name: "a", model: scriptedModel([]), identity })).toThrow(/agent a. identity/);
  const { agent, news } = await start({ identity: () => identity });
  expect((await agent.ask("Hi.")).status).toBe("failed");
  expect(news.of("error").at(-1).message).toContain("the identity function of assistant");
});

test.each([
  [{ name: "Ada", email: ADA }, `Be brief.\n\nYour name is "Ada". Your mail address is "${ADA}".`],
  [{ name: "Ada" }, 'Be brief.\n\nYour name is "Ada".'],
  [{}, "Be brief."],
  [undefined, "Be brief."],
])("the model, a tool and a transport are told the identity %j", async (identity, instructions) => {
  const [read, sent] = [deferred(), deferred()];
  const whoami = defineTool({ name: "whoami", description: "", run: (_, c) => read.resolve(c.identity()) });
  const push = { name: "push", send: async (_, to) => sent.resolve(to.from) ?? "sent" };
  const { agent, turns } = await start({
    identity: identity && (async () => identity),
    instructions: "Be brief.",
    tools: [whoami],
    messaging: { transports: [push], person: { addresses: { push: "topic" } } },
    script: bySteps(call("whoami"), call("reply_to_user", { text: "Hi." })),
  });
  await agent.ask("Go.");
  expect(turns()[0].instructions).toBe(instructions);
  expect([await read.promise, await sent.promise]).toEqual([identity ?? {}, identity]);
});

describeBuses("a declared address", (createBus) => {
  test("finds its agent in any letter case and after a restart, follows a change, and ends with delete()", async () => {
    const bus = createBus();
    const first = await postOffice({ bus, identity: byMetadata });
    await first.agent.ask("Hi.", { metadata: { email: "Ada@Example.com" } });
    await first.runtime.close();

    const { agent, write, mailOf, runtime } = await postOffice({ bus, identity: byMetadata });
    const spy = await peek(bus);
    await write("one", "ADA@example.COM", ADA, "nobody@example.com");
    await agent.ask("Move.", { metadata: { email: "new@example.com" } });
    await write("two", ADA);
    await write("three", "new@example.com");
    expect([await mailOf(), await listed(spy)]).toEqual([["one", "three"], []]);
    await agent.delete();
    await write("four", "new@example.com");
    expect([await listed(spy, "new@example.com"), await runtime.list({ kind: "assistant" })]).toEqual([
      [],
      [],
    ]);
  });

  test("is listed for an agent that is older than it, and removed when the definition drops it", async () => {
    const bus = createBus();
    const before = await postOffice({ bus });
    await before.agent.ask("Hi.");
    await before.runtime.close();
    const during = await postOffice({
      bus,
      identity: ({ address }) => ({ email: `${address.name}@example.com` }),
    });
    const spy = await peek(bus);
    await until(async () => (await listed(spy, "alice@example.com")).length === 1);
    await during.write("one", "alice@example.com");
    expect(await during.mailOf()).toEqual(["one"]);
    await during.runtime.close();
    await postOffice({ bus });
    await until(async () => (await listed(spy, "alice@example.com")).length === 0);
  });

  test("that the function has taken from a resting agent delivers nothing to it", async () => {
    let email = ADA;
    const { agent, write, mailOf, bus } = await postOffice({
      bus: createBus(),
      identity: async () => ({ email }),
    });
    await agent.ask("Hi.");
    email = "new@example.com";
    await write("private", ADA);
    expect([await mailOf(), await listed(await peek(bus))]).toEqual([[], []]);
  });

  test("that two agents share reaches neither, until one of them has lost it", async () => {
    const [errors, emails] = [[], { alice: ADA, bob: ADA }];
    const identity = ({ address }) => ({ email: emails[address.name] });
    const { write, mailOf, bus } = await postOffice({ bus: createBus(), errors, identity });
    await Promise.all([mailOf("alice"), mailOf("bob")]);
    await write("one", ADA);
    expect([await mailOf("alice"), await mailOf("bob")]).toEqual([[], []]);
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringMatching(
        /ada@example.com went to no agent.*2 agents declare it \(assistant.alice, assistant.bob\)/,
      ),
    ]);

    emails.alice = undefined;
    await write("two", ADA);
    const spy = await peek(bus);
    await until(async () => (await listed(spy)).length === 1);
    await write("three", ADA);
    expect([await mailOf("alice"), await mailOf("bob")]).toEqual([[], ["three"]]);
  });
});

test("an entry that has outlived its agent does not bring it back, and is cleared", async () => {
  const { agent, write, news, bus, runtime } = await postOffice({ identity: () => ({ email: ADA }) });
  await agent.ask("Hi.");
  const spy = await peek(bus);
  const [entry] = await spy.shared.values(`address ${ADA}`);
  await agent.delete();
  await spy.shared.set(`address ${ADA}`, entry.agent, entry);
  await write("late", ADA);
  await news.next("settled", { status: "rejected" });
  await until(async () => (await listed(spy)).length === 0);
  expect(await runtime.list({ kind: "assistant" })).toEqual([]);
});

test("a sub-agent knows its identity, and never claims the address", async () => {
  const { root, models, bus, news } = await family({
    lead: { identity: byMetadata, subagents: ["aide"], script: bySteps(spawn("aide")) },
    aide: { identity: byMetadata, script: [async () => (await listed(await peek(bus))).join()] },
  });
  await root.ask("Go.", { metadata: { email: ADA } });
  const { event } = await until(() => news.of("input").find(({ event }) => event.task));
  expect([event.content, models.aide.requests[0].instructions]).toEqual([
    "lead.root",
    expect.stringContaining(ADA),
  ]);
});

test("the channel's `to` wins over a declared address, and the sender gets nothing even by `to`", async () => {
  const to = ({ content }) => (content === "unrouted" ? undefined : { kind: "assistant", name: "desk" });
  const identity = ({ address }) => ({ email: `${address.name}@example.com` });
  const { write, mailOf, feed } = await postOffice({ to, identity });
  await Promise.all([mailOf("alice"), mailOf("desk")]);
  await write("routed", "alice@example.com");
  await write("unrouted", "alice@example.com");
  await feed.say("own", "own", { parties: { from: "Desk@example.com", to: [] } });
  expect([await mailOf("alice"), await mailOf("desk")]).toEqual([["unrouted"], ["routed"]]);
});

test("an identity function that hangs holds up no halt, and the event is then refused with an error", async () => {
  const [clock, asked] = [manualClock(), deferred()];
  let hangs = false;
  const identity = () => (hangs ? new Promise(asked.resolve) : { email: ADA });
  const { agent, write, news, mailOf, turns } = await postOffice({
    clock,
    identity,
    script: bySteps(() => (turns().length === 1 ? new Promise(() => {}) : "Ok.")),
  });
  await agent.send("Think.");
  await until(() => turns().length === 1);
  hangs = true;
  await write("one", ADA);
  await asked.promise;
  hangs = false;
  await agent.interrupt();
  await until(() => turns()[0].signal.aborted);
  await pass(clock, 30_000);
  expect((await news.next("error")).message).toMatch(/could not be checked.*did not end within 30 s/);
  expect(await mailOf()).toEqual([]);
});

test("an agent whose worker dies before the bus has its address is listed by the next", async () => {
  const bus = mortal(memoryBus(), (entry) => JSON.stringify(entry).includes(`address:${ADA}`));
  const first = await postOffice({ bus, identity: { email: ADA } });
  await first.agent.send("Hi.");
  await until(() => bus.dead);
  const spy = await peek(bus.bus);
  expect(await listed(spy)).toEqual([]);
  await postOffice({ bus: bus.bus, identity: { email: ADA } });
  await until(async () => (await listed(spy)).length === 1);
});

test("a worker from before a deploy leaves the new address alone, and delivers by it", async () => {
  const bus = memoryBus();
  const newer = await postOffice({ bus, identity: { email: ADA } });
  await newer.agent.ask("Hi.");
  await newer.runtime.close();
  await postOffice({ bus: standby(bus), identity: { email: ADA } });
  const older = await postOffice({ bus });
  await older.mailOf();
  await older.write("one", ADA);
  expect(await older.mailOf()).toEqual(["one"]);
});
