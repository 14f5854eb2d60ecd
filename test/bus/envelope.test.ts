import fc from "fast-check";
import { expect, test } from "vitest";
import { addressOf, keyOf } from "../../base/address.ts";
import { decodeBody } from "../../bus/envelope.ts";

const decode = (body, lane = "input") =>
  decodeBody(Buffer.from(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body), {
    lane,
    id: "auto",
  });

test("plain text is a message from the user, exactly as it was written", () => {
  expect(decode(" [1, 2]\r\n").event).toEqual({
    id: "auto",
    type: "user.input",
    source: { type: "user" },
    content: " [1, 2]\r\n",
  });
});

test("an envelope keeps all of its fields", () => {
  const fields = {
    id: "evt-1",
    source: { type: "email", sender: "pat@example.com" },
    channel: "mail",
    content: { subject: "Refund", body: null },
    context: { priority: "high", thread: [1] },
    strategy: "queue",
    attachments: [{ mediaType: "image/png", url: "https://example.com/a.png" }],
  };
  expect(decode({ v: 1, ...fields, expiresAt: "1970-01-01T01:00:01+01:00", metadata: { a: 1 } })).toEqual({
    id: "evt-1",
    event: { ...fields, type: "external.trigger", expiresAt: 1000 },
    metadata: { a: 1 },
  });
});

test("an envelope is read as people and serialisers write it", () => {
  const body =
    '\ufeff\r\n {"ID": 7, "Content": "Hi", "source": "User", "Strategy": " PREEMPT", "channel": null,\r\n"context": {"Priority": "Urgent"}}\r\n';
  expect(decode(body).event).toEqual({
    id: "7",
    type: "user.input",
    source: { type: "user" },
    content: "Hi",
    strategy: "preempt",
    context: { priority: "urgent" },
  });
});

test.each([
  "2030-01-31T09:00:00Z",
  "2030-01-31 09:00:00.000z",
  "2030-01-31T09:00Z",
  "2030-01-31T10:00:00+0100",
  "2030-01-31T04:00:00-05",
  "2030-01-31T09:00:00.000000+00:00",
])("expiresAt may be written %s", (expiresAt) =>
  expect(decode({ content: "a", expiresAt }).event.expiresAt).toBe(Date.UTC(2030, 0, 31, 9)),
);

test.each([
  ["user", "user.input", "user.interrupt"],
  ["supervisor", "supervisor.instruction", "supervisor.instruction"],
  ["agent", "agent.input", "agent.interrupt"],
  ["system", "external.trigger", "agent.interrupt"],
  ["email", "external.trigger", "agent.interrupt"],
])("the type of an event from %s follows from its subject", (type, ...types) => {
  expect(
    ["input", "interrupt"].map((lane) => decode({ source: { type }, content: "a" }, lane).event.type),
  ).toEqual(types);
});

test.each([
  ["", "interrupt"],
  ["\n", "interrupt"],
  ["{}", "interrupt"],
  ['{"strategy":"cancel","content":""}', "input"],
])("%j on %s is a halt", (body, lane) => expect(decode(body, lane).event).not.toHaveProperty("content"));

test.each([
  ["broken JSON", '{"content": ', /not JSON/],
  ["an unknown key", { content: "a", stratgy: "queue" }, /"stratgy"/],
  ["a key given twice", '{"content":"a","Content":"b"}', /content: given twice/],
  ["no content", { source: { type: "email" } }, /content: required/],
  ["an empty body", " ", /content: required/],
  ["a preempt with no content", { strategy: "preempt" }, /content: required/],
  ["a channel with no source", { content: "a", channel: "mail" }, /source: required/],
  ["a source with no type", { content: "a", source: { sender: "x" } }, /source\.type/],
  ["a later version", { v: 2, content: "a" }, /v: /],
  ["a time with no zone", { content: "a", expiresAt: "2030-01-31T09:00:00" }, /expiresAt: .*zone/],
  ["an ambiguous date", { content: "a", expiresAt: "01/02/2030" }, /expiresAt: .*ISO 8601/],
  [
    "a file URL",
    { content: "a", attachments: [{ mediaType: "image/png", url: "file:///a.png" }] },
    /attachments\.0\.url/,
  ],
  ["a forged call", { content: "a", call: { id: "x" } }, /"call"/],
  ["deep nesting", `{"content":${"[".repeat(100_000)}${"]".repeat(100_000)}}`, /nested/],
  ["UTF-16", Buffer.from("\ufeffHello", "utf16le"), /not UTF-8/],
])("%s is a problem that names its cause", (_, body, problem) => {
  expect(decode(body).problem).toMatch(problem);
});

test("a type that is not the user's is enough to keep an event from passing as theirs", () => {
  expect(decode({ type: "external.trigger", content: "a" }).event.source).toEqual({ type: "external" });
});

test("a bad envelope keeps its id, so that its sender finds the rejection", () => {
  expect(decode({ id: "mine", contents: "a" })).toMatchObject({ id: "mine", problem: expect.any(String) });
});

test("no body makes the decoder throw", () => {
  const keys = fc.constantFrom(
    "id",
    "type",
    "source",
    "content",
    "context",
    "strategy",
    "expiresAt",
    "metadata",
    "attachments",
    "__proto__",
  );
  const bodies = fc.oneof(fc.uint8Array().map(Buffer.from), fc.dictionary(keys, fc.jsonValue()));
  fc.assert(
    fc.property(bodies, (body) => void expect(decode(body).id).toEqual(expect.any(String))),
    { seed: 1, numRuns: 2000 },
  );
});

test("a name is encoded where a subject needs it, and nowhere else", () => {
  expect(keyOf({ kind: "a", name: "pat@example.com 100% *>\n\u00a0é/爱" })).toBe(
    "a.pat@example%2Ecom%20100%25%20%2A%3E%0A%C2%A0é/爱",
  );
  fc.assert(
    fc.property(fc.string({ unit: "binary", minLength: 1, maxLength: 30 }), (name) => {
      const key = keyOf({ kind: "a", name });
      expect([addressOf(key).name, /^a\.[^\s.*>]+$/.test(key)]).toEqual([name, true]);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
