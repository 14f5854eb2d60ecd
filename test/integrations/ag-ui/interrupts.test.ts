import { scriptedModel } from "safepoint/simulator";
import { expect, test, vi } from "vitest";
import { describeBuses } from "../../support/buses.ts";
import { call, stage, tool } from "./stage.ts";

const SUCCESS = { type: "RUN_FINISHED", outcome: { type: "success" } };
const resolved = (payload) => ({ status: "resolved", payload });
const lastRead = (model) => JSON.stringify(model.requests.at(-1).messages.slice(-2));

function refund() {
  const run = vi.fn(() => "Refunded.");
  return { run, tools: [tool("refund", run, { needsApproval: true })] };
}

describeBuses("an interrupt", (bus) => {
  test("asks for approval, also in a new tab, and a resume that is sent twice runs the call once", async () => {
    const { run, tools } = refund();
    const { client, connect } = await stage([call("refund", { euros: 5 }), "Done."], { bus: bus(), tools });
    const { outcome } = await client.say("Refund it.");
    const toolCallId = client.agent.messages[1].toolCalls[0].id;
    expect(outcome).toMatchObject({ type: "interrupt", interrupts: [{ reason: "tool_call", toolCallId }] });
    const other = connect();
    expect((await other.run()).outcome).toEqual(outcome);
    expect(run).not.toHaveBeenCalled();
    for (const each of [client, other]) {
      expect(await each.resume(resolved({ approved: true }))).toMatchObject(SUCCESS);
      expect(each.lines().slice(1)).toEqual([
        'call: refund {"euros":5}',
        "tool: Refunded.",
        "assistant: Done.",
      ]);
    }
    expect(run).toHaveBeenCalledOnce();
  });

  test("asks a question, and the resumed run has the reply to its answer", async () => {
    const ask = call("ask_user", { question: "Which?", options: ["Red", "Blue"] });
    const { client, model } = await stage([ask, "Tell me.", "Blue it is."], { bus: bus(), messaging: {} });
    const { outcome } = await client.say("Paint it.");
    const metadata = { safepoint: { options: ["Red", "Blue"], secret: false } };
    expect(outcome.interrupts).toMatchObject([{ reason: "input_required", metadata }]);
    expect(await client.resume(resolved({ answer: "Blue" }))).toMatchObject(SUCCESS);
    expect(client.lines()).toContain("tool: Blue");
    expect(client.lines().at(-1)).toBe("assistant: Blue it is.");
    model.assertDone();
  });
});

test.each([
  [resolved({ approved: false, reason: "Too much." }), "Too much."],
  [resolved(false), "refund"],
  [{ status: "cancelled" }, "refund"],
])("the resume %j denies a call", async (entry, read) => {
  const { run, tools } = refund();
  const { client, model } = await stage([call("refund"), "I did not."], { tools });
  await client.say("Refund it.");
  expect(await client.resume(entry)).toMatchObject(SUCCESS);
  expect(client.lines().slice(2)).toEqual(["tool: Not approved.", "assistant: I did not."]);
  expect(lastRead(model)).toContain(read);
  expect(run).not.toHaveBeenCalled();
});

test.each([[undefined], ["yes"], [{ approved: true, editedArgs: { euros: 1 } }]])(
  "the payload %j is refused, and the call goes on waiting",
  async (payload) => {
    const { client, post, handle } = await stage([call("refund")], { tools: refund().tools });
    const [{ id }] = (await client.say("Refund it.")).outcome.interrupts;
    expect((await post({ resume: [{ interruptId: id, ...resolved(payload) }] })).status).toBe(400);
    expect((await handle.status()).calls).toMatchObject([{ id, started: false }]);
  },
);

test("two calls wait in one interrupt, and each gets its own decision", async () => {
  const { run, tools } = refund();
  const calls = [1, 2].map((euros) => ({ name: "refund", input: { euros } }));
  const { client } = await stage([{ calls }, "One of two."], { tools });
  expect((await client.say("Refund both.")).outcome.interrupts).toHaveLength(2);
  expect(await client.resume(resolved(false), resolved(true))).toMatchObject(SUCCESS);
  expect(run.mock.calls.map(([input]) => input)).toEqual([{ euros: 2 }]);
  expect(client.lines().at(-1)).toBe("assistant: One of two.");
});

test.each([
  [true, "tool: Refunded."],
  [false, "tool: Not approved."],
])("an approval that has become a task is still raised, and decided as %s", async (approved, result) => {
  const { client, connect } = await stage([call("refund"), "Noon.", "Settled."], { tools: refund().tools });
  await client.say("Refund it.");
  const other = connect();
  expect((await other.say("What time is it?")).outcome.interrupts).toHaveLength(1);
  expect(other.lines().at(-1)).toBe("assistant: Noon.");
  expect(await other.resume(resolved(approved))).toMatchObject(SUCCESS);
  expect(other.lines()).toEqual(expect.arrayContaining([result, "assistant: Settled."]));
});

test("a question that the model waits for ends the run, and cancelling it tells the model", async () => {
  const script = [call("ask_user", { question: "Which?" }), call("wait_tasks"), "Never mind."];
  const { client, model } = await stage(script, { messaging: {} });
  expect((await client.say("Paint it.")).outcome.interrupts).toMatchObject([{ message: "Which?" }]);
  expect(await client.resume({ status: "cancelled" })).toMatchObject(SUCCESS);
  expect(lastRead(model)).toContain("chose not to answer");
  expect(client.lines().at(-1)).toBe("assistant: Never mind.");
});

test("a secret answer reaches neither the model, the history nor the page", async () => {
  const script = [call("ask_user", { question: "The code?", secret: true }), "Waiting.", "Thanks."];
  const { client, model, handle } = await stage(script, { messaging: {} });
  await client.say("Log in.");
  await client.resume(resolved("sesame-1234"));
  expect(client.lines().at(-1)).toBe("assistant: Thanks.");
  expect(JSON.stringify([model.requests, await handle.history(), client.events])).not.toContain("sesame");
});

test("a sub-agent's approval and question are interrupts of the root's run", async () => {
  const { run, tools } = refund();
  const model = scriptedModel([
    call("refund"),
    call("ask_user", { question: "Why?" }),
    call("wait_tasks"),
    "Report.",
  ]);
  const delegate = tool("delegate", (_, { spawn }) => spawn({ agent: "clerk", task: "Refund." }));
  const { client } = await stage([call("delegate"), "All done."], {
    tools: [delegate],
    subagents: ["clerk"],
    messaging: {},
    others: [{ name: "clerk", model, tools, messaging: {} }],
  });
  const metadata = { safepoint: { subAgent: "clerk" } };
  expect((await client.say("Go.")).outcome.interrupts).toMatchObject([{ reason: "tool_call", metadata }]);
  expect(client.agent.state.safepoint.subAgents).toMatchObject([{ kind: "clerk", state: "running" }]);
  expect((await client.resume(resolved(true))).outcome.interrupts).toMatchObject([
    { message: "Why?", metadata },
  ]);
  expect(await client.resume(resolved("Broken."))).toMatchObject(SUCCESS);
  expect(client.lines().at(-1)).toBe("assistant: All done.");
  expect(run).toHaveBeenCalledOnce();
});

test("a stop closes what waits, and leaves no interrupt", async () => {
  const { client, connect } = await stage([call("refund")], { tools: refund().tools });
  await client.say("Refund it.");
  const other = connect();
  expect((await other.act("stop")).outcome).toEqual({ type: "cancelled" });
  expect(other.lines().at(-1)).toBe("tool: Stopped before it started.");
});
