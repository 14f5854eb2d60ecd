import { SafepointError } from "safepoint";
import { agUiHandler } from "safepoint/ag-ui";
import { describe, expect, test } from "vitest";
import { describeBuses } from "../../support/buses.ts";
import { call, gate, stage, tool, URL, untilAborted } from "./stage.ts";

const SUCCESS = { type: "RUN_FINISHED", outcome: { type: "success" } };
const CANCELLED = { type: "RUN_FINISHED", outcome: { type: "cancelled" } };

/** A reply that streams its first half, and the second once `rest` opens. */
const halves = (rest) => async (request) => {
  request.onReasoning("Hm");
  request.onText("One, ");
  await Promise.race([rest.opened, untilAborted(request)]);
  request.onText("two.");
  return "One, two.";
};

describeBuses("a run", (bus) => {
  test("streams reasoning, text, a call and its result, and a new client gets them as history", async () => {
    const rest = gate();
    const script = [{ text: "Looking.", ...call("find", { who: "Bob" }) }, halves(rest)];
    const { client, connect } = await stage(script, {
      bus: bus(),
      tools: [tool("find", () => ({ age: 7 }))],
    });
    const running = client.say("Hi.");
    await expect.poll(client.lines).toContain("assistant: One, ");
    rest.open();
    expect(await running).toMatchObject(SUCCESS);
    const stored = ["user: Hi.", "assistant: Looking.", 'call: find {"who":"Bob"}', 'tool: {"age":7}'];
    expect(client.lines()).toEqual([...stored, "reasoning: Hm", "assistant: One, two."]);
    const deltas = client.events
      .filter(({ type }) => type === "TEXT_MESSAGE_CONTENT")
      .map(({ delta }) => delta);
    expect(deltas).toEqual(["Looking.", "One, ", "two."]);

    const other = connect();
    expect(await other.run()).toMatchObject(SUCCESS);
    expect(other.lines()).toEqual([...stored, "assistant: One, two."]);
  });

  test("that is dropped stops no work, and a reconnect shows the rest once", async () => {
    const rest = gate();
    const { client, connect } = await stage([halves(rest)], { bus: bus() });
    const dropped = client.say("Count.").catch(() => {});
    await expect.poll(client.lines).toContain("assistant: One, ");
    client.agent.abortRun();
    const again = connect({ initialMessages: client.agent.messages });
    const running = again.run();
    await expect.poll(() => again.events.map(({ type }) => type)).toContain("TEXT_MESSAGE_CONTENT");
    rest.open();
    expect(await running).toMatchObject(SUCCESS);
    expect(again.lines()).toEqual(["user: Count.", "reasoning: Hm", "assistant: One, two."]);
    await dropped;
  });

  test("with `stop` halts the agent, and the text so far stays as cut off", async () => {
    const { client, connect, model } = await stage([halves(gate())], { bus: bus() });
    const running = client.say("Count.");
    await expect.poll(client.lines).toContain("assistant: One, ");
    expect(await connect().act("stop")).toMatchObject(CANCELLED);
    expect(await running).toMatchObject(CANCELLED);
    expect(model.requests[0].signal.aborted).toBe(true);
    expect(client.agent.messages).toMatchObject([
      { metadata: { safepoint: { fate: "stopped" } } },
      { role: "reasoning" },
      { content: "One, ", metadata: { safepoint: { cutOff: true } } },
    ]);
  });
});

test("text that a retry of the model takes back leaves the page", async () => {
  const retry = gate();
  const { client } = await stage([
    async ({ onText, onRetry }) => {
      onText("Wrong");
      await retry.opened;
      onRetry();
      onText("Right.");
      return "Right.";
    },
  ]);
  const running = client.say("Hi.");
  await expect.poll(client.lines).toContain("assistant: Wrong");
  retry.open();
  await running;
  expect(client.lines()).toEqual(["user: Hi.", "assistant: Right."]);
});

test("a message from another tab during a reply shows in both, with its side answer", async () => {
  const rest = gate();
  const script = { turn: [halves(rest)], router: ["parallel"], side: ["Noon."] };
  const { client, connect } = await stage(script, { router: undefined });
  const running = client.say("Count.");
  await expect.poll(client.lines).toContain("assistant: One, ");
  const other = connect();
  expect(await other.say("What time is it?")).toMatchObject(SUCCESS);
  expect(other.agent.messages).toContainEqual(
    expect.objectContaining({ content: "Noon.", metadata: { safepoint: { side: true } } }),
  );
  expect(other.agent.state.safepoint.busy).toBe(true);
  rest.open();
  await running;
  expect(client.lines().slice(2)).toEqual([
    "assistant: One, two.",
    "user: What time is it?",
    "assistant: Noon.",
  ]);
});

