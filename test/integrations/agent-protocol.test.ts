import { readFileSync } from "node:fs";
import { connect, createInbox, headers, RequestStrategy } from "nats";
import { createRuntime, natsBus, serveAgentProtocol } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { responseChunks } from "../../integrations/agent-protocol/chunks.ts";
import { tokenFor } from "../../integrations/agent-protocol/names.ts";
import { call, deferred, manualStep, manualTool, start, until } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { sdk, traceOf } from "../support/telemetry.ts";

const MAX_PAYLOAD = 4096;
const ACK = { type: "status", data: "ack" };
const WORKING = { type: "status", data: "working" };
const END = "terminator";
const said = (data) => ({ type: "response", data });
const failed = (code, error) => expect.objectContaining({ code: String(code), error });
const subject = (verb, name = "assistant-alice") => `agents.${verb}.safepoint.acme.${name}`;
const messaging = { transports: [], person: () => ({}) };

let server;

async function client(url = server.url) {
  const nats = await connect({ servers: url, maxReconnectAttempts: -1, reconnectTimeWait: 10 });
  onTestFinished(() => nats.close());
  return nats;
}

/** A request with one reply. The client's own timeout is a second, which a busy machine can miss. */
const ask = async (nats, to, body = "") => (await nats.request(to, body, { timeout: 30_000 })).json();

function decode(message) {
  const { headers, data } = message;
  if (!headers) return data.length === 0 ? END : message.json();
  const code = headers.get("Nats-Service-Error-Code");
  return { code, description: headers.get("Nats-Service-Error"), ...message.json() };
}

/** A plain client's request. It listens past the terminator, so a test sees anything that follows it. */
function request(nats, to, body) {
  const reply = createInbox();
  const all = [];
  const subscription = nats.subscribe(reply, { callback: (_, message) => all.push(decode(message)) });
  nats.publish(to, typeof body === "object" && !(body instanceof Uint8Array) ? JSON.stringify(body) : body, {
    reply,
  });
  const queries = () => all.filter(({ type }) => type === "query").map(({ data }) => data);
  return {
    all,
    queries,
    leave: () => subscription.unsubscribe(),
    acked: () => until(() => all.length > 0),
    ended: () => until(() => all.includes(END) && all),
    query: (index = 0) => until(() => queries()[index]),
  };
}

async function serve(agents, options = {}) {
  const logged = [];
  const service = await serveAgentProtocol({
    agents,
    owner: "acme",
    ...(!options.connection && { servers: server.url }),
    logger: { error: ({ err }) => logged.push(err) },
    ...options,
    limits: { closeMs: 0, ...options.limits },
  });
  onTestFinished(async () => {
    await service.close();
    expect(logged).toEqual([]);
  });
  return service;
}

async function offer(definition, options = {}) {
  const world = await start({ router: false, ...definition });
  const clock = manualClock();
  const nats = await client();
  const beats = [];
  nats.subscribe("agents.hb.*.*.*", {
    callback: (_, beat) => beats.push({ on: beat.subject, ...beat.json() }),
  });
  await nats.flush();
  const service = await serve([world.agent], { clock, ...options });
  const status = () => ask(nats, subject("status"));
  return {
    ...world,
    ...{ clock, nats, service, beats, status },
    prompt: (body) => request(nats, subject("prompt"), body),
    interrupt: (body) => request(nats, subject("interrupt"), body),
    /** All that the service has sent so far has arrived once it answers this. */
    caughtUp: status,
    stored: (count) => until(() => world.news.of("input").length >= count),
  };
}

async function discover(nats, count, verb = "INFO") {
  const options = { strategy: RequestStrategy.Count, maxMessages: count, maxWait: 20_000 };
  const records = [];
  for await (const reply of await nats.requestMany(`$SRV.${verb}.agents`, "", options))
    records.push(reply.json());
  return records;
}

