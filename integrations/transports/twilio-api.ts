// What the Twilio transports and the Twilio carrier share. Written from the Message and Call resources in
// twilio/twilio-node, and Twilio's pages on error 21617, message length and retries.
import { z } from "zod";
import { explain } from "../../base/validation.ts";
import { TransportError } from "../../plugins/messaging/index.ts";
import { baseUrlSchema, post, type ServiceError, tokenSchema } from "./http.ts";
import { phoneNumberSchema } from "./phone-number.ts";
import { escaped } from "./text.ts";

export const sid = (prefix: string) =>
  z.string().regex(new RegExp(`^${prefix}[\\da-fA-F]{32}$`), `Expected ${prefix} and 32 hexadecimal digits`);

export const accountSchema = z.strictObject({
  accountSid: sid("AC"),
  authToken: tokenSchema,
  apiKeySid: sid("SK").optional(),
  baseUrl: baseUrlSchema.default("https://api.twilio.com"),
});

export type Account = z.infer<typeof accountSchema>;

export const settingSchema = z
  .string()
  .regex(/^[\w.-]{1,100}$/, "Expected letters, digits, dots and hyphens");

/** Text for an XML element, which cannot hold control characters even when they are escaped. */
export const xml = (text: string): string => escaped(text.replace(/(?!\n)[\p{Cc}\uFFFE\uFFFF]/gu, " "));

const UNAVAILABLE = 20503;
const serviceError: z.ZodType<ServiceError> = z.union([
  z.object({ code: z.number(), message: z.string() }).transform(
    ({ code, message }): ServiceError => ({
      reason: `${message} (error ${code})`,
      outcome: code === UNAVAILABLE ? "retry" : undefined,
    }),
  ),
  z.object({ status: z.enum(["failed", "undelivered"]) }).transform(({ status }) => ({ reason: status })),
]);
const receipt = z.object({ sid: z.string() });

/** Whether `write` failed with this one of Twilio's error codes. */
export const failedWith = (thrown: unknown, code: number): boolean =>
  thrown instanceof TransportError && thrown.message.endsWith(`(error ${code})`);

/** Makes one request to a resource of the account's, and resolves with the resource's SID. */
export async function write(
  { accountSid, authToken, apiKeySid = accountSid, baseUrl }: Account,
  { resource, fields, signal }: { resource: string; fields: Record<string, string>; signal: AbortSignal },
): Promise<string> {
  const login = Buffer.from(`${apiKeySid}:${authToken}`).toString("base64");
  const answer = await post(
    { name: "Twilio", secrets: [login, authToken], serviceError },
    {
      url: `${baseUrl}/2010-04-01/Accounts/${accountSid}/${resource}.json`,
      headers: { authorization: `Basic ${login}` },
      body: new URLSearchParams(fields),
      signal,
      receipt,
    },
  );
  return answer.sid;
}

export interface Creation {
  resource: "Messages" | "Calls";
  fields: Record<string, string>;
  address: string;
  signal: AbortSignal;
}

/** Creates a message or a call to the phone number in `address`, and resolves with its SID. */
export async function create(
  account: Account,
  { resource, fields, address, signal }: Creation,
): Promise<string> {
  const to = phoneNumberSchema.safeParse(address);
  if (!to.success) throw new TransportError("refused", `${explain(to.error)}.`);
  return write(account, { resource, fields: { To: to.data, ...fields }, signal });
}
