import { ImapFlow } from "imapflow";
import { createTransport } from "nodemailer";
import { defineAgent, defineTool, type Model, type RuntimeOptions, timerTools } from "safepoint";
import { emailChannel, emailTransport, type MailServer } from "safepoint/email";
import { z } from "zod";

export interface Settings {
  model: Model;
  /** The mailbox that it looks after. Its `user` is its address. */
  imap: MailServer & { user: string; password: string };
  smtp: MailServer;
  /** Where its owner is told of urgent mail. */
  notify: string;
  /** The times that are taken, in ISO 8601. */
  calendar: { title: string; from: string; to: string }[];
}

/** An agent that sorts each mail as it arrives. Nothing that it can do sends mail to a stranger. */
export function mailAssistant({
  model,
  imap,
  smtp,
  notify,
  calendar,
}: Settings): Omit<RuntimeOptions, "bus"> {
  async function inFolder(folder: string, act: (client: ImapFlow) => Promise<unknown>): Promise<void> {
    // The same defaults as the channel's.
    const { host, port, user, password: pass, ca } = imap;
    const local = /^(localhost|::1|127(\.\d+){3})$/.test(host);
    const tls = imap.tls ?? ((port ?? 993) === 993 ? "implicit" : local ? "none" : "starttls");
    const client = new ImapFlow({
      host,
      port: port ?? (tls === "implicit" ? 993 : 143),
      secure: tls === "implicit",
      doSTARTTLS: tls === "starttls",
      tls: { ca },
      auth: { user, pass },
      logger: false,
    });
    await client.on("error", () => {}).connect();
    try {
      await client.mailboxCreate(folder);
      await client.mailboxOpen("INBOX");
      if (!(await act(client))) throw new Error("The mail server refused.");
    } finally {
      await client.logout();
    }
  }

  const time = z.iso.datetime({ offset: true });
  const checkCalendar = defineTool({
    name: "check_calendar",
    description: "List the appointments that overlap a time.",
    input: z.object({ from: time, to: time }),
    readOnly: true,
    run: ({ from, to }) =>
      calendar.filter(
        (each) => Date.parse(each.from) < Date.parse(to) && Date.parse(from) < Date.parse(each.to),
      ),
  });

  const saveDraft = defineTool({
    name: "save_draft",
    description: "Save a reply among the drafts, for the user to send.",
    input: z.object({
      to: z.email(),
      subject: z.string(),
      text: z.string(),
      inReplyTo: z.string().optional(),
    }),
    async run(draft) {
      const { message } = await createTransport({ streamTransport: true, buffer: true }).sendMail({
        from: imap.user,
        ...draft,
      });
      await inFolder("Drafts", (client) => client.append("Drafts", message as Buffer, ["\\Draft"]));
    },
  });

  const mail = z.object({ uid: z.int() });
  const markUrgent = defineTool({
    name: "mark_urgent",
    description: "Flag a mail.",
    input: mail,
    idempotent: true,
    run: ({ uid }) =>
      inFolder("INBOX", (client) => client.messageFlagsAdd([uid], ["\\Flagged"], { uid: true })),
  });

  const archive = defineTool({
    name: "archive",
    description: "Move a mail out of the inbox.",
    input: mail,
    idempotent: true,
    run: ({ uid }) => inFolder("Archive", (client) => client.messageMove([uid], "Archive", { uid: true })),
  });

  const assistant = defineAgent({
    name: "mail",
    instructions:
      "You look after the user's mailbox. For an invitation, check the calendar and save a draft reply. " +
      "Mark a complaint urgent, and notify the user. Archive marketing. Leave all else alone.",
    model,
    tools: [checkCalendar, saveDraft, markUrgent, archive, ...timerTools()],
    messaging: {
      transports: [emailTransport({ ...smtp, from: imap.user })],
      person: { addresses: { email: notify } },
    },
  });
  return { agents: [assistant], channels: [emailChannel({ ...imap, to: { kind: "mail", name: "me" } })] };
}
