import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { z } from "zod";
import { SafepointError } from "../../base/error.ts";
import { readOptions } from "../../base/validation.ts";
import { type Identity, MAIL_ADDRESS } from "../../plugins/identity/index.ts";
import {
  type Failed,
  type OutgoingMessage,
  type Transport,
  TransportError,
} from "../../plugins/messaging/index.ts";
import { loadSenders } from "./libraries.ts";
import { MAILER } from "./mail-kind.ts";
import { describeFailure, endpointOf, type MailServer, serverSchema } from "./server.ts";

/** The options of `emailTransport`. */
export interface EmailTransportOptions extends MailServer {
  /** `agent@example.com`, or `Assistant <agent@example.com>`. An agent's own `identity` wins over it. */
  from?: string;
  /** Default: `email`. */
  name?: string;
}

const senderSchema = z
  .string()
  .transform((from) => {
    const [, name = "", address = from] = /^"?(.*?)"?\s*<(.*)>$/.exec(from) ?? [];
    return { name, address };
  })
  .refine(({ address }) => MAIL_ADDRESS.test(address), "expected one such as Assistant <agent@example.com>");

const optionsSchema = serverSchema
  .extend({ from: senderSchema.optional(), name: z.string().min(1).default("email") })
  .refine(({ user, password }) => !user === !password, "expected both user and password, or neither");

type Settings = z.output<typeof optionsSchema>;
type Sender = z.output<typeof senderSchema>;

/**
 * Sends each message as a plain-text mail, over an SMTP connection of its own.
 *
 * The subject is the message's title, or else its first line. `Auto-Submitted` keeps autoresponders quiet. A connection
 * that is lost before the server accepts `DATA` is retried, and one that is lost later counts as unknown.
 *
 * @example
 * emailTransport({ host: "smtp.example.com", user, password, from: "Assistant <agent@example.com>" });
 */
export function emailTransport(options: EmailTransportOptions): Transport {
  const settings = readOptions("emailTransport", optionsSchema, options);
  return {
    name: settings.name,
    async send(message, { address, from: identity = {}, signal }) {
      if (!MAIL_ADDRESS.test(address))
        throw new TransportError("refused", "The recipient is not one email address.");
      const from = senderOf(identity, settings.from);
      let begun = false;
      try {
        const mail = await compose(message, { from, to: address });
        // nodemailer's errors do not say how far it got, but it reads this only once DATA is accepted.
        const body = new Readable({
          read() {
            begun = true;
            this.push(mail);
            this.push(null);
          },
        });
        await submit(settings, { from, to: address, body, size: mail.length, signal });
        return "sent";
      } catch (error) {
        const problem = `SMTP ${settings.host}: ${describeFailure(error, settings)}`;
        throw new TransportError(outcomeOf(error, begun), problem);
      }
    },
  };
}

function senderOf({ name, email }: Identity, fallback: Sender | undefined): Sender {
  const address = email ?? fallback?.address;
  if (address === undefined) {
    const remedy = "Give the agent an `identity` with an `email`, or give emailTransport a `from`.";
    throw new TransportError("refused", `The mail has no sender. ${remedy}`);
  }
  if (!MAIL_ADDRESS.test(address))
    throw new TransportError("refused", "The sender is not one email address.");
  return { name: name ?? fallback?.name ?? "", address };
}

function outcomeOf(error: unknown, begun: boolean): Failed {
  const { responseCode, code } = Object(error);
  if (responseCode >= 400) return responseCode < 500 ? "retry" : "refused";
  if (begun) return "unknown";
  return error instanceof SafepointError || code === "EMESSAGE" || code === "EENVELOPE" ? "refused" : "retry";
}

async function compose(message: OutgoingMessage, { from, to }: { from: Sender; to: string }) {
  const [{ default: MailComposer }] = await loadSenders();
  const { id, title, text, urgency, attachments } = message;
  const links = attachments.flatMap((file) => ("url" in file ? [`${file.name}: ${file.url}`] : []));
  const subject = title || (text.trim().split("\n", 1)[0] ?? "").slice(0, 78).toWellFormed();
  return new MailComposer({
    from,
    to: { name: "", address: to },
    subject: subject.replace(/[\s\p{Cc}]+/gu, " "),
    messageId: `<${createHash("sha256").update(id).digest("hex").slice(0, 32)}@${from.address.split("@")[1]}>`,
    headers: {
      "Auto-Submitted": "auto-generated",
      "X-Auto-Response-Suppress": "OOF, AutoReply",
      "X-Mailer": MAILER,
      ...(urgency === "urgent" && { Importance: "high" }),
    },
    text: [text, ...links].join("\n\n"),
    attachments: attachments
      .filter((file) => "data" in file)
      .map(({ name, mediaType, data }) => ({
        filename: name,
        contentType: mediaType,
        content: Buffer.from(data),
      })),
    disableFileAccess: true,
    disableUrlAccess: true,
  })
    .compile()
    .build();
}

async function submit(
  settings: Settings,
  {
    from,
    to,
    body,
    size,
    signal,
  }: { from: Sender; to: string; body: Readable; size: number; signal: AbortSignal },
): Promise<void> {
  const [, { default: SMTPConnection }] = await loadSenders();
  signal.throwIfAborted();
  const { host, ca, user, password } = settings;
  const { port, tls } = endpointOf("smtp", settings);
  const connection = new SMTPConnection({
    host,
    port,
    secure: tls === "implicit",
    requireTLS: tls === "starttls",
    ignoreTLS: tls === "none",
    tls: { ca },
  });
  let abort = () => {};
  const broken = new Promise<never>((_, reject) => {
    abort = () => reject(signal.reason);
    connection.on("error", reject);
  });
  const step = (start: (done: (error?: Error | null) => void) => void) =>
    Promise.race([
      broken,
      new Promise<void>((resolve, reject) => start((error) => (error ? reject(error) : resolve()))),
    ]);
  signal.addEventListener("abort", abort);
  try {
    await step((done) => connection.connect(done));
    if (user) await step((done) => connection.login({ user, pass: password }, done));
    await step((done) => connection.send({ from: from.address, to, size }, body, done));
    connection.quit();
  } finally {
    signal.removeEventListener("abort", abort);
    connection.close();
  }
}
