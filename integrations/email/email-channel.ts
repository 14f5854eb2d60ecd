import { createHash } from "node:crypto";
import { z } from "zod";
import { SafepointError } from "../../base/error.ts";
import { readOptions } from "../../base/validation.ts";
import type { Channel, ChannelEvent, ChannelLink, ChannelOptions } from "../../plugins/channels/index.ts";
import { splitOptions } from "../../plugins/channels/index.ts";
import { isPermanent } from "../channels/retry.ts";
import { LoopGuard, MAILS_PER_DAY } from "./loop-guard.ts";
import { MAIL_KINDS, type MailKind, QUIET_KINDS } from "./mail-kind.ts";
import { type Arrival, type Mailbox, openMailbox } from "./mailbox.ts";
import { type Mail, readMail } from "./read-mail.ts";
import { type MailServer, serverSchema } from "./server.ts";

/** The options of `emailChannel`. */
export interface EmailChannelOptions extends ChannelOptions<Mail>, MailServer {
  user: string;
  password: string;
  /** Default: `INBOX`. */
  mailbox?: string;
  /** What the very first run does with the mail that is there already. Default: `skip`. */
  existing?: "skip" | "deliver";
  /** The mailbox's own addresses. Mail from them is the agent's own, as is mail from a declared one. Default: `user`. */
  self?: readonly string[];
  /** The kinds that wake nobody. Default: `own`, `auto-reply` and `bounce`. */
  ignore?: readonly MailKind[];
  /** Only this much of a mail is downloaded. Default: 40 MiB. */
  maxMailBytes?: number;
  /** Default: 20 MiB. Keep it within the runtime's `limits.attachmentBytes`. */
  maxAttachmentBytes?: number;
  /** Default and maximum: 32. */
  maxAttachments?: number;
}

const MIB = 2 ** 20;
const FETCH_ATTEMPTS = 3;

const optionsSchema = serverSchema.required({ user: true, password: true }).extend({
  mailbox: z.string().min(1).default("INBOX"),
  existing: z.enum(["skip", "deliver"]).default("skip"),
  self: z.array(z.string().toLowerCase()).optional(),
  ignore: z.array(z.enum(MAIL_KINDS)).default(QUIET_KINDS),
  maxMailBytes: z
    .int()
    .min(1024)
    .default(40 * MIB),
  maxAttachmentBytes: z
    .int()
    .min(0)
    .default(20 * MIB),
  maxAttachments: z.int().min(0).max(32).default(32),
});

/** All mail up to `uid` is handled. `time` is when the latest arrived, for when the uids become void. */
const cursorSchema = z.object({ validity: z.string(), uid: z.int(), time: z.number() });

/**
 * Turns each mail that arrives in an IMAP mailbox into an event. It never changes the mailbox.
 *
 * A wrong password or a missing mailbox is `invalid_config`. If the server fails three times running to give a mail, an
 * event with only `mailbox`, `uid`, `date` and `omitted` takes its place.
 *
 * @example
 * emailChannel({ host: "imap.example.com", user, password, to: { kind: "assistant", name: "alice" } });
 */
export function emailChannel(options: EmailChannelOptions): Channel<Mail> {
  const [common, { name = "email", ...own }] = splitOptions(options);
  const settings = readOptions("emailChannel", optionsSchema, own);
  const reading = { ...settings, self: settings.self ?? [settings.user.toLowerCase()] };
  const account = createHash("sha256").update(`${settings.user}\0${settings.mailbox}`).digest("hex");
  const key = `cursor-${account.slice(0, 16)}`;
  // Kept from one run to the next, because a server may drop the connection over a mail that it cannot read.
  let stuck = { id: "", attempts: 0 };
  const loops = new LoopGuard();

  async function read(
    mailbox: Mailbox,
    arrival: Arrival,
    link: ChannelLink<Mail>,
  ): Promise<ChannelEvent<Mail> | undefined> {
    const id = `${account}:${mailbox.validity}:${arrival.uid}`;
    if (stuck.id !== id) stuck = { id, attempts: 0 };
    if (stuck.attempts >= FETCH_ATTEMPTS) {
      const blank = await readMail({ ...arrival, mailbox: settings.mailbox, source: Buffer.of() }, reading);
      const omitted = ["The whole mail: the server failed to give it."];
      return { ...blank, id, content: { ...blank.content, omitted } };
    }
    stuck.attempts++;
    const fetched = await mailbox.fetch(arrival, settings.maxMailBytes);
    stuck.attempts = 0;
    return fetched && readMail(fetched, { ...reading, isDeclared: (email) => link.isDeclared(email) });
  }

  /** Leaves out the agents that have had too much mail from this one, and gives nothing if that is all of them. */
  function withoutLoops(event: ChannelEvent<Mail>, link: ChannelLink<Mail>): ChannelEvent<Mail> | undefined {
    const { id, parties } = event;
    const from = parties?.from;
    if (!from) return event;
    const to = parties.to.filter((to) => {
      if (loops.allows({ id, from, to }, link.clock.now())) return true;
      const problem = `A mail from ${from} did not wake ${to}: over ${MAILS_PER_DAY} in a day may be a loop.`;
      link.report(new SafepointError("channel_failed", `${problem} Let the agents write as \`peers\`.`));
      return false;
    });
    return to.length > 0 ? { ...event, parties: { from, to } } : undefined;
  }

  async function handle(mailbox: Mailbox, arrival: Arrival, link: ChannelLink<Mail>): Promise<void> {
    const mail = await read(mailbox, arrival, link);
    if (!mail || settings.ignore.includes(mail.content.kind)) return;
    const event = withoutLoops(mail, link);
    if (!event) return;
    try {
      await link.deliver(event);
    } catch (error) {
      if (!isPermanent(error)) throw error;
      link.report(error);
    }
  }

  async function follow(mailbox: Mailbox, link: ChannelLink<Mail>): Promise<never> {
    const { validity, lastUid } = mailbox;
    let cursor = cursorSchema.safeParse(await link.state.get(key)).data;
    if (!cursor) {
      // IMAP tells the time in whole seconds.
      const now = Math.floor(link.clock.now() / 1000) * 1000;
      cursor =
        settings.existing === "skip" ? { validity, uid: lastUid, time: now } : { validity, uid: 0, time: 0 };
      await link.state.set(key, cursor);
    }
    link.ready();

    if (cursor.validity !== validity) {
      // The old cursor stays until this is done, since the new uids need not be in order of arrival.
      for (const arrival of await mailbox.after(0)) {
        if (arrival.uid <= lastUid && +arrival.received >= cursor.time) await handle(mailbox, arrival, link);
      }
      cursor = { ...cursor, validity, uid: lastUid };
      await link.state.set(key, cursor);
    }

    for (;;) {
      for (const arrival of await mailbox.after(cursor.uid)) {
        await handle(mailbox, arrival, link);
        const time: number = Math.max(cursor.time, Math.min(+arrival.received || 0, link.clock.now()));
        cursor = { validity, uid: arrival.uid, time };
        await link.state.set(key, cursor);
      }
      await mailbox.idle();
    }
  }

  return {
    name,
    ...common,
    async run(link) {
      let mailbox: Mailbox | undefined;
      try {
        mailbox = await openMailbox(settings, link.signal);
        await follow(mailbox, link);
      } catch (error) {
        if (!link.signal.aborted) throw error;
      } finally {
        mailbox?.close();
      }
    },
  };
}
