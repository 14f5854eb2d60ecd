import { createHmac } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { WebSocket } from "ws";
import { type TwilioCarrierOptions, twilioCarrier } from "../../../integrations/call/index.ts";
import { isSigned } from "../../../integrations/call/twilio/signature.ts";
import { type CallState, relayUrl, webhookUrl } from "../../../integrations/call/twilio/urls.ts";
import { manualClock, type SimulatedCallEvent, simulatedTwilio } from "../../../simulator/index.ts";
import { PUBLIC_URL, startWorker } from "./twilio-worker.ts";

const [TO, USER] = ["+12025550111", "+12025550122"];
const WORD_MS = 100;

/** A stand-in, and a worker that gets its requests until `balancer.route` is changed. */
async function setUp({ wordsPerMinute = 60_000 / WORD_MS } = {}) {
  const clock = manualClock();
  const balancer = { route: (url: string) => url };
  const route = (url: string) => balancer.route(url);
  const twilio = await simulatedTwilio({ clock, wordsPerMinute, route, voiceUrl: `${PUBLIC_URL}/voice` });
  const worker = await startWorker(twilio.account);
  onTestFinished(twilio.close);
  balancer.route = worker.local;
  async function ring(reference = "ref") {
    await worker.carrier.dial({ to: TO, reference, limitMs: 600_000 });
    return twilio.nextCall();
  }
  async function pass(ms: number) {
    await twilio.flush();
    await clock.advance(ms);
    await twilio.flush();
  }
  return { twilio, worker, balancer, ring, pass };
}

async function inCall(options?: Parameters<typeof setUp>[0]) {
  const world = await setUp(options);
  const call = await world.ring();
  await call.answer();
  return { ...world, ...world.worker.last, call };
}

describe("a call", () => {
  it("carries words and keys both ways, and ends when the agent hangs up", async () => {
    const { twilio, worker, ring, pass } = await setUp();
    const reference = `a"/><Dial>&+ é#?`;
    const call = await ring(reference);
    expect(call).toMatchObject({ to: TO, from: twilio.account.from, status: "ringing" });
    await call.answer();
    const { line, events } = worker.last;
    expect(worker.last.call).toEqual({ id: call.id, reference });

    void call.say("Hello there");
    await pass(2 * WORD_MS);
    call.press("4#");
    await call.flush();
    line.say("Good mor", { last: false });
    line.say("ning.", { last: true });
    line.press("1w2");
    await pass(WORD_MS);
    expect(call).toMatchObject({ heard: ["Good"], isSpeaking: true, keys: "" });
    await pass(WORD_MS);
    expect(call).toMatchObject({ heard: ["Good morning."], isSpeaking: false, keys: "1w2" });
    line.hangUp();
    line.say("Too late.", { last: true });
    await twilio.flush();

    expect(events).toEqual([
      { type: "words", text: "Hello", final: false },
      { type: "words", text: "Hello there", final: false },
      { type: "words", text: "Hello there", final: true },
      { type: "key", key: "4" },
      { type: "key", key: "#" },
      { type: "played" },
      { type: "closed" },
    ]);
    expect(call.status).toBe("completed");
    expect(worker.ended).toContainEqual({ id: call.id, reference, outcome: "completed" });
    expect(worker.reports).toEqual([]);
    twilio.assertDone();
  });

  it("is taken or refused as the link says, when it comes in", async () => {
    const { twilio, worker } = await setUp();
    const call = await twilio.call({ from: USER });
    expect(worker.last.call).toEqual({ id: call.id, reference: `from ${USER}` });
    await call.hangUp();
    expect(worker.ended).toEqual([{ id: call.id, reference: `from ${USER}`, outcome: "completed" }]);
    worker.link.incoming = async () => undefined;
    expect((await twilio.call()).status).toBe("busy");
    expect(worker.lines).toHaveLength(1);
  });

  it.each(["busy", "no-answer", "failed"] as const)("ends as %s with no line", async (outcome) => {
    const { worker, ring } = await setUp();
    const call = await ring();
    await call.refuse(outcome);
    expect(worker).toMatchObject({ lines: [], ended: [{ id: call.id, reference: "ref", outcome }] });
  });

  it("ends at its time limit", async () => {
    const { call, pass, events } = await inCall();
    await pass(599_999);
    expect(call.status).toBe("in-progress");
    await pass(1);
    expect([call.status, events]).toEqual(["completed", [{ type: "closed" }]]);
  });

  it("can be hung up while it rings, and again when it is over", async () => {
    const { twilio, worker, ring } = await setUp();
    const call = await ring();
    await worker.carrier.hangUp(call.id);
    await worker.carrier.hangUp(call.id);
    await twilio.flush();
    expect([call.status, worker.ended[0]?.outcome]).toEqual(["canceled", "no-answer"]);
    twilio.assertDone();
    await expect(worker.carrier.hangUp("../Messages")).rejects.toThrow("CA and 32");
    await expect(worker.carrier.hangUp(`CA${"0".repeat(32)}`)).rejects.toThrow("20404");
  });

  it("is dialled with an API key, and not with a wrong one or to a bad number", async () => {
    const { twilio } = await setUp();
    const dial = (apiKey: TwilioCarrierOptions["apiKey"], to = "+1 (202) 555-0111") =>
      twilioCarrier({ ...twilio.account, apiKey, publicUrl: PUBLIC_URL }).dial({
        to,
        reference: "r",
        limitMs: 1,
      });
    expect(await dial(twilio.apiKey)).toBe((await twilio.nextCall()).id);
    await expect(dial(twilio.apiKey, "555")).rejects.toThrow("country code");
    await expect(dial({ ...twilio.apiKey, secret: "wrong" })).rejects.toThrow("401");
    expect(twilio.calls.map(({ to }) => to)).toEqual([TO]);
    expect(twilio.assertDone).toThrow("20003");
  });
});