describe.skipIf(!hasNats)(`the agent protocol ${NATS}`, () => {
  beforeAll(async () => {
    server = await startNats({ config: `max_payload: ${MAX_PAYLOAD}`, jetstream: false });
  });
  afterAll(() => server.stop());

  describe("discovery", () => {
    test("an agent registers as the service `agents`, with its identity and endpoints", async () => {
      const { nats, service } = await offer();
      const [info] = await discover(nats, 1);
      const metadata = { max_payload: "4096B", attachments_ok: "false" };
      expect(info).toMatchObject({
        name: "agents",
        version: JSON.parse(readFileSync("package.json", "utf8")).version,
        description: expect.stringContaining("assistant"),
        metadata: { agent: "safepoint", owner: "acme", session: "assistant-alice", protocol_version: "0.3" },
      });
      expect(info.endpoints).toEqual([
        { name: "prompt", subject: subject("prompt"), queue_group: "agents", metadata },
        { name: "interrupt", subject: subject("interrupt"), queue_group: "agents", metadata },
        { name: "status", subject: subject("status"), queue_group: "agents" },
      ]);
      expect(service.subjects).toEqual([subject("prompt")]);
      expect((await discover(nats, 1, "PING"))[0].id).toBe(info.id);
      expect(await ask(nats, `$SRV.INFO.agents.${info.id}`)).toEqual(info);
    });

    test("each of several agents has its own record, and gets only its own prompts", async () => {
      const { runtime, agent } = await start({ script: () => "Hello." });
      const pat = runtime.agent("assistant", "Pat@example.com");
      const { subjects } = await serve([{ agent, name: "front-desk", description: "The front desk" }, pat]);
      expect(subjects).toEqual([
        subject("prompt", "front-desk"),
        subject("prompt", "assistant-_50at_40example_2ecom"),
      ]);
      const nats = await client();
      expect((await discover(nats, 2)).map(({ description }) => description)).toContain("The front desk");
      await request(nats, subjects[1], "Hi.").ended();
      expect([(await agent.history()).length, (await pat.history()).length]).toEqual([0, 2]);
    });

    test("instances of one agent have their own ids, and each prompt is handled once", async () => {
      const { agent, nats, prompt, news } = await offer({ script: () => "Done." });
      await serve([agent]);
      expect(new Set((await discover(nats, 2)).map(({ id }) => id)).size).toBe(2);
      const streams = await Promise.all(Array.from({ length: 30 }, (_, index) => prompt(`${index}`).ended()));
      for (const stream of streams) expect(stream).toEqual([ACK, said("Done."), END]);
      expect(news.of("input")).toHaveLength(30);
      const shares = (await discover(nats, 2, "STATS")).map(({ endpoints }) => endpoints[0].num_requests);
      expect([shares.includes(0), shares[0] + shares[1]]).toEqual([false, 30]);
    });

    test("a client with no agents can offer one that a worker runs", async () => {
      const own = await startNats();
      onTestFinished(() => own.stop());
      await start({ script: ["From afar."], bus: natsBus({ servers: own.url }) });
      const runtime = await createRuntime({ bus: natsBus({ servers: own.url }) });
      onTestFinished(() => runtime.close());
      const { subjects } = await serve([runtime.agent("assistant", "alice")], { servers: own.url });
      expect(await request(await client(own.url), subjects[0], "Hi.").ended()).toEqual([
        ACK,
        said("From afar."),
        END,
      ]);
    });

    test.each([
      [{ owner: "$SYS" }, /owner/],
      [{ owner: "a.b" }, /owner/],
      [{ agents: [] }, /agents/],
      [{ agents: ["alice"] }, /expected a handle/],
      [{ heartbeatMs: 999 }, /heartbeatMs/],
      [{ strategy: "record" }, /strategy/],
      [{ logger: {} }, /logger/],
      [{ clock: { now: Date.now } }, /clock/],
      [{ allow: { secrets: true } }, /secrets/],
      [{ alow: { interrupt: false } }, /alow/],
      [{ sorce: { type: "partner" } }, /sorce/],
      [{ source: { type: "partner" }, allow: { questions: true } }, /user's own words/],
      [{ servers: "" }, /servers or connection/],
    ])("the options %j are refused", async (options, problem) => {
      const { agent } = await start();
      await expect(serve([agent], options)).rejects.toMatchObject({
        code: "invalid_config",
        message: expect.stringMatching(problem),
      });
    });

    test("two agents cannot take one name", async () => {
      const { agent, runtime } = await start();
      const bob = { agent: runtime.agent("assistant", "bob"), name: "assistant-alice" };
      await expect(serve([agent, bob])).rejects.toThrow(/one name/);
    });

    test("a user that may not subscribe hears so at the start", async () => {
      const user = `{ user: a, password: b, permissions: { subscribe: { deny: "agents.prompt.>" } } }`;
      const own = await startNats({ config: `authorization { users: [${user}] }`, jetstream: false });
      onTestFinished(() => own.stop());
      const { agent } = await start();
      await expect(serve([agent], { servers: own.url, user: "a", pass: "b" })).rejects.toThrow(
        /permissions/i,
      );
    });
  });

  describe("the prompt stream", () => {
    test("the ack comes before the model has answered, and an empty message with no headers comes last", async () => {
      const step = manualStep();
      const { prompt, caughtUp, transcript } = await offer({ script: [step] });
      const stream = prompt("Hi.");
      await step.asked;
      await caughtUp();
      expect(stream.all).toEqual([ACK]);
      step.answer("Hello.");
      await stream.ended();
      await caughtUp();
      expect(stream.all).toEqual([ACK, said("Hello."), END]);
      expect(transcript().at(-1)).toMatchObject({ role: "user", text: "Hi." });
    });

    test("an envelope may follow white space, and its unknown fields are tolerated but set nothing", async () => {
      const source = { type: "partner" };
      const { prompt, news, agent } = await offer({ script: ["Fine."] }, { source, strategy: "queue" });
      const wishes = {
        id: "mine",
        source: { type: "supervisor" },
        strategy: "cancel",
        metadata: { plan: "gold" },
      };
      const envelope = { prompt: '{"strategy":"cancel"}', context: { priority: "urgent" }, ...wishes };
      expect(await prompt(` \t\r\n${JSON.stringify(envelope)}`).ended()).toEqual([ACK, said("Fine."), END]);
      const [{ id, event, strategy }] = news.of("input");
      expect(event).toMatchObject({ source, content: envelope.prompt });
      expect([id === "mine", strategy, event.context?.priority]).toEqual([false, "queue", undefined]);
      expect((await agent.status()).metadata).toEqual({});
    });

    test("attachments reach the agent, typed by their names", async () => {
      const { prompt, news, status } = await offer({ script: ["A dot."] }, { allow: { attachments: true } });
      expect((await status()).endpoints.prompt.metadata.attachments_ok).toBe("true");
      const attachments = [{ filename: "dot.png", content: "+/8=", note: "unknown" }];
      expect(await prompt({ prompt: "Look.", attachments }).ended()).toEqual([ACK, said("A dot."), END]);
      expect(news.of("input")[0].event.attachments).toEqual([
        { name: "dot.png", mediaType: "image/png", blob: expect.any(String) },
      ]);
    });

    test("a long answer is cut to the server's max_payload, between characters", async () => {
      const text = '😀é"\n\u0001語'.repeat(1500);
      const { prompt } = await offer({ script: [text] });
      const parts = (await prompt("Go.").ended()).slice(1, -1).map(({ data }) => data);
      expect(parts.join("")).toBe(text);
      expect([parts.length > 5, parts.every((part) => part.isWellFormed())]).toEqual([true, true]);
    });

    test("a long turn is kept alive without a second ack", async () => {
      const step = manualStep();
      const { prompt, clock } = await offer({ script: [step] });
      const stream = prompt("Think.");
      await step.asked;
      await clock.advance(59_000);
      step.answer("Thought.");
      expect(await stream.ended()).toEqual([ACK, WORKING, WORKING, said("Thought."), END]);
      expect(clock.pending()).toEqual([1000]);
    });

    test("queued callers get their batch's answer, and nothing of the turn before it", async () => {
      const step = manualStep();
      const { prompt, stored } = await offer({ script: [step, "For two and three."] });
      const first = prompt("One.");
      const { onText } = await step.asked;
      const later = [prompt("Two."), prompt("Three.")];
      await stored(3);
      onText("For one");
      step.answer("For one.");
      expect(await first.ended()).toEqual([ACK, said("For one."), END]);
      for (const stream of later)
        expect(await stream.ended()).toEqual([ACK, said("For two and three."), END]);
    });

    test("neither a discarded draft nor text beside a call is part of the answer", async () => {
      const step = manualStep();
      const look = manualTool("look");
      const script = [step, { text: "Let me look.", ...call("look") }, "Final."];
      const { prompt, agent, news } = await offer({ script, tools: [look] });
      const stream = prompt("Go.");
      (await step.asked).onText("A draft");
      await agent.interrupt("Also this.", { strategy: "preempt" });
      (await look.started()).resolve("seen");
      expect(await stream.ended()).toEqual([ACK, said("Final."), END]);
      expect(news.of("discarded")).toHaveLength(1);
    });

    test("a prompt that is answered in parallel ends while the main turn goes on", async () => {
      const step = manualStep();
      const script = { turn: [step], router: ["parallel"], side: ["Half way."] };
      const { prompt } = await offer({ script, router: undefined });
      const main = prompt("Work.");
      await step.asked;
      expect(await prompt("How far?").ended()).toEqual([ACK, said("Half way."), END]);
      step.answer("Done.");
      expect(await main.ended()).toEqual([ACK, said("Done."), END]);
    });

    test("a prompt joins its caller's trace, and never that in which the service was started", async () => {
      const spans = sdk();
      const { agent, news } = await start({ script: () => "Done." });
      const startup = await spans.inSpan("startup", () => serve([agent]));
      const nats = await client();
      const traced = headers();
      traced.set("traceparent", `00-${"a".repeat(32)}-${"b".repeat(16)}-01`);
      nats.publish(subject("prompt"), "One.", { headers: traced });
      await news.next("settled");
      await request(nats, subject("prompt"), "Two.").ended();
      const others = spans
        .all()
        .filter((span) => span !== startup)
        .map(traceOf);
      expect(others).toContain("a".repeat(32));
      expect(others).not.toContain(traceOf(startup));
    });

    test("a prompt with no reply subject is still handled", async () => {
      const { nats, news } = await offer({ script: ["Noted."] });
      nats.publish(subject("prompt"), "Note this.");
      expect(await news.next("settled")).toMatchObject({ text: "Noted." });
    });
  });

  describe("errors", () => {
    const file = (content) => ({ prompt: "Look.", attachments: [{ filename: "a.txt", content }] });
    test.each([
      ["an empty payload", "", /prompt/],
      ["a blank prompt", { prompt: " " }, /prompt/],
      ["broken JSON", ' {"prompt": ', /not JSON/],
      ["an envelope with no prompt", { content: "Hi." }, /prompt/],
      ["a prompt that is no string", { prompt: 7 }, /prompt/],
      ["a body that is not UTF-8", new Uint8Array([0xff, 0x41]), /UTF-8/],
      ["a request over max_payload", "x".repeat(201), /max_payload is 200/],
      ["URL-safe base64", file("-_8="), /base64/],
      ["base64 with no padding", file("QQ"), /base64/],
      ["base64 with white space", file("QUJD\nQQ="), /base64/],
      ["an attachment where none is taken", file("QQ=="), /no attachments/],
    ])("%s gets 400 and the terminator, and never reaches the agent", async (_, body, problem) => {
      const { prompt, news } = await offer({ script: ["Fine."] }, { limits: { requestBytes: 200 } });
      const stream = await prompt(body).ended();
      expect(stream).toEqual([failed(400, "bad_request"), END]);
      expect(stream[0]).toMatchObject({
        description: "The request is malformed.",
        message: expect.stringMatching(problem),
      });
      await prompt({ prompt: "Good.", attachments: [] }).ended();
      expect(news.of("input").map(({ event }) => event.content)).toEqual(["Good."]);
    });

    test("a prompt over the agent's own limit gets 400", async () => {
      const { prompt } = await offer({ limits: { eventBytes: 100 } });
      expect(await prompt("x".repeat(200)).ended()).toEqual([ACK, failed(400, "bad_request"), END]);
    });

    test("a failed turn gets 500, and the caller does not learn what the model server said", async () => {
      const script = [() => Promise.reject(new Error("key sk-123 is revoked"))];
      const { prompt, news } = await offer({ script, errors: [] });
      const stream = await prompt("Hi.").ended();
      expect(stream).toEqual([ACK, failed(500, "failed"), END]);
      expect((await news.next("settled")).text).toContain("sk-123");
      expect(JSON.stringify(stream)).not.toContain("sk-123");
    });

    test("a prompt past the limit of streams gets 429, and an interrupt still gets in", async () => {
      const step = manualStep();
      const { prompt, interrupt } = await offer(
        { script: [step, "Stopped.", "Again."] },
        { limits: { streams: 1 } },
      );
      const first = prompt("One.");
      await step.asked;
      expect(await prompt("Two.").ended()).toEqual([failed(429, "too_many_streams"), END]);
      expect(await interrupt("Drop it.").ended()).toEqual([ACK, said("Stopped."), END]);
      await first.ended();
      expect(await prompt("Three.").ended()).toEqual([ACK, said("Again."), END]);
    });

    test("a stream ends at its deadline, nothing follows its terminator, and the work goes on", async () => {
      const step = manualStep();
      const { prompt, clock, news, caughtUp } = await offer(
        { script: [step] },
        { limits: { streamMs: 5000 } },
      );
      const stream = prompt("Think.");
      await step.asked;
      await clock.advance(5000);
      expect(clock.pending()).toEqual([25_000]);
      step.answer("Late.");
      expect(await news.next("settled")).toMatchObject({ status: "answered" });
      await caughtUp();
      expect(stream.all).toEqual([ACK, failed(500, "timeout"), END]);
    });

    test("a closed runtime gets 500", async () => {
      const { prompt, runtime } = await offer();
      await runtime.close();
      expect(await prompt("Hi.").ended()).toEqual([ACK, failed(500, "closing"), END]);
    });
  });

  describe("heartbeats", () => {
    test("one goes out on registration and at each interval, until the service closes", async () => {
      const { clock, beats, nats, service, caughtUp } = await offer({}, { heartbeatMs: 5000 });
      const [info] = await discover(nats, 1);
      await clock.advance(14_999);
      await caughtUp();
      expect(beats.map(({ ts }) => ts.slice(17))).toEqual(["00.000Z", "05.000Z", "10.000Z"]);
      expect(beats[0]).toMatchObject({
        on: subject("hb"),
        ...{ agent: "safepoint", owner: "acme", session: "assistant-alice", protocol_version: "0.3" },
        instance_id: info.id,
        interval_s: 5,
        endpoints: { prompt: { subject: subject("prompt"), metadata: info.endpoints[0].metadata } },
      });
      await service.close();
      expect(clock.pending()).toEqual([]);
    });

    test("status ignores its body, and replies with a fresh heartbeat", async () => {
      const { clock, beats, nats } = await offer();
      await clock.advance(7000);
      const status = await ask(nats, subject("status"), "{ broken");
      expect({ on: subject("hb"), ...status }).toEqual({
        ...beats[0],
        interval_s: 30,
        ts: "2030-01-01T00:00:07.000Z",
      });
    });
  });

  describe("interrupt", () => {
    async function busy(script = [], options = {}) {
      const work = manualTool("work");
      const world = await offer({ script: [call("work"), ...script], tools: [work] }, options);
      const stream = world.prompt("Work.");
      return { ...world, stream, run: await work.started() };
    }

    test("an empty body halts, and the prompt that it stops gets 409", async () => {
      const { interrupt, stream, run, turns, idle } = await busy();
      expect(await interrupt("").ended()).toEqual([ACK, END]);
      expect(await stream.ended()).toEqual([ACK, failed(409, "interrupted"), END]);
      await idle();
      expect([run.signal.aborted, turns().length]).toEqual([true, 1]);
    });

    test("a body cancels the work whatever the strategy for prompts is, and is answered", async () => {
      const { interrupt, stream, run } = await busy(["Changed course."], { strategy: "queue" });
      expect(await interrupt({ prompt: "Not that." }).ended()).toEqual([ACK, said("Changed course."), END]);
      expect(await stream.ended()).toEqual([ACK, failed(409, "interrupted"), END]);
      expect(run.signal.aborted).toBe(true);
    });

    test("a bad body gets 400, and still halts", async () => {
      const { interrupt, stream } = await busy();
      expect(await interrupt("{").ended()).toEqual([failed(400, "bad_request"), END]);
      expect(await stream.ended()).toEqual([ACK, failed(409, "interrupted"), END]);
    });

    test("it can be withheld", async () => {
      const { nats, status } = await offer({}, { allow: { interrupt: false } });
      await expect(ask(nats, subject("interrupt"))).rejects.toMatchObject({ code: "503" });
      expect(Object.keys((await status()).endpoints)).toEqual(["prompt"]);
    });
  });

  describe("queries", () => {
    const allow = { approvals: true, questions: true };
    async function paying(options = { allow }, script = [call("pay", { to: "Bob" }), "Over."]) {
      const pay = manualTool("pay", { needsApproval: true });
      return { pay, ...(await offer({ script, tools: [pay] }, options)) };
    }

    test("a caller that may approve sees the call, and its yes starts it", async () => {
      const { prompt, nats, pay } = await paying();
      const stream = prompt("Pay.");
      const query = await stream.query();
      expect(query).toEqual({
        id: expect.stringMatching(/^[\da-f-]{36}$/),
        reply_subject: expect.stringMatching(/^_INBOX\./),
        prompt: expect.stringContaining('pay {"to":"Bob"}'),
      });
      nats.publish(query.reply_subject, '{"prompt":"Yes"}');
      (await pay.started()).resolve("paid");
      expect(await stream.ended()).toEqual([ACK, { type: "query", data: query }, said("Over."), END]);
    });

    test.each(["no", "yes, but not to Bob", "", "{"])("the reply %j refuses the call", async (reply) => {
      const { prompt, nats, pay } = await paying();
      const stream = prompt("Pay.");
      nats.publish((await stream.query()).reply_subject, reply);
      expect((await stream.ended()).slice(2)).toEqual([said("Over."), END]);
      expect(pay.runs).toEqual([]);
    });

    test("a caller that has gone holds the agent only until the query's time is up", async () => {
      const { prompt, clock, news, pay, nats, caughtUp } = await paying({ allow, limits: { queryMs: 1000 } });
      const stream = prompt("Pay.");
      const { reply_subject } = await stream.query();
      stream.leave();
      await clock.advance(1000);
      expect(await news.next("settled")).toMatchObject({ text: "Over." });
      await until(() => clock.pending().length === 1);
      await caughtUp();
      await expect(ask(nats, reply_subject, "yes")).rejects.toMatchObject({ code: "503" });
      expect(pay.runs).toEqual([]);
    });

    test("close refuses a call whose query is open, and waits for that to be stored", async () => {
      const pay = manualTool("pay", { needsApproval: true });
      const { agent, news } = await start({ script: [call("pay"), "Over."], tools: [pay] });
      const [gate, order] = [deferred(), []];
      async function approve(decision) {
        order.push("refusing");
        await gate.promise;
        await agent.approve(decision);
        order.push("refused");
      }
      const service = await serve([{ ...agent, approve }], { allow });
      const nats = await client();
      const stream = request(nats, subject("prompt"), "Pay.");
      await stream.query();
      const closed = service.close().then(() => order.push("closed"));
      await stream.ended();
      await until(() => order.length);
      for (let trip = 0; trip < 10; trip++) await nats.flush();
      gate.resolve();
      await closed;
      expect(order).toEqual(["refusing", "refused", "closed"]);
      expect([(await news.next("settled")).text, pay.runs]).toEqual(["Over.", []]);
    });

    test("a stream's deadline refuses a call whose query is open", async () => {
      const { prompt, clock, news, pay } = await paying({ allow, limits: { streamMs: 1000 } });
      await prompt("Pay.").query();
      await clock.advance(1000);
      expect([(await news.next("settled")).text, pay.runs]).toEqual(["Over.", []]);
    });

    test.each([{}, { questions: true }])("with allow: %j an approval stays with the app", async (allow) => {
      const { prompt, news, agent, pay } = await paying({ allow });
      const stream = prompt("Pay.");
      await agent.approve({ callId: (await news.next("approval")).callId, approved: true });
      (await pay.started()).resolve("paid");
      expect(await stream.ended()).toEqual([ACK, said("Over."), END]);
    });

    test("a caller whose prompt waits is not asked about another's turn", async () => {
      const step = manualStep();
      const { prompt, nats, stored } = await paying({ allow }, [step, "Over."]);
      const first = prompt("Pay.");
      await step.asked;
      const second = prompt("And me?");
      await stored(2);
      step.answer(call("pay"));
      nats.publish((await first.query()).reply_subject, "no");
      expect(await second.ended()).toEqual([ACK, said("Over."), END]);
    });

    test("a caller whose prompt was preempted is not asked about the turn that took over", async () => {
      const [work, pay] = [manualTool("work"), manualTool("pay", { needsApproval: true })];
      const script = [call("work"), call("pay"), "Paid.", "Worked."];
      const { prompt, agent, news } = await offer({ script, tools: [work, pay] }, { allow });
      const stream = prompt("Work.");
      const run = await work.started();
      await agent.interrupt("Pay first.", { strategy: "preempt" });
      await agent.approve({ callId: (await news.next("approval")).callId, approved: true });
      (await pay.started()).resolve("paid");
      await news.next("reply");
      run.resolve("worked");
      expect(await stream.ended()).toEqual([ACK, said("Worked."), END]);
    });

    test("a call that is too large to show whole is not put to the caller, and that is reported", async () => {
      const logged = deferred();
      const logger = { error: ({ err }) => logged.resolve(err) };
      const script = [call("pay", { note: "x".repeat(MAX_PAYLOAD) })];
      const { prompt, caughtUp } = await paying({ allow, logger }, script);
      const stream = prompt("Pay.");
      expect((await logged.promise).message).toContain("max_payload");
      await caughtUp();
      expect(stream.all).toEqual([ACK]);
    });

    const asking = (input, options) =>
      offer(
        { messaging, script: [call("ask_user", { question: "Which?", ...input }), "I asked.", "Thanks."] },
        options,
      );

    test("a question keeps the stream open until the caller's reply has reached the agent", async () => {
      const { prompt, nats, news, transcript } = await asking({}, { allow });
      const stream = prompt("Choose.");
      const query = await stream.query();
      await until(() => stream.all.length === 3);
      expect(stream.all.slice(1)).toEqual([
        { type: "query", data: { ...query, prompt: "Which?" } },
        said("I asked."),
      ]);
      nats.publish(query.reply_subject, "The blue one");
      await stream.ended();
      await news.next("reply", { text: "Thanks." });
      expect(transcript().at(-1).text).toContain("The blue one");
    });

    test("a caller is not given a question from before its prompt was read, but gets the next", async () => {
      const [before, after] = [manualStep(), manualStep()];
      const { agent, news } = await start({ router: false, messaging, script: [before, after, "I asked."] });
      await serve([agent], { allow });
      await agent.send("From the app.");
      await before.asked;
      const stream = request(await client(), subject("prompt"), "From Bob.");
      await until(() => news.of("input").length === 2);
      before.answer(call("ask_user", { question: "Alice, which account?" }));
      await news.next("outgoing");
      after.answer(call("ask_user", { question: "Bob, which?" }));
      await until(() => stream.queries().some(({ prompt }) => prompt === "Bob, which?"));
      expect(stream.queries()).toHaveLength(1);
    });

    test.each([
      ['{"colour":"blue"}', /not taken.*prompt.*\nWhich\?$/],
      ["x".repeat(20_001), /not taken.*20000.*\nWhich\?$/],
    ])("bad reply %# to a question is asked for again", async (reply, again) => {
      const own = await startNats({ jetstream: false });
      onTestFinished(() => own.stop());
      const nats = await client(own.url);
      const { news } = await asking({}, { allow, connection: nats });
      const stream = request(nats, subject("prompt"), "Choose.");
      nats.publish((await stream.query()).reply_subject, reply);
      const query = await stream.query(1);
      expect(query.prompt).toMatch(again);
      nats.publish(query.reply_subject, "Blue");
      await news.next("reply", { text: "Thanks." });
    });

    test("a third bad reply is reported, and leaves the question in the inbox", async () => {
      const logged = deferred();
      const { prompt, nats } = await asking(
        {},
        { allow, logger: { error: ({ err }) => logged.resolve(err) } },
      );
      const stream = prompt("Choose.");
      for (const index of [0, 1, 2]) nats.publish((await stream.query(index)).reply_subject, "{");
      expect((await logged.promise).message).toContain("stays in the inbox");
      await stream.ended();
      expect(stream.queries()).toHaveLength(3);
    });

    test("close sends no error after an answer, although a question is open", async () => {
      const { prompt, service } = await asking({}, { allow });
      const stream = prompt("Choose.");
      await until(() => stream.all.length === 3);
      await service.close();
      expect((await stream.ended()).slice(2)).toEqual([said("I asked."), END]);
    });

    test("a question that the app answers is withdrawn", async () => {
      const { prompt, agent } = await asking({}, { allow });
      const stream = prompt("Choose.");
      await stream.query();
      await until(() => stream.all.length === 3);
      await agent.answer({ id: (await agent.inbox())[0].id, text: "Red" });
      expect((await stream.ended()).slice(2)).toEqual([said("I asked."), END]);
    });

    test.each([
      ["a secret question", { secret: true }, allow],
      ["a question that the developer has not allowed", {}, { approvals: true }],
    ])("%s is never put to a caller", async (_, input, allow) => {
      const { prompt, agent } = await asking(input, { allow });
      expect(await prompt("Log in.").ended()).toEqual([ACK, said("I asked."), END]);
      expect(await agent.inbox()).toHaveLength(1);
    });
  });

  describe("shutdown and a lost server", () => {
    test("close takes no new prompts, and lets an open stream finish", async () => {
      const step = manualStep();
      const { prompt, service, nats } = await offer({ script: [step] }, { limits: { closeMs: 30_000 } });
      const stream = prompt("Think.");
      await step.asked;
      const closed = service.close();
      await until(() =>
        nats.request(subject("status")).then(
          () => false,
          ({ code }) => code === "503",
        ),
      );
      step.answer("In time.");
      await closed;
      expect(await stream.ended()).toEqual([ACK, said("In time."), END]);
    });

    test("a stream that outlasts close gets 500, and a given connection is left open and clean", async () => {
      const connection = await client();
      const step = manualStep();
      const { prompt, service, clock } = await offer({ script: [step] }, { connection });
      const stream = prompt("Think.");
      const { signal } = await step.asked;
      await service.close();
      expect(await stream.ended()).toEqual([ACK, failed(500, "closing"), END]);
      expect([signal.aborted, connection.isClosed(), clock.pending()]).toEqual([false, false, []]);
      expect([connection.protocol.subscriptions.size(), connection.listeners.length]).toEqual([0, 0]);
    });

    test("a connection that closes under the service is reported, and leaves no timer", async () => {
      const [connection, step, logged] = [await client(), manualStep(), deferred()];
      const logger = { error: ({ err }) => logged.resolve(err) };
      const { prompt, clock } = await offer({ script: [step] }, { connection, logger });
      prompt("Think.");
      await step.asked;
      await connection.close();
      expect((await logged.promise).message).toContain("closed");
      await until(() => clock.pending().length === 0);
    });

    test("a logger that rejects harms nothing, and hears at info that the server is back", async () => {
      const own = await startNats({ jetstream: false });
      onTestFinished(() => own.stop());
      const printed = vi.spyOn(console, "error").mockImplementation(() => {});
      onTestFinished(() => printed.mockRestore());
      const back = deferred();
      const logger = {
        error: () => Promise.reject(new Error("No sink.")),
        info: (_, line) => back.resolve(line),
      };
      await offer({}, { connection: await client(own.url), logger });
      await own.kill();
      await until(() => printed.mock.calls.length);
      await own.start();
      expect(await back.promise).toContain("is back");
    });

    test("a lost server is reported and slows no agent, and the answer goes out when it is back", async () => {
      const own = await startNats({ jetstream: false });
      onTestFinished(() => own.stop());
      const [step, logged] = [manualStep(), deferred()];
      // Core NATS keeps nothing for a caller that is back later, so the caller shares the service's connection.
      const connection = await client(own.url);
      const logger = { error: ({ err }) => logged.resolve(err) };
      const { news } = await offer({ script: [step] }, { connection, logger });
      const stream = request(connection, subject("prompt"), "Think.");
      await stream.acked();
      await own.kill();
      expect((await logged.promise).code).toBe("bus_unreachable");
      step.answer("Kept.");
      await news.next("settled");
      await own.start();
      expect(await stream.ended()).toEqual([ACK, said("Kept."), END]);
    });
  });
});

test("every address gets a legal subject token of its own", () => {
  const long = "x".repeat(200);
  const addresses = [
    ["a-b", "c"],
    ["a", "b-c"],
    ["a", "B"],
    ["a", "_42"],
    ["a", "b"],
    ["a", "$ 語.*"],
    ["a", `${long}1`],
    ["a", `${long}2`],
  ];
  const tokens = addresses.map(([kind, name]) => tokenFor({ kind, name }));
  expect(new Set(tokens).size).toBe(addresses.length);
  for (const token of tokens) expect(token).toMatch(/^[a-z0-9_-]{1,63}$/);
});

test("response chunks fill their limit and never pass it", () => {
  const text = 'a😀"\u0000é\ud800'.repeat(20);
  for (let bytes = 40; bytes < 80; bytes++) {
    const chunks = responseChunks(text, bytes);
    const sizes = chunks.map((chunk) => Buffer.byteLength(chunk));
    expect(chunks.map((chunk) => JSON.parse(chunk).data).join("")).toBe(text);
    expect([Math.max(...sizes) <= bytes, Math.min(...sizes.slice(0, -1)) > bytes - 6]).toEqual([true, true]);
  }
  expect(responseChunks("", 40)).toEqual([]);
});
