import OpenAI from "openai";
import { anthropicModel } from "safepoint/anthropic";
import { expect, test } from "vitest";
import { claudeOn, clientOn, linesOf, THINKING } from "./anthropic-rig.ts";
import { begin, serve, user } from "./responses-rig.ts";

const tool = (name) => ({ name, description: name, parameters: { type: "object" } });
const reply = (text, ...names) => ({
  role: "assistant",
  text,
  calls: names.map((name, index) => ({ id: `call${index}`, name, arguments: "{}" })),
});
const result = (index, text, fields = {}) => ({ role: "tool", callId: `call${index}`, text, ...fields });
const late = (rest, ...texts) => ({
  ...user("all of it"),
  late: { rest, results: texts.map((text, index) => ({ callId: `call${index}`, text })) },
});

/** The body that the strict server accepted. */
async function sent(options, fields) {
  const { server, answer } = await serve();
  void answer(0, "Fine.");
  await begin(claudeOn(server, options), fields).reply;
  return server.requests[0];
}

test.each([
  [{}, undefined, 32_000, undefined],
  [{ max_tokens: 100 }, 512, 100, undefined],
  [{}, 0.5, 1, undefined],
  [THINKING, 512, 512, undefined],
  [THINKING, 2000, 2000, 1024],
  [THINKING, 3000, 3000, 2048],
  [{ thinking: { type: "enabled", budget_tokens: 40_000 } }, undefined, 44_096, 40_000],
])(
  "params %j with maxTokens %s give max_tokens %s and the budget %s",
  async (params, maxTokens, limit, budget) => {
    const body = await sent({ params }, { maxTokens });
    expect([body.max_tokens, body.thinking?.budget_tokens]).toEqual([limit, budget]);
  },
);

test.each([
  ["is kept, in place of the budget", ["find"], { type: "tool", name: "find" }, false],
  ["is left out if its tool is not offered", ["other"], undefined, true],
  ["is left out if there are no tools", [], undefined, true],
])("a forced tool %s", async (_, names, choice, thinks) => {
  const params = { ...THINKING, tool_choice: { type: "tool", name: "find" } };
  const body = await sent({ params }, { tools: names.map(tool) });
  expect([body.tool_choice, "thinking" in body]).toEqual([choice, thinks]);
});

test("a request with no tools whose history has calls forbids more, and holds none open", async () => {
  const messages = [
    user("Go."),
    reply("", "no such.tool"),
    result(0, "Later.", { open: true }),
    late("", "late"),
  ];
  const body = await sent({}, { messages });
  expect(body.tool_choice).toEqual({ type: "none" });
  expect(linesOf(body).slice(1)).toEqual(["assistant: call no_such_tool", "user: result Later. | all of it"]);
});

test("blank text and broken characters are made legal", async () => {
  const messages = [
    user(" "),
    reply("\n", "find"),
    result(0, "", { isError: true }),
    reply(" "),
    user("\ud83d"),
  ];
  const body = await sent({}, { messages, instructions: " ", tools: [tool("find")] });
  expect(linesOf(body)).toEqual([
    "user: (no text)",
    "assistant: call find",
    "user: error (no output) | \ufffd",
  ]);
});

test("a result that comes before the next reply takes the place of `running`, ahead of any text", async () => {
  const messages = [
    user("Go."),
    reply("", "find"),
    result(0, "Later.", { open: true }),
    user("Well?"),
    late("And?", "late"),
  ];
  expect(linesOf(await sent({}, { messages, tools: [tool("find")] })).at(-1)).toBe(
    "user: result late | Well? | And?",
  );
});

test("a call of a tool that is gone keeps its placeholder, and its result is quoted", async () => {
  const open = [0, 1].map((index) => result(index, "Later.", { open: true }));
  const messages = [
    user("Go."),
    reply("", "find", "gone"),
    ...open,
    reply("Started."),
    late("", "one", "two"),
  ];
  expect(linesOf(await sent({}, { messages, tools: [tool("find")] })).slice(2)).toEqual([
    "user: running | result Later.",
    "assistant: Started.",
    expect.stringMatching(/^user: result one \| .*call1.*"two"$/s),
  ]);
});

test("an image in a percent-encoded data URL goes with the same bytes", async () => {
  const { messages } = await sent(
    {},
    { messages: [{ ...user(""), images: [{ url: "data:image/png,%89PNG" }] }] },
  );
  expect(messages[0].content[0].source).toEqual({
    type: "base64",
    media_type: "image/png",
    data: "iVBORw==",
  });
});

test("images go as data or as links", async () => {
  const images = [{ url: "data:image/PNG;name=a.png;base64,AAAA" }, { url: "https://example.com/a.png" }];
  const { messages } = await sent({}, { messages: [{ ...user(""), images }] });
  expect(messages[0].content.map(({ source }) => source)).toEqual([
    { type: "base64", media_type: "image/png", data: "AAAA" },
    { type: "url", url: "https://example.com/a.png" },
  ]);
});

test.each([
  [true, "turn", Array(4).fill('{"type":"ephemeral"}')],
  ["1h", "turn", Array(4).fill('{"type":"ephemeral","ttl":"1h"}')],
  [true, "router", Array(3).fill('{"type":"ephemeral"}')],
  [false, "turn", null],
])("cache: %s sets the breakpoints of a %s call", async (cache, purpose, marks) => {
  const messages = [user("1"), reply("2"), user("3"), reply("4"), user("5")];
  const body = await sent({ cache }, { purpose, messages, instructions: "Be kind.", tools: [tool("find")] });
  expect(JSON.stringify(body).match(/(?<="cache_control":)\{.*?\}/g)).toEqual(marks);
});

test.each([
  ["nothing", () => {}, true],
  ["the instructions", (next) => (next.instructions = "Be brief."), false],
  ["the tools", (next) => next.tools.push(tool("more")), false],
  ["an earlier message", (next) => (next.messages[0] = user("Hello")), false],
  ["its text", (next) => (next.messages[1].text = "One moment!"), false],
  ["its call", (next) => (next.messages[1].calls[0].arguments = '{"clipped":""}'), false],
  ["its stored layout", (next) => (next.messages[1].native.fields = { parts: 1 }), false],
])(
  "a reply's thinking goes back only if it is still valid, after a change of %s",
  async (_, change, kept) => {
    const { server, answer } = await serve();
    const model = claudeOn(server, { params: THINKING });
    void answer(0, { reasoning: "plan", text: "One moment.", calls: [{ name: "find" }] });
    const { text, native } = await begin(model, { tools: [tool("find")] }).reply;
    const next = {
      tools: [tool("find")],
      messages: [user("Hi"), { ...reply(text, "find"), native }, result(0, "x")],
    };
    change(next);
    void answer(1, "Fine.");
    await begin(model, next).reply;

    expect(linesOf(server.requests[1])[1].includes("(plan)")).toBe(kept);
  },
);

test("options that cannot work are refused at once", () => {
  const client = clientOn({ baseURL: "http://127.0.0.1:1", apiKey: "key" });
  expect(() => anthropicModel({ client: new OpenAI({ apiKey: "key" }), model: "test" })).toThrow(
    /new Anthropic/,
  );
  expect(() => anthropicModel({ client, model: "test", params: { system: "Hi" } })).toThrow(/cannot set/);
});
