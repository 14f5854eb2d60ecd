import { memoryBus, TransportError } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { replayJournal } from "../../machines/journal/replay.ts";
import { describeBuses } from "../support/buses.ts";
import { call, manualTool, peek, start, tap, until } from "../support/harness.ts";

const AGENT = "assistant.alice";
const nested = (depth) => JSON.parse(`${"[".repeat(depth)}${"]".repeat(depth)}`);
const replying = (extra) => ({ generate: async () => ({ text: "Yes.", calls: [], ...extra }) });

async function expectReadable({ bus, runtime }) {
  const connection = await peek(bus);
  await runtime.close();
  expect(replayJournal(await connection.journal(AGENT), 10).context.created).toBe(true);
}

test.each([
  [
    "a huge count",
    replying({ usage: { inputTokens: Number.MAX_SAFE_INTEGER, outputTokens: 9 } }),
    "answered",
  ],
  ["a name that is no text", { ...replying(), about: { name: null } }, "answered"],
  ["half a surrogate pair", replying({ reasoning: "\ud800" }), "answered"],
  [
    "__proto__",
    replying({ native: { origin: "x", fields: JSON.parse('{"__proto__":{"a":1}}') } }),
    "answered",
  ],
  ["deep nesting", replying({ native: { origin: "x", fields: { a: nested(500) } } }), "failed"],
])("the journal stays readable when a model gives %s", async (_, model, status) => {
  const started = await start({ model });
  for (const text of ["Hi.", "Again."]) expect((await started.agent.ask(text)).status).toBe(status);
  await expectReadable(started);
});

test.each([Number.NaN, Number.POSITIVE_INFINITY])(
  "it stays readable when a transport asks for a wait of %s",
  async (retryAfterMs) => {
    const send = () => Promise.reject(new TransportError("retry", "Busy.", { retryAfterMs }));
    const messaging = { transports: [{ name: "post", send }], person: () => ({ addresses: { post: "a" } }) };
    const started = await start({ script: [call("reply_to_user", { text: "Hi." }), "Sent."], messaging });
    await started.agent.ask("Hi.");
    await until(() =>
      started.news.of("outgoing").some(({ message }) => message.deliveries[0]?.status === "retrying"),
    );
    await expectReadable(started);
  },
);

test("an image's type must be text", async () => {
  const look = manualTool("look");
  const { agent } = await start({ script: [call("look")], tools: [look] });
  await agent.send("Look.");
  const { context } = await look.started();
  await expect(context.show("", [{ mediaType: ["image/png"], data: Buffer.from("x") }])).rejects.toThrow(
    /must be PNG/,
  );
});

test("an entry that could not be read back is not written", async () => {
  const errors = [];
  const { agent, bus } = await start({
    script: () => "Yes.",
    clock: manualClock(Date.UTC(12_000, 0)),
    errors,
  });
  await agent.send("Hi.");
  expect((await until(() => errors[0])).message).toMatch(/could not be read back \(at: /);
  expect(await (await peek(bus)).journal(AGENT)).toEqual([]);
});

/** Leaves an agent with metadata and a child, whose last entries have passed through `spoil`. */
async function spoilt(bus, spoil) {
  const state = { spoils: false };
  const tapped = tap(bus, (lease) => ({
    append: (entry) =>
      lease.append(state.spoils && lease.agent === AGENT ? { ...entry, data: spoil(entry.data) } : entry),
  }));
  const tool = manualTool("work");
  const script = ({ messages }) => (messages.at(-1).text === "Old." ? call("work") : "Yes.");
  const definition = { script, tools: [tool], subagents: ["assistant"] };
  const first = await start({ bus: tapped, ...definition });
  const asked = first.agent.ask("Old.", { metadata: { plan: "gold" } });
  const { context, resolve } = await tool.started();
  resolve(await context.spawn({ agent: "assistant", task: "Help." }));
  await asked;
  state.spoils = true;
  await first.agent.ask("More.");
  await first.runtime.close();
  const errors = [];
  return { ...(await start({ bus, errors, ...definition, name: "bob" })), errors };
}

test("a count that an earlier release let grow too large is no damage", async () => {
  const { runtime } = await spoilt(memoryBus(), (data) => ({
    ...data,
    spent: { ...data.spent, total: 2 ** 54 },
  }));
  expect((await runtime.agent("assistant", "alice").ask("Hi.")).status).toBe("answered");
});

const DAMAGE = {
  "a bad value": (data) => ({ ...data, entries: [{ type: "assistant" }] }),
  "no record at all": () => "?",
};

describeBuses("a journal", (createBus) => {
  test.each(Object.keys(DAMAGE))("with %s fails each event, until a reset", async (what) => {
    const { runtime, transcript, turns } = await spoilt(createBus(), DAMAGE[what]);
    const agent = runtime.agent("assistant", "alice");
    const outcome = { status: "failed", text: expect.stringMatching(/damaged.*reset\(\).*delete\(\)/) };
    expect([await agent.ask("Hi."), await agent.ask("Hi.", { id: "own" })]).toEqual([outcome, outcome]);
    await expect(agent.status()).rejects.toMatchObject({ code: "unreadable_journal" });
    expect(turns()).toEqual([]);

    await agent.reset();
    expect((await agent.ask("New.")).status).toBe("answered");
    expect(transcript().map(({ text }) => text)).toEqual(["New."]);
    expect((await agent.status()).metadata).toEqual({ plan: "gold" });
    expect((await agent.history())[0].text).toBe("Old.");
  });

  test.each([
    ["is damaged", DAMAGE["no record at all"]],
    ["has a later format", (data) => ({ ...data, v: 99 })],
  ])("that %s is deleted, with the agent's children", async (_, spoil) => {
    const { runtime } = await spoilt(createBus(), spoil);
    const agent = runtime.agent("assistant", "alice");
    await agent.delete();
    expect([await runtime.list({ kind: "assistant" }), await agent.history()]).toEqual([[], []]);
    expect((await agent.ask("New.")).status).toBe("answered");
  });
});

test("a damaged journal is not replaced unasked, however many events fail", async () => {
  const { runtime, bus } = await spoilt(memoryBus(), DAMAGE["no record at all"]);
  for (let count = 0; count < 70; count++) await runtime.agent("assistant", "alice").ask("Hi.");
  expect((await (await peek(bus)).journal(AGENT)).map(({ data }) => data)).toContain("?");
});

test("a journal of a later format waits for a newer worker, even with a reset", async () => {
  const { runtime, bus, errors } = await spoilt(memoryBus(), (data) => ({ ...data, v: 99 }));
  const connection = await peek(bus);
  const before = await connection.journal(AGENT);
  runtime
    .agent("assistant", "alice")
    .reset()
    .catch(() => {});
  await until(() => errors.length > 1);
  expect(errors[1].message).toMatch(/format 99.*Upgrade/);
  expect(await connection.journal(AGENT)).toEqual(before);
});
