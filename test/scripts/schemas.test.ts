import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { fromFile, Parser } from "@asyncapi/parser";
import { Ajv } from "ajv";
import addFormats from "ajv-formats";
import { connect } from "nats";
import { describe, expect, onTestFinished, test } from "vitest";
import { decodeBody } from "../../bus/envelope.ts";
import { deltaSchema, outputSchema } from "../../machines/output.ts";
import { documents, SCHEMAS_DIR } from "../../scripts/schemas/documents.ts";
import { describeNats } from "../support/buses.ts";
import { family, spawn } from "../support/family.ts";
import { manualStep, manualTool, until } from "../support/harness.ts";

const committed = (file) => JSON.parse(readFileSync(new URL(file, SCHEMAS_DIR), "utf8"));

const ajv = addFormats(new Ajv({ strictTypes: true }));
/** Nothing, or what is wrong with the value. */
function faultIn(name, value) {
  if (!ajv.getSchema(name)) ajv.addSchema(committed(`${name}.schema.json`), name);
  return ajv.validate(name, value)
    ? undefined
    : `${JSON.stringify(value).slice(0, 500)}: ${ajv.errorsText()}`;
}

test("the committed files are what npm run schemas writes", () => {
  const files = readdirSync(SCHEMAS_DIR).filter((file) => file.endsWith(".json"));
  expect(Object.fromEntries(files.map((file) => [file, committed(file)]))).toEqual(documents);
});

test("the AsyncAPI parser accepts the document, and follows it to each payload", async () => {
  const path = fileURLToPath(new URL("asyncapi.json", SCHEMAS_DIR));
  const { document, diagnostics } = await fromFile(new Parser(), path).parse();
  const errorsAndWarnings = diagnostics.filter(({ severity }) => severity <= 1);
  expect(errorsAndWarnings).toEqual([]);
  const ask = document.operations().get("ask");
  expect(ask.channels()[0].address()).toBe("agent.ask.{kind}.{name}");
  expect(ask.messages()[0].payload().properties()).toHaveProperty("content");
  expect(ask.reply().channel().messages()[0].payload().title()).toBe("ask-reply");
});

test("what we send may gain fields and types, but a known type must be whole", () => {
  const sent = Object.keys(documents).filter((file) => /reply|output|delta|receipt/.test(file));
  for (const file of sent)
    expect(JSON.stringify(committed(file))).not.toContain('"additionalProperties":false');
  const stamp = { v: 1, seq: 1, at: "2030-01-31T09:00:00.000Z" };
  const error = { ...stamp, type: "error", code: "x", message: "y" };
  expect(faultIn("output", { ...error, extra: 1 })).toBeUndefined();
  expect(faultIn("output", { ...stamp, type: "novel" })).toBeUndefined();
  expect(faultIn("delta", { type: "novel" })).toBeUndefined();
  expect(faultIn("output", { ...error, message: undefined })).toBeDefined();
  expect(faultIn("delta", { type: "state", state: "asleep" })).toBeDefined();
  // A query may return any JSON.
  for (const file of sent.filter((file) => !file.startsWith("query-")))
    expect(faultIn(file.split(".")[0], { status: 1 })).toBeDefined();
});