describe("an utterance", () => {
  it("that is interrupted tells all that was heard, and is never told as played", async () => {
    const { call, line, events, pass } = await inCall();
    line.say("One two. Three four five.", { last: true });
    await pass(3 * WORD_MS);
    call.noise();
    await pass(10 * WORD_MS);
    expect(events).toEqual([{ type: "interrupted", played: "One two. Three" }]);
    line.say("Four five.", { last: true });
    await pass(2 * WORD_MS);
    expect(events.slice(1)).toEqual([{ type: "played" }]);
    expect(call.heard).toEqual(["One two. Three", "Four five."]);
  });

  it("is interrupted once, with nothing heard, if the other party is speaking", async () => {
    const { call, line, events, pass } = await inCall();
    void call.say("Wait");
    line.say("One ", { last: false });
    line.say("two.", { last: true });
    await pass(WORD_MS);
    expect(events.filter(({ type }) => type !== "words")).toEqual([{ type: "interrupted", played: "" }]);
    expect(call.heard).toEqual([]);
  });

  it("is interrupted by the end of the call, without the keys that went before", async () => {
    const { call, line, events, pass } = await inCall();
    line.press("4711");
    line.say("One two three.", { last: true });
    await pass(2 * WORD_MS);
    await call.hangUp();
    expect(events).toEqual([{ type: "interrupted", played: "One two" }, { type: "closed" }]);
  });

  it("counts as played if it has no words", async () => {
    const { call, line, events } = await inCall();
    line.say(" ", { last: true });
    await call.flush();
    expect(events).toEqual([{ type: "played" }]);
  });

  it("makes no SSML tag, even across tokens", async () => {
    const { twilio, call, line, events } = await inCall({ wordsPerMinute: Number.POSITIVE_INFINITY });
    line.say("A <", { last: false });
    line.say('break time="9s"/> b ', { last: false });
    await call.flush();
    call.noise();
    await call.flush();
    expect(call.heard).toEqual(['A ＜break time="9s"/＞ b']);
    expect(events).toEqual([{ type: "interrupted", played: 'A <break time="9s"/> b' }]);
    twilio.assertDone();
  });

  it("can be watched word by word", async () => {
    const { call, line, pass } = await inCall();
    const seen: SimulatedCallEvent[] = [];
    call.watch((event) => event.type !== "sent" && seen.push(event));
    line.say("One two.", { last: true });
    await pass(2 * WORD_MS);
    expect(seen).toEqual([
      { type: "received", frame: { type: "text", token: "One two.", last: true } },
      { type: "word", word: "One" },
      { type: "word", word: "two." },
      { type: "utterance", text: "One two.", interrupted: false },
    ]);
  });
});