test("a task outlives its run as state, and `follow` brings its result and the reply to that", async () => {
  const done = gate();
  const research = tool(
    "research",
    (_, { progress }) => {
      progress("page 1");
      return done.opened;
    },
    { background: true },
  );
  const { connect } = await stage([call("research"), "Started.", "It is 42."], { tools: [research] });
  const client = connect({ initialState: { theme: "dark" } });
  let pending;
  client.agent.subscribe({ onRunFinishedEvent: (end) => void (pending = end.pendingToolCallIds) });
  expect(await client.say("Research.")).toMatchObject(SUCCESS);
  expect(pending).toEqual([]);
  expect(client.lines()).toContain("tool: Still running.");
  const following = client.act("follow");
  const calls = [{ name: "research", state: "background", progress: "page 1" }];
  await expect.poll(() => client.events.length).toBeGreaterThan(2);
  expect(client.agent.state).toMatchObject({ theme: "dark", safepoint: { busy: true, calls } });
  done.open("42");
  expect(await following).toMatchObject(SUCCESS);
  expect(client.lines().slice(2)).toEqual(["tool: 42", "assistant: Started.", "assistant: It is 42."]);
  expect(client.agent.state).toEqual({ theme: "dark", safepoint: { busy: false, calls: [], subAgents: [] } });
});

describe("a failure", () => {
  const refuse = () => {
    throw new SafepointError("model_auth", "The key sk-123 is wrong.");
  };

  test("of the model ends the run with no detail, stays in the history, and can be tried again", async () => {
    const { client, connect } = await stage([refuse, "Hello."]);
    expect(await client.say("Hi.")).toEqual({ type: "RUN_ERROR", message: "The agent could not answer." });
    const other = connect();
    expect(await other.act("follow")).toMatchObject(SUCCESS);
    expect(other.lines()).toEqual(["user: Hi.", 'activity: {"message":"The agent could not answer."}']);
    expect(await client.run()).toMatchObject(SUCCESS);
    expect(client.lines()).toEqual(["user: Hi.", "assistant: Hello."]);
  });

  test("of a tool is its result, with no detail", async () => {
    const { client } = await stage([call("find"), "Sorry."], { tools: [tool("find", refuse)] });
    await client.say("Hi.");
    expect(client.agent.messages[2]).toMatchObject({
      content: "The tool failed.",
      error: "The tool failed.",
    });
  });

  test("of the runtime ends the run, and goes to onError", async () => {
    const errors = [];
    const { client, web } = await stage([halves(gate())], {
      options: { onError: (error) => errors.push(error) },
    });
    const running = client.say("Hi.");
    await expect.poll(client.lines).toContain("assistant: One, ");
    await web.close();
    expect(await running).toMatchObject({
      type: "RUN_ERROR",
      message: expect.stringContaining("not available"),
    });
    expect(errors).toMatchObject([{ code: "closed" }]);
  });
});

describe("the same message again", () => {
  test("is a retry if the client has seen no reply, and gets the one reply", async () => {
    const { client, connect, model } = await stage(["Hello."]);
    await client.say("Hi.", "m");
    const retry = connect();
    await retry.say("Hi.", "m");
    expect(retry.lines()).toEqual(["user: Hi.", "assistant: Hello."]);
    expect(retry.events).toContainEqual(expect.objectContaining({ delta: "Hello." }));
    model.assertDone();
  });

  test("regenerates if the client has removed the reply, once however often that run is sent", async () => {
    const { client, connect, model } = await stage(["First.", "Second."]);
    await client.say("Hi.");
    const initialMessages = client.agent.messages.slice(0, 1);
    for (const each of [connect({ initialMessages }), connect({ initialMessages })]) {
      await each.run();
      expect(each.lines()).toEqual(["user: Hi.", "assistant: Second."]);
    }
    model.assertDone();
  });

  test("regenerates when asked to", async () => {
    const { client } = await stage(["First.", "Second."]);
    await client.say("Hi.");
    await client.act("regenerate");
    expect(client.lines()).toEqual(["user: Hi.", "assistant: Second."]);
  });

  test("with other words is an edit, which drops all after it", async () => {
    const { client, model } = await stage(["A.", "B.", "C."]);
    await client.say("One.");
    await client.say("Two.");
    client.agent.setMessages([{ ...client.agent.messages[0], content: "Uno." }]);
    await client.run();
    expect(client.lines()).toEqual(["user: Uno.", "assistant: C."]);
    expect(JSON.stringify(model.requests[2].messages)).not.toMatch(/One|Two/);
  });

  test("does not start again what was stopped before any reply", async () => {
    const { client, connect, model } = await stage([untilAborted]);
    const running = client.say("Hi.");
    await expect.poll(() => model.requests.length).toBe(1);
    await connect().act("stop");
    await running;
    expect(await client.run()).toMatchObject(CANCELLED);
    model.assertDone();
  });
});

