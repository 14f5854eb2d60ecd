// A worker keeps nothing about a call between requests. It is all in the URL, which Twilio signs.
import { z } from "zod";
import { outcomeSchema } from "../protocol.ts";

const stateSchema = z.object({
  reference: z.string(),
  /** The call's SID, which is unknown until the call has been created. */
  id: z.string().optional(),
  /** How the transfer before this session ended. */
  transfer: outcomeSchema.optional(),
  /** How many sessions in a row have failed. */
  failures: z.number().optional(),
});

export type CallState = z.infer<typeof stateSchema>;

export const WEBHOOKS = ["voice", "answered", "session-ended", "transfer-ended", "status"] as const;

export type Webhook = (typeof WEBHOOKS)[number];

/** In base64url, so that no proxy or parser has a reason to spell it another way. */
const query = (state: CallState): string =>
  `?call=${Buffer.from(JSON.stringify(state)).toString("base64url")}`;

/** The fragment makes Twilio try again if a worker is down or stopping. It is neither sent nor signed. */
export const webhookUrl = (publicUrl: string, name: Webhook, state: CallState): string =>
  `${publicUrl}/${name}${query(state)}#rc=3&rp=ct,5xx`;

export const relayUrl = (publicUrl: string, state?: CallState): string =>
  `${publicUrl.replace(/^http/, "ws")}/relay${state ? query(state) : ""}`;

export function stateIn(search: string): CallState | undefined {
  const encoded = new URLSearchParams(search).get("call") ?? "";
  try {
    return stateSchema.parse(JSON.parse(Buffer.from(encoded, "base64url").toString()));
  } catch {
    return undefined;
  }
}