describe("a transfer", () => {
  it.each(["completed", "busy", "no-answer"] as const)(
    "that ends as %s opens a new line",
    async (outcome) => {
      const { twilio, worker, call, line, events, pass } = await inCall();
      line.transfer(USER);
      const leg = await twilio.nextCall();
      expect(leg).toMatchObject({ to: USER, from: twilio.account.from, parent: call });
      expect(events).toEqual([{ type: "closed" }]);
      if (outcome === "completed") await leg.answer().then(() => leg.hangUp());
      else if (outcome === "busy") await leg.refuse("busy");
      else await pass(30_000);
      expect(worker.last.call).toEqual({ id: call.id, reference: "ref", transfer: outcome });
      call.drop();
      await call.flush();
      expect(worker.lines.map(({ call }) => call.transfer)).toEqual([undefined, outcome, undefined]);
      expect(worker.ended).toEqual([]);
    },
  );

  it("ends with the call", async () => {
    const { twilio, worker } = await setUp();
    await twilio.call();
    worker.last.line.transfer(USER);
    const leg = await twilio.nextCall();
    await leg.answer();
    await leg.parent?.hangUp();
    expect(leg.status).toBe("completed");
    expect(worker).toMatchObject({ lines: { length: 1 }, ended: [{ outcome: "completed" }] });
  });

  it("to what is no phone number fails, and dials nothing", async () => {
    const { twilio, worker, line } = await inCall();
    line.transfer(`${USER}</Number><Number>${TO}`);
    await twilio.flush();
    expect([worker.last.call.transfer, twilio.calls.length]).toEqual(["failed", 1]);
  });
});

describe("a lost connection", () => {
  it("moves the call to another worker, which is told what happened meanwhile", async () => {
    const { twilio, worker, balancer, call, line, events, pass } = await inCall();
    const other = await startWorker(twilio.account);
    line.say("One two three", { last: false });
    await pass(WORD_MS);
    worker.stop();
    await twilio.flush();
    expect([events, call.isConnected]).toEqual([[{ type: "closed" }], false]);
    await pass(2 * WORD_MS);
    call.press("7");
    balancer.route = other.local;
    await pass(300);
    expect(other.last.call).toEqual({ id: call.id, reference: "ref" });
    expect(other.last.events).toEqual([{ type: "played" }, { type: "key", key: "7" }]);
    expect(call.heard).toEqual(["One two three"]);
    twilio.assertDone();
  });

  it.each(["release", "drop"])("by %s only closes the line, and the speech goes on", async (how) => {
    const { worker, call, line, events, pass } = await inCall();
    line.say("One. Two three.", { last: true });
    await pass(WORD_MS);
    if (how === "release") line.release();
    else call.drop();
    await pass(2 * WORD_MS);
    expect([events, worker.last.events]).toEqual([[{ type: "closed" }], [{ type: "played" }]]);
  });

  it("does not end an utterance that is completed on the new line", async () => {
    const { worker, call, line, pass } = await inCall();
    line.say("One two.", { last: false });
    await pass(WORD_MS);
    call.drop();
    await call.flush();
    worker.last.line.say("", { last: true });
    await call.flush();
    expect(worker.last.events).toEqual([]);
    await pass(WORD_MS);
    expect(worker.last.events).toEqual([{ type: "played" }]);
  });

  it("gets a new session when Twilio gives up, but not for ever", async () => {
    const { worker, balancer, call, pass } = await inCall();
    for (let drops = 0; drops < 6; drops++) {
      call.drop();
      await call.flush();
    }
    expect([call.status, worker.lines.length]).toEqual(["in-progress", 7]);
    balancer.route = (url) => worker.local(url).replace("/relay", "/elsewhere");
    call.drop();
    await pass(0);
    expect(worker.ended[0]).toEqual({ id: call.id, reference: "ref", outcome: "failed" });
    expect(worker.reports).toEqual([expect.stringContaining("failed 4 times in a row (error 64102)")]);
  });

  it("of a webhook is tried again on another worker", async () => {
    const { twilio, worker, balancer, ring } = await setUp();
    const other = await startWorker(twilio.account);
    const call = await ring();
    worker.link.ended = () => Promise.reject(new Error("The bus is down."));
    const turns = [worker, other];
    balancer.route = (url) => (turns.shift() ?? other).local(url);
    await call.refuse("busy");
    expect([worker.reports, other.ended.length]).toEqual([["The bus is down."], 1]);
  });
});