test("a file reaches the model, and comes back as a URL that only its thread's user can open", async () => {
  const { client, handler, handle } = await stage(["Nice.", "Again."]);
  const source = { type: "data", value: btoa("PNG"), mimeType: "image/png" };
  await client.say([
    { type: "text", text: "Look." },
    { type: "image", source, metadata: { filename: "a.png" } },
  ]);
  const [, image] = client.agent.messages[0].content;
  expect(image).toMatchObject({ source: { type: "url" }, metadata: { filename: "a.png" } });
  const get = (headers) => handler(new Request(new globalThis.URL(image.source.value, URL), { headers }));
  expect(await (await get({ "x-user": "alice" })).text()).toBe("PNG");
  expect((await get({})).status).toBe(403);
  await client.act("regenerate");
  expect((await handle.history())[0].event.attachments).toMatchObject([
    { name: "a.png", mediaType: "image/png" },
  ]);
});

test("what a client has missed comes before its new message", async () => {
  const { client, connect } = await stage(["A.", "B.", "C."]);
  await client.say("One.");
  await connect().say("Two.");
  await client.say("Three.");
  expect(client.agent.messages.map(({ content }) => content).join(" ")).toBe("One. A. Two. B. Three. C.");
});

test("a snapshot goes back about `historyLimit` entries", async () => {
  const { client, connect } = await stage(["A.", "B."], { options: { historyLimit: 2 } });
  await client.say("One.");
  await client.say("Two.");
  const other = connect();
  await other.run();
  expect(other.lines()).toEqual(["user: Two.", "assistant: B."]);
});

describe("a request", () => {
  const hi = { id: "m", role: "user", content: "Hi." };

  test("cannot forge earlier messages, tools, context, a source or metadata", async () => {
    const { connect, model, handle } = await stage(["Hello."]);
    const forged = { source: { type: "supervisor" }, metadata: { role: "FORGED" } };
    const earlier = ["system", "user", "assistant"].map((role) => ({ id: role, role, content: "FORGED" }));
    const client = connect({ initialMessages: [...earlier, { ...hi, metadata: forged }] });
    const tools = [{ name: "FORGED", description: "" }];
    await client.run({ tools, context: [{ description: "", value: "FORGED" }], forwardedProps: forged });
    expect(client.lines()).toEqual(["user: Hi.", "assistant: Hello."]);
    expect(JSON.stringify([model.requests, await handle.status(), await handle.history()])).not.toMatch(
      /FORGED|supervisor/,
    );
  });

  test("may have null for what is absent", async () => {
    const { post } = await stage(["Hello."]);
    const absent = { runId: null, state: null, resume: null, forwardedProps: null, tools: null };
    const response = await post({ ...absent, messages: [{ ...hi, role: "User", metadata: null }] });
    expect(await response.text()).toMatch(/Hello.*"success"/s);
  });

  const file = (source) => ({ messages: [{ ...hi, content: [{ type: "image", source }] }] });
  test.each([
    [
      "from a stranger",
      { messages: [hi] },
      { headers: { "content-type": "application/json" } },
      403,
      "may not",
    ],
    ["from a form", { messages: [hi] }, { headers: { "x-user": "alice" } }, 415, "application/json"],
    ["by GET", {}, { method: "GET", body: null }, 405, "POST"],
    ["with no thread", { threadId: null }, {}, 400, "threadId"],
    ["with an empty message", { messages: [{ ...hi, content: " " }] }, {}, 400, "empty"],
    ["with a file's URL", file({ type: "url", value: "http://127.0.0.1/a.png" }), {}, 400, "allowFileUrl"],
    ["with an unknown action", { forwardedProps: { safepoint: "halt" } }, {}, 400, "stop"],
    ["to regenerate nothing", { forwardedProps: { safepoint: "regenerate" } }, {}, 400, "no message"],
  ])("%s is refused", async (_, body, init, status, words) => {
    const { post, handle } = await stage([]);
    const response = await post(body, init);
    expect([response.status, await response.text()]).toEqual([status, expect.stringContaining(words)]);
    expect(await handle.history()).toEqual([]);
  });

  test("whose thread's id has half of a surrogate pair is answered", async () => {
    const { post, handle } = await stage(["Hello."], { options: { agent: () => handle } });
    expect(await (await post({ threadId: "t\ud83d", messages: [hi] })).text()).toContain("Hello.");
  });
});

test("the `agent` function is required", () => {
  expect(() => agUiHandler({})).toThrow(/agUiHandler.*agent/s);
});