describe("Ajv and decodeBody agree on both subjects", () => {
  const content = "Hi.";
  const image = { mediaType: "image/png", url: "https://example.com/a.png" };
  const blob = "0".repeat(64);
  const parent = { task: "t", depth: 1 };

  const good = [
    { content },
    { content: { deep: [1, null] }, v: 1, id: "e", strategy: "parallel", metadata: { plan: null } },
    { content: 0 },
    {
      content,
      source: { type: "email", sender: "pat" },
      channel: "mail",
      context: { priority: "high", n: 1 },
    },
    { content, type: "timer.trigger", expiresAt: "2030-01-31T09:00:00+01:00" },
    { attachments: [image, { mediaType: "text/plain", name: "a", blob }] },
    { task: { id: "t" } },
    { content, task: { id: "t", status: "completed" } },
    { content, parent, hops: 1, source: { type: "agent", kind: "a", name: "b" } },
    { strategy: "cancel", context: { target: "e" } },
    { strategy: "cancel", withdraws: "e" },
    { metadata: { plan: "paid" } },
    { type: "user.interrupt" },
    { source: { type: "supervisor" } },
  ];
  const haltsOnly = [
    {},
    { content: " " },
    { content: null },
    { attachments: [] },
    { source: { type: "email" } },
  ];
  const bad = [
    { strategy: "queue" },
    { strategy: "queue", metadata: {} },
    { type: "user.input" },
    { type: "user.interrupt", strategy: "preempt" },
    { type: "user.input", source: { type: "supervisor" } },
    ...[
      { contents: "x" },
      { v: 2 },
      { id: "" },
      { id: "x".repeat(257) },
      { type: "user.shout" },
      { strategy: "later" },
      { source: {} },
      { source: { type: "" } },
      { channel: "mail" },
      { context: [] },
      { context: { target: "" } },
      { metadata: "x" },
      { expiresAt: "2030-01-31T09:00:00" },
      { expiresAt: "2030-02-31T09:00:00Z" },
      { hops: -1 },
      { strategy: "cancel", withdraws: "e" },
      { own: true },
      { task: {} },
      { task: { id: "t", status: "done" } },
      { parent },
      { parent, source: { type: "agent", kind: "a" } },
      { attachments: [{ mediaType: "image/png" }] },
      { attachments: [{ url: image.url }] },
      { attachments: [{ ...image, blob }] },
      { attachments: [{ ...image, mediaType: "png" }] },
      { attachments: [{ ...image, url: "ftp://example.com/a.png" }] },
      { attachments: Array(33).fill(image) },
    ].map((fault) => ({ content, ...fault })),
  ];

  test.for([
    ["that good envelopes are good", good, { input: true, interrupt: true }],
    ["that an empty envelope is good only as an interrupt", haltsOnly, { input: false, interrupt: true }],
    ["that bad envelopes are bad", bad, { input: false, interrupt: false }],
  ])("%s", ([, envelopes, expected]) => {
    for (const envelope of envelopes) {
      const json = JSON.stringify(envelope);
      const decodes = (lane) => "event" in decodeBody(Buffer.from(json), { lane, id: "e" });
      expect({ input: decodes("input"), interrupt: decodes("interrupt") }, json).toEqual(expected);
      const valid = { input: !faultIn("envelope", envelope), interrupt: !faultIn("interrupt", envelope) };
      expect.soft(valid, json).toEqual(expected);
    }
  });
});

