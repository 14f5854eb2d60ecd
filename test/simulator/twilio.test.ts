import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { type WebSocket, WebSocketServer } from "ws";
import { simulatedTwilio } from "../../simulator/index.ts";

const RELAY = '<Response><Connect><ConversationRelay url="wss://agent.test/"/></Connect></Response>';

/** A stand-in, and an application that answers every webhook with `twiml`. */
async function setUp(twiml = RELAY) {
  const server = createServer((_, response) => response.end(twiml));
  const sockets: WebSocket[] = [];
  const types: string[] = [];
  new WebSocketServer({ server }).on("connection", (socket) => {
    sockets.push(socket.on("message", (data) => types.push(JSON.parse(String(data)).type)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const voiceUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const twilio = await simulatedTwilio({ voiceUrl, route: () => voiceUrl, wordsPerMinute: 0 });
  onTestFinished(async () => {
    await twilio.close();
    server.close();
    server.closeAllConnections();
  });
  return { twilio, sockets, types };
}

it.each(["{", '{"type":"text"}', '{"type":"text","token":"<break/>"}', '{"type":"sendDigits","digits":"a"}'])(
  "answers the frame %s with an error, and fails",
  async (frame) => {
    const { twilio, sockets, types } = await setUp();
    const call = await twilio.call();
    twilio.assertDone();
    sockets[0]?.send(frame);
    await call.flush();
    expect([types, call.heard, call.keys]).toEqual([["setup", "error"], [], ""]);
    expect(twilio.assertDone).toThrow("A frame is invalid");
  },
);

it.each([
  ["<Response><Connect></Response>", "not well formed"],
  ['<Response><Dial action="?a&b"/></Response>', "not escaped"],
  ["<Response><Say>Hello</Say></Response>", "cannot follow this <Say>"],
  ["<Response><Dial>555</Dial></Response>", "E.164"],
  [RELAY.replace("wss", "https"), "wss://"],
])("fails the call at the TwiML %s", async (twiml, cause) => {
  const { twilio } = await setUp(twiml);
  expect((await twilio.call()).status).toBe("failed");
  expect(twilio.assertDone).toThrow(cause);
});

it("sends only the frames, and makes only the reconnects, that the TwiML asks for", async () => {
  const { twilio, types } = await setUp();
  const call = await twilio.call();
  await call.say("One two");
  call.press("1");
  await call.flush();
  call.drop();
  await call.flush();
  expect([types, call.status]).toEqual([["setup", "prompt"], "completed"]);
});

it.each([
  [{}, 201],
  [{ To: "555" }, 400],
  [{ From: "+12025550199" }, 400],
  [{ Twiml: "" }, 400],
  [{ Twiml: "<Response>" }, 400],
  [{ TimeLimit: "14401" }, 400],
])("answers a new call with %j with status %i", async (change, status) => {
  const { twilio } = await setUp();
  const { baseUrl, accountSid, authToken, from } = twilio.account;
  const response = await fetch(`${baseUrl}/2010-04-01/Accounts/${accountSid}/Calls.json`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`${accountSid}:${authToken}`)}` },
    body: new URLSearchParams({ To: "+12025550111", From: from, Twiml: RELAY, ...change }),
  });
  expect([response.status, twilio.calls.length]).toEqual([status, status === 201 ? 1 : 0]);
});
