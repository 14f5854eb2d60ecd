import { randomUUID } from "node:crypto";
import { connect, headers } from "nats";
import { createRuntime, natsBus } from "safepoint";
import { expect, onTestFinished, test, vi } from "vitest";
import { describeNats } from "../support/buses.ts";
import { call, manualTool, record, start } from "../support/harness.ts";

const LAG_MS = 100;

const isOutputSubject = (subject) => subject.includes(".agent.output.");

/** A server passes a message to subscribers before its stream has stored it. This connection widens that gap. */
async function laggingConnection(servers) {
  const nats = await connect({ servers });
  onTestFinished(() => nats.close());
  const [publish, subscribe, request] = [nats.publish, nats.subscribe, nats.request].map((own) =>
    own.bind(nats),
  );
  const refused = headers();
  refused.set("Nats-Expected-Stream", "none");
  vi.spyOn(nats, "publish").mockImplementation((subject, body, options) => {
    if (!isOutputSubject(subject)) return publish(subject, body, options);
    publish(subject, body, { headers: refused });
    setTimeout(() => nats.isClosed() || publish(subject, body, options), LAG_MS);
  });
  vi.spyOn(nats, "subscribe").mockImplementation((subject, options) => {
    if (!isOutputSubject(subject)) return subscribe(subject, options);
    // It hears the early copy alone.
    const callback = (error, message) => message.reply || options.callback(error, message);
    return subscribe(subject, { ...options, callback });
  });
  // A busy machine must not decide the outcome.
  vi.spyOn(nats, "request").mockImplementation((subject, body) =>
    request(subject, body, { timeout: 30_000 }),
  );
  return nats;
}

describeNats("outputs that are heard before they are stored", (server) => {
  const laggingBus = async (namespace = randomUUID()) =>
    natsBus({ connection: await laggingConnection(server.url()), namespace });
  const open = async (definition) => start({ bus: await laggingBus(), ...definition });

  test("history has the reply once ask has resolved, on another connection too", async () => {
    const { agent } = await start({ bus: await laggingBus("shared"), script: ["One.", "Two."] });
    await agent.ask("First.");
    expect((await agent.history()).map(({ text }) => text)).toEqual(["First.", "One."]);

    const other = await createRuntime({ bus: await laggingBus("shared") });
    onTestFinished(() => other.close());
    await agent.ask("Second.");
    expect((await other.agent("assistant", "alice").history()).at(-1).text).toBe("Two.");
  });

  test("history has an approval that has been heard of", async () => {
    const tools = [manualTool("pay", { needsApproval: true })];
    const { agent, news } = await open({ tools, script: [call("pay")] });
    await agent.send("Pay.");
    await news.next("approval");
    expect((await agent.history()).at(-1)).toMatchObject({ role: "approval", name: "pay" });
  });

  test("a reader from a past output gets those that were sent just before it came", async () => {
    const { agent } = await open({ script: ["One."] });
    await agent.ask("First.");
    const types = [];
    const reading = new AbortController();
    const onCaughtUp = () => reading.abort();
    for await (const { type } of agent.outputs({ after: 0, onCaughtUp, signal: reading.signal }))
      types.push(type);
    expect(types).toEqual(expect.arrayContaining(["input", "reply", "settled"]));
  });

  test("a reader from now on gets none of them", async () => {
    const { agent } = await open({ script: ["One.", "Two."] });
    await agent.ask("First.");
    const news = record(agent);
    await agent.history();
    await agent.send("Second.");
    expect((await news.next("reply")).text).toBe("Two.");
  });

  test("an ask that is repeated at once gets the outcome", async () => {
    const { agent } = await open({ script: ["One."] });
    await agent.ask("First.", { id: "first" });
    expect(await agent.ask("First.", { id: "first" })).toEqual({ status: "answered", text: "One." });
  });

  test("a reply that is too large for a message arrives whole", async () => {
    const text = "x".repeat(800_000);
    const { agent, news } = await open({ script: [{ text }] });
    expect((await agent.ask("Go on.")).text.length).toBe(text.length);
    expect((await news.next("reply")).text.length).toBe(text.length);
  });
});
