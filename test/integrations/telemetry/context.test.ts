import { randomUUID } from "node:crypto";
import { connect, headers, MsgHdrsImpl } from "nats";
import { pino } from "pino";
import { createRuntime, natsBus, natsChannel } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { readTrace } from "../../../base/trace.ts";
import { describeBuses, describeNats } from "../../support/buses.ts";
import { bySteps, family, spawn } from "../../support/family.ts";
import { call, manualStep, manualTool, start, until } from "../../support/harness.ts";
import { startNats } from "../../support/nats-server.ts";
import { idOf, outcomeOf, parentOf, sdk, traceOf } from "../../support/telemetry.ts";

const [TRACE, SPAN] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
const PARENT = `00-${TRACE}-${SPAN}-01`;
const TURN = "invoke_agent assistant";

test("trace context is checked as W3C describes it", () => {
  expect(readTrace(PARENT, "a=1")).toEqual({ traceparent: PARENT, tracestate: "a=1" });
  expect(readTrace(`01-${TRACE}-${SPAN}-01-more`, "a=1\r\nb: 2")).toEqual({ traceparent: PARENT });
  const bad = [
    "",
    `${PARENT}-more`,
    PARENT.toUpperCase(),
    `ff${PARENT.slice(2)}`,
    PARENT.replace(TRACE, "0".repeat(32)),
    PARENT.replace(SPAN, "0".repeat(16)),
  ];
  expect(bad.filter((each) => readTrace(each))).toEqual([]);
});

describeBuses("one trace", (createBus) => {
  test("covers a spawn, a message and a report, across a restart of both agents", async () => {
    const { ended, inSpan, all, named } = sdk();
    const [bus, hung] = [createBus(), manualStep()];
    const tell = call("message_agent", { agent: "parent", message: "Half way." });
    const kinds = (step) => ({
      boss: { script: bySteps(spawn("helper")), subagents: ["helper"] },
      helper: {
        script: bySteps(step, tell, "Found it."),
        tools: [{ ...manualTool("look"), run: () => "Ok." }],
      },
    });
    const first = await family(kinds(hung), { bus });
    const request = await inSpan("request", () => first.root.ask("Go."));
    await hung.asked;
    await first.runtime.close();
    const second = await family(kinds(call("look")), { bus });
    await until(
      async () => (await second.states())[0] === "completed" && (await second.root.status()).state === "idle",
    );

    const [spawned, resumed] = [
      await ended("execute_tool spawn_agent"),
      await ended("invoke_agent helper", 1),
    ];
    expect([outcomeOf(spawned), parentOf(resumed)]).toEqual(["deferred", idOf(spawned)]);
    const causes = named("invoke_agent boss").flatMap((turn) => [
      parentOf(turn),
      ...turn.links.map(({ context }) => context.spanId),
    ]);
    expect(causes).toEqual([request, await ended("execute_tool message_agent"), resumed].map(idOf));
    expect(new Set(all().map(traceOf))).toEqual(new Set([traceOf(request)]));
  });

  test("covers a halt down a tree, through agents that have left memory", async () => {
    const { ended, inSpan, points } = sdk();
    const dig = manualTool("dig");
    const { root, news } = await family(
      {
        boss: { script: bySteps(spawn("middle")), subagents: ["middle"] },
        middle: { script: bySteps(spawn("leaf")), subagents: ["leaf"] },
        leaf: { script: bySteps(call("dig")), tools: [dig] },
      },
      { bus: createBus(), limits: { idleMs: 0 } },
    );
    await root.ask("Go.");
    await dig.started();
    await until(
      async () => (await points("safepoint.agents.loaded")).filter(({ value }) => value).length === 1,
    );
    const stop = await inSpan("stop", () => root.interrupt());
    await news.next("stopped");
    const chain = [
      await ended("interrupt boss"),
      await ended("interrupt middle"),
      await ended("interrupt leaf"),
    ];
    expect(chain.map(parentOf)).toEqual([stop, chain[0], chain[1]].map(idOf));
  });

  test("covers the end of a deferred task, which comes with no context after a restart", async () => {
    const { ended } = sdk();
    const tools = [{ ...manualTool("dial", { background: true }), run: (_, { defer }) => defer() }];
    const first = await start({ bus: createBus(), script: [call("dial"), "Dialled."], tools });
    await first.agent.ask("Call Bob.");
    const dial = await ended("execute_tool dial");
    await first.runtime.close();
    const { agent } = await start({ bus: first.bus, script: ["He is in."], tools });
    await agent.ask("Answered.", {
      task: { id: `${dial.attributes["gen_ai.tool.call.id"]}`, status: "completed" },
    });
    expect(parentOf(await ended(TURN, 1))).toBe(idOf(dial));
  });
});