const account = {
  accountSid: `AC${"1".repeat(32)}`,
  authToken: "12345",
  from: TO,
  baseUrl: "http://127.0.0.1:9",
};
const ID = `CA${"2".repeat(32)}`;
const STATE = { id: ID, reference: "ref" };
const FORM = { AccountSid: account.accountSid, CallSid: ID };
const SETUP = { type: "setup", accountSid: account.accountSid, callSid: ID };

const sign = (url: string, form: Record<string, string> = {}) =>
  createHmac("sha1", account.authToken)
    .update(url + Object.entries(form).sort().flat().join(""))
    .digest("base64");

function signed(url: string, form: Record<string, string> = FORM, signature?: string) {
  const [plain = ""] = url.split("#");
  const headers = { "x-twilio-signature": signature ?? sign(plain, form) };
  return new Request(plain, { method: "POST", headers, body: new URLSearchParams(form) });
}

describe("a webhook", () => {
  const VOICE = `${PUBLIC_URL}/voice`;
  const status = (state: CallState) => webhookUrl(PUBLIC_URL, "status", state).replace(/#.*/, "");

  // The signatures were made by getExpectedTwilioSignature of the twilio package, version 6.3.1.
  it.each([
    [
      "https://example.com/twilio/voice",
      "To=%2B18005551212&CallSid=CA1&Caller=ä+b%26c&Called=&aLower=1",
      "4ozUHKEqCWi9B76Kjrt7aQ4j2QY=",
    ],
    // This one was signed with the port 443.
    ["https://example.com/twilio/voice", "A=1", "mZYYHT07a3isQjD+FjzwbmVPd80="],
    ["wss://example.com/twilio/relay?call=e30", "", "//LDqryTnPlKo28DaeRRyuGf4Ig="],
  ])("at %s is signed as Twilio's library signs it", (url, fields, signature) => {
    const request = { url, form: new URLSearchParams(fields), signature };
    expect([isSigned("12345", request), isSigned("12346", request)]).toEqual([true, false]);
  });

  it.each<[string, () => Request, number, string]>([
    ["no signature", () => new Request(VOICE, { method: "POST" }), 403, "X-Twilio-Signature"],
    [
      "a changed field",
      () => signed(VOICE, { ...FORM, From: TO }, sign(VOICE, FORM)),
      403,
      "X-Twilio-Signature",
    ],
    [
      "a changed reference",
      () => signed(status({ reference: "other" }), FORM, sign(status({ reference: "ref" }), FORM)),
      403,
      "X-Twilio-Signature",
    ],
    ["a signature for its own host", () => signed("https://other.test/twilio/voice"), 403, "publicUrl"],
    ["another account", () => signed(VOICE, { ...FORM, AccountSid: "AC3" }), 403, "another account"],
    ["another call", () => signed(status(STATE), { ...FORM, CallSid: "CA3" }), 403, "another call"],
    ["no call", () => signed(`${PUBLIC_URL}/status`), 400, "names no call"],
    ["a large body", () => signed(VOICE, { ...FORM, From: "x".repeat(70_000) }), 413, "65536 bytes"],
    ["GET", () => new Request(VOICE), 405, "POST"],
    ["another path", () => signed(`${PUBLIC_URL}/sms`), 404, "/voice"],
  ])("with %s is refused", async (_, request, code, cause) => {
    const { carrier, link, ended } = await startWorker(account);
    const incoming = vi.spyOn(link, "incoming");
    const response = await carrier.fetch(request());
    expect([response.status, await response.text()]).toEqual([code, expect.stringContaining(cause)]);
    expect([incoming.mock.calls, ended]).toEqual([[], []]);
  });

  it("gets 503 unless a runtime listens", async () => {
    const { link, stop } = await startWorker(account);
    const carrier = twilioCarrier({ ...account, publicUrl: PUBLIC_URL });
    const ask = async () => (await carrier.fetch(signed(VOICE))).status;
    expect(await ask()).toBe(503);
    carrier.listen(link);
    expect(await ask()).toBe(200);
    stop();
    expect(await ask()).toBe(503);
    carrier.listen({ ...link, signal: new AbortController().signal });
    expect(await ask()).toBe(200);
  });

  it("is answered with the options as attributes, escaped", async () => {
    const attributes = { hints: 'a" url="<b>&', eotThreshold: 0.6, debug: undefined };
    const { carrier } = await startWorker({ ...account, language: "de-DE", voice: "Vicki", attributes });
    expect(await (await carrier.fetch(signed(VOICE))).text()).toContain(
      ' language="de-DE" voice="Vicki" hints="a&quot; url=&quot;&lt;b&gt;&amp;" eotThreshold="0.6" partialPrompts=',
    );
  });

  it.each<[Partial<TwilioCarrierOptions>, string]>([
    [{ publicUrl: "http://agent.test" }, "publicUrl: Expected an https URL"],
    [{ publicUrl: "agent" }, "publicUrl: Expected an http or https URL"],
    [{ publicUrl: `${PUBLIC_URL}?a=1` }, "publicUrl: Leave out"],
    [{ attributes: { Interruptible: "none" } }, "attributes.Interruptible: The carrier controls"],
    [{ attributes: { 'a="b" c': 1 } }, "letters and digits"],
  ])("is not served with the options %j", (options, cause) => {
    expect(() => twilioCarrier({ ...account, publicUrl: PUBLIC_URL, ...options })).toThrow(cause);
  });
});

describe("a WebSocket", () => {
  const RELAY = relayUrl(PUBLIC_URL, STATE);
  const info = (name: string, value: string) => ({ type: "info", name, value });
  const [ON, OFF] = [info("agentSpeaking", "on"), info("agentSpeaking", "off")];

  /** Connects as Twilio would, and sends `first` at once. `send` resolves when its frames have been read. */
  async function connect(first: object[] = [SETUP]) {
    const worker = await startWorker(account);
    const socket = new WebSocket(worker.local(RELAY), { headers: { "x-twilio-signature": sign(RELAY) } });
    const closed = once(socket, "close").then(([code, reason]) => [code, String(reason)]);
    async function send(...frames: object[]) {
      for (const frame of frames) socket.send(JSON.stringify(frame));
      socket.ping();
      await Promise.race([once(socket, "pong"), closed]);
    }
    await new Promise((resolve) => socket.on("open", () => resolve(send(...first))));
    await send();
    return { worker, socket, closed, send };
  }

  it.each([
    ["a wrong signature", RELAY, "x", 403, "X-Twilio-Signature"],
    [
      "a changed reference",
      relayUrl(PUBLIC_URL, { id: ID, reference: "b" }),
      sign(RELAY),
      403,
      "X-Twilio-Signature",
    ],
    ["no call", relayUrl(PUBLIC_URL), sign(relayUrl(PUBLIC_URL)), 400, "names no call"],
    ["no runtime", RELAY, sign(RELAY), 503, "No runtime"],
    ["another path, which is left to the server,", "wss://agent.test/chat/relay", "", 418, ""],
  ])("with %s is refused", async (_, url, signature, status, cause) => {
    const worker = await startWorker(account);
    if (status === 503) worker.stop();
    const socket = new WebSocket(worker.local(url), { headers: { "x-twilio-signature": signature } });
    const [, response] = await once(socket, "unexpected-response");
    expect([response.statusCode, await text(response)]).toEqual([status, expect.stringContaining(cause)]);
    expect(worker.lines).toEqual([]);
  });

  it.each([
    [{ accountSid: "AC3" }, "The setup is another account's."],
    [{ callSid: "CA3" }, "The setup is another call's."],
  ])("opens no line after a setup with %j", async (change, reason) => {
    const { worker, closed } = await connect([
      { ...SETUP, ...change },
      { type: "dtmf", digit: "1" },
    ]);
    expect(await closed).toEqual([1008, reason]);
    expect(worker).toMatchObject({ lines: [], reports: [expect.stringContaining(reason)] });
  });

  it("opens a line even if no setup comes", async () => {
    const { worker } = await connect([]);
    expect(worker.last.call).toEqual(STATE);
  });

  it.each([
    ["4711 {", 1008, "A frame is not JSON."],
    ["4711", 1008, "A frame has no type."],
    ['{"type":"dtmf","digit":"4711"}', 1008, "A frame of type dtmf has no valid digit."],
    [Buffer.from("4711"), 1008, "A frame is binary."],
    ["4711".repeat(20_000), 1009, "A frame is over 65536 bytes."],
  ])("is closed at a bad frame, which is not quoted (%#)", async (frame, code, cause) => {
    const { worker, socket, closed } = await connect();
    socket.send(frame);
    expect(await closed).toEqual([code, code === 1009 ? "" : cause]);
    expect(worker.reports).toEqual([`Twilio call ${ID}: ${cause}`]);
    await vi.waitFor(() => expect(worker.last.events).toEqual([{ type: "closed" }]));
  });

  it("ignores unknown frames, and reports errors without what they echo", async () => {
    const { worker, send } = await connect();
    await send(
      { type: "configUpdated" },
      { type: "info", name: "roundTripDelayMs", value: 12 },
      { type: "error", description: 'Invalid message received, code: 64107, {"digits":"4711"}' },
      { type: "error", description: 'Invalid message received: {"token":"code: 64711"}' },
    );
    worker.last.line.press("4711x");
    expect(worker.reports).toEqual(
      ["(64107)", "(with no code)", "No key"].map((part) => expect.stringContaining(part)),
    );
    expect([worker.reports.join().includes("4711"), worker.last.events]).toEqual([false, []]);
  });

  it("tells an utterance as played only when the speech has reached its end", async () => {
    const { worker, send } = await connect();
    const { line, events } = worker.last;
    line.say("One. ", { last: false });
    await send(ON, info("tokensPlayed", "One."), OFF);
    line.say("Two. ", { last: false });
    line.say("Three. ", { last: true });
    await send(ON, info("tokensPlayed", "Two."), OFF);
    expect(events).toEqual([]);
    await send(ON, info("tokensPlayed", "3"), OFF);
    line.say("Four. ", { last: false });
    await send(ON, OFF);
    expect(events).toEqual([{ type: "played" }]);
    line.say("", { last: true });
    await send();
    expect(events).toEqual([{ type: "played" }, { type: "played" }]);
  });

  it("leaves an utterance whose end was never reported out of the next", async () => {
    const { worker, send } = await connect();
    const { line, events } = worker.last;
    line.say("Old text.", { last: true });
    await send(ON, info("tokensPlayed", "Old text."));
    line.say("New text.", { last: true });
    await send({ type: "interrupt", utteranceUntilInterrupt: "New" });
    expect(events).toEqual([{ type: "interrupted", played: "New" }]);
  });

  it("does not take the end of earlier speech for the end of the next", async () => {
    const { worker, send } = await connect();
    const { line, events } = worker.last;
    line.say("New text.", { last: true });
    await send(info("tokensPlayed", "Old text."), OFF);
    expect(events).toEqual([]);
    await send(ON, info("tokensPlayed", "New"), { type: "interrupt", utteranceUntilInterrupt: "New" });
    line.say("More.", { last: true });
    await send(OFF);
    expect(events).toEqual([{ type: "interrupted", played: "New" }]);
  });

  it.each([
    [[], "One. Two"],
    [["One."], "One. Two"],
    [["One."], "Two"],
    [["One. ", "Two"], "Two"],
    [["One.", "Two"], ""],
  ])("joins the parts %j and an interrupt at %j", async (parts, utteranceUntilInterrupt) => {
    const { worker, send } = await connect();
    worker.last.line.say("One. Two three.", { last: true });
    await send(ON, ...parts.map((part) => info("tokensPlayed", part)), {
      type: "interrupt",
      utteranceUntilInterrupt,
    });
    expect(worker.last.events).toEqual([{ type: "interrupted", played: "One. Two" }]);
  });

  it("is closed, and the error reported, if the link throws", async () => {
    const { twilio, worker } = await setUp();
    const connected = vi.spyOn(worker.link, "connected").mockImplementationOnce(() => {
      throw new Error("No.");
    });
    await twilio.call();
    expect([worker.reports, connected.mock.calls.length]).toEqual([["No."], 2]);
  });
});
