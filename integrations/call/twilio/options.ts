import { z } from "zod";
import { baseUrlSchema, tokenSchema } from "../../transports/http.ts";
import { isLoopback } from "../../transports/loopback.ts";
import { phoneNumberSchema } from "../../transports/phone-number.ts";
import { accountSchema, settingSchema, sid } from "../../transports/twilio-api.ts";

/** The options of `twilioCarrier`. */
export interface TwilioCarrierOptions {
  accountSid: string;
  /** The account's auth token, with which Twilio signs its requests. An API key or a shared key cannot replace it. */
  authToken: string;
  /** Used for our requests to Twilio, in place of the auth token. */
  apiKey?: { sid: string; secret: string } | undefined;
  /** A phone number of the account's, or a verified caller id. */
  from: string;
  /**
   * The https URL under which Twilio reaches `fetch` and `upgrade`, or an http one on loopback. Signatures are checked
   * against it, and never against `Host` or a forwarded header.
   */
  publicUrl: string;
  /** Default: `"https://api.twilio.com"`. */
  baseUrl?: string | undefined;
  /** The language that is heard and spoken, such as `"de-DE"`. Default: Twilio's, `"en-US"`. */
  language?: string | undefined;
  /** A voice of the text-to-speech provider's. Default: Twilio's. */
  voice?: string | undefined;
  /**
   * Other attributes of `<ConversationRelay>`, such as `{ speechModel: "flux" }`. Those that the carrier depends on,
   * such as `url`, `welcomeGreeting` and `interruptible`, are refused.
   */
  attributes?: Record<string, string | number | boolean | undefined> | undefined;
}

/** The attributes that a line depends on. */
export const FIXED_ATTRIBUTES = {
  partialPrompts: true,
  dtmfDetection: true,
  interruptible: "any",
  reportInputDuringAgentSpeech: "any",
  preemptible: false,
  events: "speaker-events tokens-played",
  applicationReconnect: true,
};

// A greeting would be missing from the transcript, and be played again after a transfer.
const RESERVED = [...Object.keys(FIXED_ATTRIBUTES), "url", "welcomeGreeting", "language", "voice"];

const attributesSchema = z
  .record(z.string(), z.union([z.string(), z.number(), z.boolean()]).nullish())
  .superRefine((attributes, context) => {
    for (const name of Object.keys(attributes)) {
      const refuse = (message: string) => context.addIssue({ code: "custom", path: [name], message });
      if (!/^[a-z][a-z\d]*$/i.test(name)) refuse("An attribute's name is letters and digits");
      if (RESERVED.some((reserved) => reserved.toLowerCase() === name.toLowerCase())) {
        refuse(
          "The carrier controls this attribute. Leave it out; language and voice are options of their own",
        );
      }
    }
  });

const publicUrlSchema = baseUrlSchema
  .transform((url) => new URL(url))
  .refine(
    ({ protocol, hostname }) => protocol === "https:" || isLoopback(hostname),
    "Expected an https URL. Plain http is only for a loopback address",
  )
  .transform(({ href }) => href.replace(/\/+$/, ""));

export const optionsSchema = accountSchema.omit({ apiKeySid: true }).extend({
  apiKey: z.strictObject({ sid: sid("SK"), secret: tokenSchema }).nullish(),
  from: phoneNumberSchema,
  publicUrl: publicUrlSchema,
  language: settingSchema.nullish(),
  voice: settingSchema.nullish(),
  attributes: attributesSchema.nullish(),
});

export type Settings = z.output<typeof optionsSchema>;
