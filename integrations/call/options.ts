import { z } from "zod";
import type { AgentRef, Metadata } from "../../actors/index.ts";
import { kindSchema } from "../../base/address.ts";
import { functionSchema, orFunction, readOptions } from "../../base/validation.ts";
import { phoneNumberSchema } from "../transports/phone-number.ts";
import type { Carrier } from "./carrier.ts";

type MaybePromise<Value> = Value | Promise<Value>;

/** The options of `createPhone`. */
export interface PhoneOptions {
  carrier: Carrier;
  /** The kind of agent that talks on a call. Give it no `output` schema. Default: `"call"`. */
  kind?: string | undefined;
  /** Whether this agent may call this number, which is written as in `+14155550100`. Default: no number. */
  mayDial?(number: string, agent: AgentRef): MaybePromise<boolean>;
  /**
   * Takes an inbound call, or with nothing refuses it. `name` is that of the agent which talks, by default the
   * carrier's id for the call. Give the same name each time to remember a caller: that agent takes one call at a time,
   * and refuses a second. It has no parent, so its last reply is the summary. Default: all are refused.
   */
  answer?(call: {
    id: string;
    from: string;
    to: string;
  }): MaybePromise<{ name?: string; metadata?: Metadata } | undefined>;
  /** The numbers that a call may be transferred to, by the names that the model knows them by. Default: none. */
  transferTo?:
    | Record<string, string>
    | ((agent: AgentRef) => MaybePromise<Record<string, string>>)
    | undefined;
  /** A call is ended this long after it began, even on hold or after a transfer. Default: an hour. At most four. */
  limitMs?: number | undefined;
}

export const LONGEST_CALL_MS = 4 * 3_600_000;

const schema = z.strictObject({
  carrier: z.object(
    { listen: functionSchema, dial: functionSchema, hangUp: functionSchema },
    "expected a carrier, such as twilioCarrier({ ... })",
  ),
  kind: kindSchema.default("call"),
  mayDial: functionSchema.optional(),
  answer: functionSchema.optional(),
  transferTo: orFunction(z.record(z.string(), phoneNumberSchema)),
  limitMs: z.int().min(1000).max(LONGEST_CALL_MS).default(3_600_000),
});

export type Settings = PhoneOptions & { kind: string; limitMs: number };

export function readSettings(options: PhoneOptions): Settings {
  const { kind, limitMs } = readOptions("createPhone", schema, options);
  return { ...options, kind, limitMs };
}
