import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { prepareMessage } from "../../actors/client/envelope.ts";
import { QUIET_KINDS } from "../../integrations/email/mail-kind.ts";
import { readMail } from "../../integrations/email/read-mail.ts";

/** What each mail must give. One with `quiet` is of that kind, and wakes nobody. */
const expectations = {
  "attachment_message_rfc822_inline_image.eml": {
    sender: "test@example.com",
    subject: "test",
    text: /^$/,
    files: ["img.png image/png", "Testmail.eml message/rfc822"],
  },
  "attachment_nonascii_filename.eml": {
    sender: "foo@example.com",
    subject: "testing",
    text: /first part\.$/,
    files: ["ciële.txt text/plain"],
  },
  "attachment_pdf.eml": {
    sender: "xxxx@xxxx.com",
    subject: "Another PDF with 🎉 Unicode chars in it 🍿",
    text: /^Just attaching/,
    files: ["broken.pdf application/pdf"],
  },
  "basic_email.eml": { sender: "test@lindsaar.net", subject: "Testing 123", text: /^Plain email\./ },
  "html_only.eml": { sender: "from@there.com", subject: "Nuu", text: /^Hi$/ },
  "japanese_iso_2022.eml": { sender: "raasdnil@gmail.com", subject: "まみむめも", text: /^すみません。$/ },
  "japanese_shift_jis.eml": { sender: "xxxxxxx@docomo.ne.jp", subject: "test", text: /^あいうえお/ },
  "ks_c_5601-1987.eml": { sender: "from@example.com", subject: "test", text: /^스티해$/ },
  "raw_email.eml": {
    sender: "jamis@37signals.com",
    subject: "NOTE: 한국말로 하는 것",
    text: /Jamis입니다\.$/,
  },
  "raw_email_reply.eml": {
    sender: "xxxxxxxx@xxx.org",
    subject: "Re: Test reply email",
    text: /^Message body$/,
    root: "<473FF3B8.9020707@xxx.org>",
  },
  "report_422.eml": { quiet: "bounce" },
  "utf8_headers.eml": { sender: "jdöe@mächine.example", subject: "Säying Hello", text: /^body$/ },
};

/** Reads a mail as emailChannel does. */
export async function checkMessage(path) {
  const name = basename(path);
  assert(Object.hasOwn(expectations, name), "It has no entry in test/samples/eml.ts.");
  const { quiet, sender, subject, text, root, files = [] } = expectations[name];
  const event = await readMail(
    { mailbox: "INBOX", uid: 1, source: readFileSync(path) },
    { self: [], maxAttachments: 32, maxAttachmentBytes: 2 ** 20 },
  );
  const { source, content, attachments } = event;
  assert.equal(content.kind, quiet ?? "personal");
  assert.equal(QUIET_KINDS.includes(content.kind), quiet !== undefined);
  if (quiet) return;
  assert.deepEqual(source, { type: "email", sender });
  assert.equal(content.subject, subject);
  assert.match(content.text, text);
  assert.equal(content.thread.root, root ?? content.thread.messageId);
  assert.equal(content.omitted, undefined);
  assert.deepEqual(
    attachments.map((file) => `${file.name} ${file.mediaType}`),
    files,
  );
  // The channel's host reads `parties`, and posts the rest. This throws for an event that an agent would refuse.
  const { parties: _, ...posted } = event;
  prepareMessage(posted, { lane: "input", limits: { eventBytes: 2 ** 16, attachmentBytes: 2 ** 20 } });
}
