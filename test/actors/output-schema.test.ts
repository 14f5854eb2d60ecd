import { memoryBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { expect, test } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { call, manualStep, manualTool, start } from "../support/harness.ts";

const count = z.object({ count: z.int() });

describeBuses("ask with an output schema", (bus) => {
  test("gives data, from a fence too, and again for a repeated id", async () => {
    const script = ['Here:\n```json\n{"id": 12345678901234567890, "at": "2030-01-01"}\n```'];
    const { agent, turns } = await start({ bus: bus(), script, instructions: "Be brief." });
    const output = z.object({ id: z.bigint(), at: z.string().transform((at) => new Date(at)) });
    const data = { id: 12345678901234567890n, at: new Date("2030-01-01") };
    expect(await agent.ask("Which?", { id: "a", output })).toMatchObject({ status: "answered", data });
    expect((await agent.ask("Which?", { id: "a", output })).data).toEqual(data);
    expect(turns()[0].instructions).toBe("Be brief.");
    expect(turns()[0].messages[0].text).toMatch(/^Which\?\n\[Reply Format\].*"at"/);
  });
});

test("a reply that does not match is corrected, also across a restart, and fails in the end", async () => {
  const [bus, step] = [memoryBus(), manualStep()];
  const output = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] };
  const first = await start({ bus, script: ["Three.", step] });
  await first.agent.send("How many?", { id: "a", output });
  expect((await step.asked).messages.at(-1).text).toContain("not valid");
  await first.runtime.close();
  const { agent, news } = await start({ bus, script: ['{"count":3}', "{}", "{}", "{}", "Hello."] });
  expect(await agent.ask("How many?", { id: "a" })).toMatchObject({ data: { count: 3 } });
  const failed = { status: "failed", text: expect.stringMatching(/did not match.*count/) };
  expect(await agent.ask("And now?", { id: "b", output })).toEqual(failed);
  expect(await news.settled("b")).toMatchObject(failed);
  expect(await agent.ask("Hi.")).toEqual({ status: "answered", text: "Hello." });
});

test("the caller checks refinements, and refuses a schema that no model could read", async () => {
  const { agent } = await start({ script: ['{"count":3}'] });
  const output = count.refine((data) => data.count % 2 === 0, "must be even");
  expect(await agent.ask("How many?", { output })).toEqual({
    status: "failed",
    text: expect.stringContaining("must be even"),
  });
  for (const bad of [z.date(), { type: "thing" }, "json"])
    await expect(agent.ask("When?", { output: bad })).rejects.toMatchObject({ code: "invalid_event" });
});

test("a request for data that is only to be recorded is refused", async () => {
  const { agent } = await start({ script: [] });
  await expect(agent.ask("How many?", { output: count, strategy: "record" })).rejects.toMatchObject({
    code: "invalid_event",
    message: expect.stringContaining("it needs a reply"),
  });
});

test("requests that wait together get a turn each, in order, and none joins a turn under way", async () => {
  const work = manualTool("work");
  const script = [call("work"), "Done.", '{"count":1}', '{"count":2}', "Hello."];
  const { agent, news } = await start({ script, tools: [work], router: false });
  const asks = [agent.ask("Work.")];
  const run = await work.started();
  asks.push(agent.ask("Cats?", { output: count }), agent.ask("Dogs?", { id: "last", output: count }));
  await news.next("input", { id: "last" });
  run.resolve("ok");
  await asks[0];
  asks.push(agent.ask("Hi."));
  const answers = (await Promise.all(asks)).map(({ text, data }) => data ?? text);
  expect(answers).toEqual(["Done.", { count: 1 }, { count: 2 }, "Hello."]);
});

test("requests that an interrupt has put in one turn are asked for one by one", async () => {
  const step = manualStep();
  const script = [step, '{"count":9}', '{"count":1}', '{"count":2}', "Hello."];
  const { agent, turns } = await start({ script, router: false });
  const asks = [agent.ask("Cats?", { output: count })];
  await step.asked;
  asks.push(agent.ask("Dogs?", { output: count }), agent.ask("Hi.", { strategy: "preempt" }));
  expect((await Promise.all(asks)).map(({ text, data }) => data ?? text)).toEqual([
    { count: 1 },
    { count: 2 },
    "Hello.",
  ]);
  const asked = turns().map(({ messages }) => /Cats|Dogs|plain words/.exec(messages.at(-1).text)?.[0]);
  expect(asked.slice(2)).toEqual(["Cats", "Dogs", "plain words"]);
});

test("a side session gives data, or hands its event to the main turn", async () => {
  const step = manualStep();
  const model = scriptedModel({ turn: [step, '{"count":2}'], side: ['{"count":1}', "Two."] });
  const { agent, news } = await start({ model });
  await agent.send("Work.");
  await step.asked;
  const aside = { output: count, strategy: "parallel" };
  expect((await agent.ask("Cats?", aside)).data).toEqual({ count: 1 });
  const second = agent.ask("Dogs?", aside);
  await news.next("discarded", { text: "Two." });
  step.answer("Done.");
  expect((await second).data).toEqual({ count: 2 });
});

test("a definition's output holds for a top-level agent, unless the event has its own", async () => {
  const { agent, turns } = await start({ script: ["Three.", '{"count":3}', "true"], output: count });
  expect((await agent.ask("How many?")).data).toEqual({ count: 3 });
  expect(turns()[0].instructions).toContain('"count"');
  expect((await agent.ask("Sure?", { output: z.boolean() })).data).toBe(true);
});