describeNats("context from a plain publisher", ({ url }) => {
  async function publisher() {
    const [nats, namespace] = [await connect({ servers: url() }), randomUUID()];
    onTestFinished(() => nats.close());
    const request = (subject, body, given) => {
      const all = headers();
      for (const [name, value] of Object.entries<string>(given)) all.append(name, value);
      return nats.request(`${namespace}.${subject}`, body, { headers: all, timeout: 30_000 });
    };
    return { nats, namespace, request, bus: () => natsBus({ servers: url(), namespace }) };
  }

  test("reaches a child on another worker, with its tracestate", async () => {
    const { ended, all } = sdk();
    const { request, bus } = await publisher();
    await family({ helper: { script: ["Found it."] } }, { bus: bus() });
    const { states } = await family(
      { boss: { script: bySteps(spawn("helper")), subagents: ["helper"] } },
      { bus: bus() },
    );
    await request("agent.input.boss.root", "Go.", { TraceParent: PARENT, TRACESTATE: "vendor=1" });
    await until(async () => (await states())[0] === "completed");
    expect(parentOf(await ended("invoke_agent boss"))).toBe(SPAN);
    expect((await ended("invoke_agent helper")).spanContext().traceState.serialize()).toBe("vendor=1");
    expect(new Set(all().map(traceOf))).toEqual(new Set([TRACE]));
  });

  test("comes with an ask and through natsChannel, is obeyed if unsampled, and is ignored if malformed", async () => {
    const { ended, named } = sdk();
    const { request, bus, nats, namespace } = await publisher();
    const channels = [
      natsChannel({
        connection: nats,
        subject: `${namespace}.orders`,
        to: { kind: "assistant", name: "alice" },
      }),
    ];
    await start({ bus: bus(), script: () => "Ok.", channels });
    for (const traceparent of [PARENT.replace(/01$/, "00"), PARENT, "00-nonsense"])
      expect((await request("agent.ask.assistant.alice", "Hi.", { traceparent })).json()).toMatchObject({
        status: "answered",
      });
    await request("orders", "Order 1.", { traceparent: PARENT });
    await ended(TURN, 2);
    expect(named(TURN).map(parentOf)).toEqual([SPAN, undefined, SPAN]);
  });

  test("in a header that the client cannot decode blocks nothing", async () => {
    const { nats, namespace, bus } = await publisher();
    const { news } = await start({ bus: bus(), script: () => "Ok." });
    const illegal = () => ({
      headers: MsgHdrsImpl.fromRecord({ "trace parent": [PARENT] }),
      timeout: 30_000,
    });
    await nats.request(`${namespace}.agent.input.assistant.alice`, '{"id":"e1","content":"Hi."}', illegal());
    expect((await news.settled("e1")).status).toBe("answered");
    expect(
      (await nats.request(`${namespace}.agent.ask.assistant.alice`, "Hi.", illegal())).json(),
    ).toMatchObject({ status: "answered" });
  });

  test("is dropped from an event that only fits without it", async () => {
    const { inSpan, ended } = sdk();
    const server = await startNats({ config: "max_payload: 16384" });
    onTestFinished(() => server.stop());
    const { agent } = await start({ bus: natsBus({ servers: server.url }), script: ["Ok."] });
    await inSpan("request", () => agent.ask("x".repeat(16_384 - 80), { id: "e1" }));
    expect(parentOf(await ended(TURN))).toBeUndefined();
  });
});

describeNats("a dropped connection", () => {
  test("is logged once, and so is its return", async () => {
    const server = await startNats();
    onTestFinished(() => server.stop());
    const lines = [];
    const logger = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
    const runtime = await createRuntime({ bus: natsBus({ servers: server.url }), logger });
    onTestFinished(() => runtime.close());
    for (const outage of [1, 2]) {
      await server.kill();
      await until(() => lines.length === 2 * outage - 1);
      await server.start();
      await until(() => lines.length === 2 * outage);
    }
    await runtime.close();
    const lost = {
      level: 50,
      err: { code: "bus_unreachable" },
      msg: `Lost the connection to NATS at ${server.url}.`,
    };
    const back = { level: 30, msg: expect.stringContaining("Connected to NATS again") };
    expect(lines).toMatchObject([lost, back, lost, back]);
  });
});
