import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import type { Transport } from "../../plugins/messaging/index.ts";
import { phoneNumberSchema } from "./phone-number.ts";
import { compose } from "./text.ts";
import { type Account, accountSchema, type Creation, create, settingSchema, sid, xml } from "./twilio-api.ts";

interface TwilioOptions {
  accountSid: string;
  /** The account's auth token or, with `apiKeySid`, that key's secret. */
  authToken: string;
  apiKeySid?: string | undefined;
  /** Default: `"https://api.twilio.com"`. */
  baseUrl?: string | undefined;
}

/** The options of `smsTransport`. */
export interface SmsOptions extends TwilioOptions {
  /** A phone number, a short code, an alphanumeric sender id or a Messaging Service's SID. */
  from: string;
  /** Default: `"sms"`. */
  name?: string | undefined;
}

/** The options of `voiceTransport`. */
export interface VoiceOptions extends TwilioOptions {
  /** A phone number of the account's, or a verified caller id. */
  from: string;
  /** The language that is spoken, such as `"de-DE"`. Default: the account's setting. */
  language?: string | undefined;
  /** One of Twilio's voices, such as `"Polly.Vicki"`. Default: the account's setting. */
  voice?: string | undefined;
  /** Default: `"voice"`. */
  name?: string | undefined;
}

const senderSchema = z.union(
  [phoneNumberSchema, sid("MG"), z.string().regex(/^(\d{3,8}|(?=.*[a-z])[a-z\d &+_-]{1,11})$/i)],
  "Expected a phone number with + and its country code, a short code, a sender id of up to 11 characters, or a Messaging Service's SID",
);
const smsSchema = accountSchema.extend({ from: senderSchema, name: z.string().min(1).default("sms") });

const voiceSchema = accountSchema.extend({
  from: phoneNumberSchema,
  language: settingSchema.optional(),
  voice: settingSchema.optional(),
  name: z.string().min(1).default("voice"),
});

/** Twilio answers once a message or a call is queued, so the outcome is never `delivered`. */
async function send(account: Account, request: Creation): Promise<"sent"> {
  await create(account, request);
  return "sent";
}

// These take two places in the SMS alphabet.
const SMS_LIMIT = { max: 1600, size: (text: string) => text.replace(/[\f^{}\\[\]~|€]/g, "..").length };

/**
 * Text messages through Twilio. The address is a phone number with its country code.
 *
 * The text is cut at 1,600 characters. Twilio bills a long one as several segments, and advises at most 320. `sent`
 * means that Twilio has queued it: a carrier's later refusal is not seen.
 */
export function smsTransport(options: SmsOptions): Transport {
  const { name, from, ...account } = readOptions("smsTransport", smsSchema, options);
  const sender = sid("MG").safeParse(from).success ? "MessagingServiceSid" : "From";
  return {
    name,
    async send(message, to) {
      const fields = { [sender]: from, Body: compose(message, message.attachments, SMS_LIMIT) };
      return send(account, { resource: "Messages", fields, ...to });
    },
  };
}

// The whole document may have 4,000 characters.
const SPEECH_LIMIT = { max: 3000, size: (text: string) => Buffer.byteLength(xml(text)) };

/**
 * Calls through Twilio that read the message aloud. The address is a phone number with its country code.
 *
 * The call reads up to 3,000 bytes once, and hangs up. `sent` means that Twilio has queued it, not that anyone answered.
 */
export function voiceTransport(options: VoiceOptions): Transport {
  const { name, from, language, voice, ...account } = readOptions("voiceTransport", voiceSchema, options);
  const settings = (language ? ` language="${language}"` : "") + (voice ? ` voice="${voice}"` : "");
  return {
    name,
    async send(message, to) {
      // A file's URL is no use to a listener.
      const files = message.attachments.map(({ name, mediaType }) => ({
        name,
        mediaType,
        data: new Uint8Array(),
      }));
      const speech = xml(compose(message, files, SPEECH_LIMIT));
      const fields = { From: from, Twiml: `<Response><Say${settings}>${speech}</Say></Response>` };
      return send(account, { resource: "Calls", fields, ...to });
    },
  };
}