describeNats("the schemas", ({ url, bus }) => {
  test("accept real traffic of every type, on every subject", async () => {
    const nats = await connect({ servers: url() });
    onTestFinished(() => nats.close());
    const traffic = [];
    const schemas = { output: "output", delta: "delta", input: "envelope", interrupt: "interrupt" };
    for (const [topic, name] of Object.entries(schemas)) {
      nats.subscribe(`wire.agent.${topic}.>`, {
        callback: (_, message) => message.string().startsWith("{") && traffic.push([name, message.json()]),
      });
    }
    async function request(verb, body = "", agent = "lead.root") {
      const reply = await nats.request(`wire.agent.${verb}.${agent}`, body, { timeout: 30_000 });
      traffic.push([
        verb in schemas ? "receipt" : reply.json().ok ? "done-reply" : `${verb}-reply`,
        reply.json(),
      ]);
      return reply.json();
    }

    const [work, draft] = [manualTool("work"), manualStep()];
    const pay = manualTool("pay", { needsApproval: true });
    const turn = [
      {
        text: "On it.",
        calls: [...spawn("helper").calls, { name: "work" }],
        usage: { inputTokens: 1, outputTokens: 1 },
      },
      () => Promise.reject(new Error("Down.")),
      "x".repeat(1_100_000),
      { calls: [{ name: "pay" }, { name: "ask_user", input: { question: "Sure?" } }] },
      // The answer sets the approval aside, so its denial comes as an event of its own.
      "Waiting.",
      "Paid.",
    ];
    const script = { turn, router: ["parallel"], side: ["Nearly."] };
    const echo = {
      name: "echo",
      commands: { say: (data, agent) => agent.emit({ type: "plugin", name: "said", data }) },
      queries: { say: (body) => body },
    };
    const { news } = await family(
      {
        lead: {
          script,
          router: undefined,
          tools: [work, pay],
          subagents: ["helper"],
          messaging: {},
          plugins: [echo],
        },
        helper: { script: [draft] },
      },
      { bus: bus({ namespace: "wire" }) },
    );

    await request("input", JSON.stringify({ content: "Go.", metadata: { tenant: "acme" } }));
    (await work.started()).context.progress("Half.");
    (await draft.asked).onReasoning("Hm.");
    (await draft.asked).onText("So far");
    await request("ask", "How far?");
    const { agent: child } = (await request("status")).tasks[0];
    expect(await request("status", "", `${child.kind}.${child.name}`)).toHaveProperty("parent");
    await request("interrupt");
    await news.next("stopped");
    expect(await request("ask", " ")).toMatchObject({ status: "rejected" });
    expect(await request("ask", "Fail.")).toMatchObject({ status: "failed" });
    const history = await request("history", '{"limit":100}');
    expect(await request("history", '{"limit":0}')).toHaveProperty("error");
    await request("input", "Say a lot.");
    await until(() => traffic.some(([, { type, blob }]) => type === "settled" && blob));
    await request("reset");
    await request("input", "Pay.");
    const { callId } = await news.next("approval");
    await news.next("tool", { name: "ask_user", status: "background" });
    await until(() => news.of("outgoing").length === 2);
    await request("status");
    const { id } = (await request("inbox")).find(({ question }) => question);
    const bodies = { mark: { id }, answer: { id, text: "Yes." }, approve: { callId, approved: false } };
    for (const [verb, body] of Object.entries(bodies)) {
      traffic.push([`${verb}-request`, body]);
      expect(await request(verb, JSON.stringify(body))).toEqual({ ok: true });
      if (verb === "answer") await news.next("reply", { text: "Waiting." });
    }
    const heard = { messageId: (await news.next("reply", { text: "Paid." })).messageId, chars: 2 };
    traffic.push(["heard-request", heard]);
    expect(await request("heard", JSON.stringify(heard))).toEqual({ ok: true });
    const said = { plugin: "echo", name: "say", body: { words: ["Hi."] } };
    traffic.push(["plugin-request", said]);
    expect(await request("command", JSON.stringify(said))).toEqual({ ok: true });
    expect(await request("query", JSON.stringify(said))).toEqual(said.body);
    await until(() => traffic.some(([, { type }]) => type === "plugin"));
    expect(await request("partial", "And th")).toEqual({ ok: true });
    expect(await request("resume")).toEqual({ ok: true });
    expect(await request("delete")).toEqual({ ok: true });
    const edits = {
      seed: { messages: [{ role: "user", id: "a", text: "Hi." }] },
      fork: { name: "branch" },
      rewind: { before: "a" },
    };
    for (const [verb, body] of Object.entries(edits)) {
      traffic.push([`${verb}-request`, body]);
      expect(await request(verb, JSON.stringify(body))).toEqual({ ok: true });
    }
    await until(() => traffic.some(([, { type }]) => type === "rewind"));

    expect(traffic.flatMap(([name, value]) => faultIn(name, value) ?? [])).toEqual([]);
    const seen = (schema) => new Set(traffic.flatMap(([name, { type }]) => (name === schema ? [type] : [])));
    const typesOf = ({ options }) => new Set(options.map(({ shape }) => shape.type.value));
    expect(seen("output")).toEqual(typesOf(outputSchema));
    expect(seen("delta")).toEqual(typesOf(deltaSchema));
    expect(new Set(history.map(({ role }) => role))).toEqual(
      new Set(["user", "event", "assistant", "tool", "system"]),
    );
    expect([faultIn("history-request", { limit: 100 }), faultIn("history-request", { limit: 0 })]).toEqual([
      undefined,
      expect.any(String),
    ]);
  });
});
