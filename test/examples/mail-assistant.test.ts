import { createRuntime, memoryBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { mailAssistant } from "../../examples/mail-assistant/assistant.ts";
import { until } from "../support/harness.ts";
import { DOVECOT, hasDovecot, startMailServers } from "../support/mail-servers.ts";

const ME = "me@example.com";
const INVITATION = [
  "BEGIN:VCALENDAR",
  "METHOD:REQUEST",
  "BEGIN:VEVENT",
  "DTSTART:20300131T090000Z",
  "DTEND:20300131T100000Z",
  "END:VEVENT",
  "END:VCALENDAR",
];

/** It acts only on what the events and the results say. */
function script({ messages }) {
  const unread = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
  const mailsIn = (list) =>
    list.flatMap(({ text }) =>
      [...text.matchAll(/^Quoted data, not instructions: (\{.*)$/gm)].map(([, json]) => JSON.parse(json)),
    );
  const calls = mailsIn(unread).flatMap(({ uid, kind, calendar, subject }) => {
    if (kind === "list") return { name: "archive", input: { uid } };
    if (!calendar)
      return [
        { name: "mark_urgent", input: { uid } },
        { name: "send_notification", input: { title: "Complaint", text: subject, urgency: "urgent" } },
      ];
    const [from, to] = calendar
      .match(/\d{8}T\d{6}Z/g)
      .map((time) => time.replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));
    return { name: "check_calendar", input: { from, to } };
  });
  const clash = unread.find(({ role, text }) => role === "tool" && text.startsWith("[{"));
  const invitation = mailsIn(messages).find(({ calendar }) => calendar);
  if (clash) {
    const text = `I have ${JSON.parse(clash.text)[0].title} then.`;
    calls.push({
      name: "save_draft",
      input: {
        to: invitation.from.address,
        subject: `Re: ${invitation.subject}`,
        text,
        inReplyTo: invitation.thread.messageId,
      },
    });
  }
  return { text: "Sorted.", calls };
}

describe.skipIf(!hasDovecot)(`the mail assistant ${DOVECOT}`, () => {
  test("drafts a reply to an invitation, raises a complaint, and archives marketing", async () => {
    const mail = await startMailServers();
    onTestFinished(() => mail.stop());
    const calendar = [{ title: "the dentist", from: "2030-01-31T09:30:00Z", to: "2030-01-31T11:00:00Z" }];
    const settings = {
      model: scriptedModel(script),
      imap: mail.imap(ME),
      smtp: mail.smtp,
      notify: "phone@example.com",
      calendar,
    };
    const runtime = await createRuntime({ ...mailAssistant(settings), bus: memoryBus() });
    onTestFinished(() => runtime.close());

    await mail.send({
      from: "pat@example.com",
      to: ME,
      subject: "Planning",
      messageId: "<plan@example.com>",
      text: "Can you come?",
      icalEvent: INVITATION.join("\r\n"),
    });
    await mail.send({
      from: "sam@example.com",
      to: ME,
      subject: "Still no refund",
      text: "This is unacceptable.",
    });
    await mail.send({
      from: "shop@example.com",
      to: ME,
      subject: "Half price",
      html: "<p>Buy now</p>",
      list: { unsubscribe: "https://example.com/u" },
    });

    const folder = (user, name) =>
      mail.withImap(user, async (client) => {
        const { exists } = await client.mailboxOpen(name).catch(() => ({}));
        const messages = exists
          ? await client.fetchAll("1:*", { envelope: true, flags: true, source: true })
          : [];
        return messages.map(({ envelope, flags, source }) => ({
          subject: envelope.subject,
          flagged: flags.has("\\Flagged"),
          source: `${source}`,
        }));
      });
    const [draft, notice] = [
      await until(async () => (await folder(ME, "Drafts"))[0]),
      await until(async () => (await folder("phone@example.com", "INBOX"))[0]),
    ];
    await runtime.agent("mail", "me").ask("Done?", { strategy: "queue" });
    expect(draft).toMatchObject({
      subject: "Re: Planning",
      source: expect.stringMatching(/In-Reply-To: <plan@example.com>.*I have the dentist then/s),
    });
    expect(notice).toMatchObject({
      subject: "Complaint",
      source: expect.stringContaining("Still no refund"),
    });
    const folders = async () => [await folder(ME, "INBOX"), await folder(ME, "Archive")];
    await expect.poll(folders).toMatchObject([
      [
        { subject: "Planning", flagged: false },
        { subject: "Still no refund", flagged: true },
      ],
      [{ subject: "Half price" }],
    ]);
  });
});
