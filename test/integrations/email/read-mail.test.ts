import { expect, test } from "vitest";
import { readMail } from "../../../integrations/email/read-mail.ts";

const read = (source, limits = {}) =>
  readMail(
    { mailbox: "INBOX", uid: 7, received: new Date(0), source: Buffer.from(source) },
    { self: [], maxAttachments: 32, maxAttachmentBytes: 1000, ...limits },
  );
const multipart = (...parts) =>
  `Content-Type: multipart/mixed; boundary=b\n\n${parts.map((part) => `--b\n${part}\n`).join("")}--b--\n`;
const file = (name, body, type = "application/pdf") =>
  `Content-Type: ${type}\nContent-Disposition: attachment; filename=${name}\n\n${body}`;

test("a reply names its people and its thread, and its sender is a third party whatever it claims", async () => {
  const { source, content } = await read(
    [
      "From: user <user@example.org>",
      "To: Team: a@example.com, B <b@example.com>;",
      "Cc: c@example.com",
      "Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=",
      "Date: Tue, 21 Apr 2020 15:40:22 +0200",
      "Message-ID: <3@x>",
      "In-Reply-To: <2@x> (Pat's mail)",
      "References: <1@x>\n <2@x>",
      "\nYes.",
    ].join("\n"),
  );
  expect(source).toEqual({ type: "email", sender: "user@example.org" });
  expect(content).toEqual({
    mailbox: "INBOX",
    uid: 7,
    kind: "personal",
    subject: "Grüße",
    from: { name: "user", address: "user@example.org" },
    to: [{ address: "a@example.com" }, { name: "B", address: "b@example.com" }],
    cc: [{ address: "c@example.com" }],
    date: "2020-04-21T13:40:22.000Z",
    thread: { messageId: "<3@x>", inReplyTo: "<2@x>", references: ["<1@x>", "<2@x>"], root: "<1@x>" },
    text: "Yes.",
  });
});

test("HTML becomes text that keeps its links and tells its cells apart", async () => {
  const html = `<style>p{}</style><table><tr><td>2</td><td>50</td></table><a href="https://example.org">Pay</a>`;
  const { content } = await read(`Content-Type: text/html\n\n${html}`);
  expect(content.text).toMatch(/^2\n50\s+Pay \[https:\/\/example.org\]$/);
});

test("an invitation is readable, with its folded lines joined", async () => {
  const ics = "BEGIN:VCALENDAR\nSUMMARY:Budget rev\n iew\nEND:VCALENDAR";
  const { content } = await read(multipart(`Content-Type: text/calendar; method=REQUEST\n\n${ics}`));
  expect(content.calendar).toContain("SUMMARY:Budget review\n");
});

test("attachments over the limits are named, and a malformed type is replaced", async () => {
  const mail = multipart(file("big", "x".repeat(2000)), file("odd", "x", "what?"), file("extra", "x"));
  const { content, attachments } = await read(mail, { maxAttachments: 1 });
  expect(attachments).toMatchObject([{ name: "odd", mediaType: "application/octet-stream" }]);
  expect(content.omitted).toEqual([expect.stringMatching(/big.*1000/), expect.stringMatching(/extra.*many/)]);
});

test("a long text is clipped, and says so", async () => {
  const { content } = await read(`Subject: Long\n\n${"x".repeat(60_000)}`);
  expect([content.text.length, content.omitted]).toEqual([50_000, [expect.stringContaining("text")]]);
});

test("a mail that the parser refuses keeps its headers", async () => {
  const levels = Array.from(
    { length: 400 },
    (_, i) => `Content-Type: multipart/mixed; boundary=b${i}x\n\n--b${i}x\n`,
  );
  const { content } = await read(`Subject: Deep\nDate: soon\n${levels.join("")}`);
  const omitted = [expect.stringContaining("body")];
  expect(content).toMatchObject({ subject: "Deep", date: "1970-01-01T00:00:00.000Z", omitted });
});

test.each([
  ["Auto-Submitted: no", "personal"],
  ["Subject: Out of office next week?", "personal"],
  ["Auto-Submitted: auto-generated", "automated"],
  ["List-Id: <news.example.org>", "list"],
  ["Precedence: bulk", "list"],
  ["Precedence: bulk\nX-Autoreply: yes", "auto-reply"],
  ["Auto-Submitted: auto-generated\nSubject: Automatic reply: Hi", "auto-reply"],
  ["Content-Type: multipart/report; report-type=disposition-notification", "auto-reply"],
  ["Content-Type: multipart/report; report-type=delivery-status", "bounce"],
  ["From: MAILER-DAEMON@example.org", "bounce"],
])("a mail with %j is %s", async (headers, kind) => {
  expect((await read(`${headers}\n\nHi`)).content.kind).toBe(kind);
});

const bytes = (text) => Buffer.from(text, "latin1");

test.each(["", "\r\n"])("a mail whose lines end in CR is read as any other (%j)", async (end) => {
  const mail = `From: a@example.com\nSubject: Hi\n${multipart("\nOne\nTwo", file("a.txt", "x"))}`;
  const { content, attachments } = await read(mail.replaceAll("\n", "\r") + end);
  expect(content).toMatchObject({ subject: "Hi", from: { address: "a@example.com" }, text: "One\nTwo" });
  expect([content.omitted, attachments.length]).toEqual([undefined, 1]);
});

test.each([
  ["Content-Type: text/plain; charset=utf-7\n\nGr+APwA3w-e", /charset utf-7/],
  [multipart('Content-Type: text/html;\n charset="IBM850"\n\nGr\x81\xe1e'), /charset ibm850/],
  ["Subject: =?cp437?Q?Gr=81?=\n\nHi", /charset cp437/],
  ["Content-Type: text/plain; charset=iso-2022-kr\n\nHi", /could not be decoded/],
  ["Content-Type: text/plain; charset=utf-8\n\nGr\xfc\xdfe", /could not be decoded/],
  ["Content-Type: text/plain; charset=iso-8859-1\n\nGr\xc3\xbcn", /wrong charset/],
  ["Subject: =?iso-8859-1?Q?Sch\xf6n?=\n\nHi", /headers.*not UTF-8/],
  ["Subject: Hi\n\n\xf0\xd2\xc9\xd7\xc5\xd4", /names no charset/],
  [multipart(`Content-Transfer-Encoding: x-uuencode\n${file("a", "begin 644 a")}`), /part in x-uuencode/],
  ["Received: by mx\r\nSubject: Hi\rFrom: a@example.com\r\rHi\r\n", /end in CR/],
])("what the parser cannot decode is named (%#)", async (mail, note) => {
  expect((await read(bytes(mail))).content.omitted).toEqual([expect.stringMatching(note)]);
});

test.each([
  ["ISO-8859-1", "Gr\xfc\xdfe", "Grüße"],
  ["iso-8859-15", "\xa4", "€"],
  ["us-ascii", "See charset=utf-7", "See charset=utf-7"],
  ["koi8-r", "\xe4\xc1", "Да"],
  ["cp932", "\x82\xa0", "あ"],
  ["utf8", "\xc3\xbc", "ü"],
])("text in %s is decoded, with no note", async (charset, body, text) => {
  const { content } = await read(bytes(`Content-Type: text/plain; charset=${charset}\n\n${body}`));
  expect([content.text, content.omitted]).toEqual([text, undefined]);
});

// The TextDecoder of some Node releases reads Windows-1252 as Latin-1.
test("Windows-1252's own characters are decoded, or else named", async () => {
  const { content } = await read(bytes("Content-Type: text/plain; charset=windows-1252\n\n5 \x80"));
  expect(content.omitted?.join() ?? content.text).toMatch(/^5 €$|wrong charset/);
});
