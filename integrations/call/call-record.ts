import { z } from "zod";
import type { PluginAgent } from "../../actors/index.ts";
import { asJson, type News, saidSchema } from "./protocol.ts";

const STAGES = [
  "new", // it is to be dialled
  "ringing",
  "live", // a line is open
  "away", // its line was lost, and the carrier may connect again
  "transferred",
  "ending", // it is over, and its line has yet to say how much was heard
] as const;

export const callSchema = z.object({
  stage: z.enum(STAGES),
  /** When the stage runs out. */
  until: z.number(),
  /** When the time limit ends the call. */
  deadline: z.number(),
  /** The other party's. */
  number: z.string(),
  direction: z.enum(["inbound", "outbound"]),
  /** The carrier's. */
  id: z.string().optional(),
  line: z.object({ session: z.string(), publicKey: z.string() }).optional(),
  /** The id of the newest turn that a line has given. */
  turn: z.string().optional(),
  /** The length of each message that the model has written since that turn. */
  messages: z.record(z.string(), z.number()),
  /** What a line that has closed had said of them. */
  said: saidSchema,
  /** How each action of a running tool has ended. */
  actions: z.record(z.string(), z.enum(["pending", "done", "dropped", "unknown"])),
  /** How many of the line's heartbeats in a row have found the model down. */
  outageBeats: z.int(),
  /** Why it is ending. */
  reason: z.string().optional(),
});
/** An agent's one call, as the plugin stores it. */
export type Call = z.infer<typeof callSchema>;

export type CallAgent = PluginAgent<Call>;

export const RECORD = "call";

export const callOf = (agent: CallAgent): Call | undefined => agent.records.get(RECORD)?.data;

/** Changes the call, if there is one. */
export function updateCall(agent: CallAgent, changes: Partial<Call>): void {
  const record = agent.records.get(RECORD);
  if (record)
    agent.records.put({ id: RECORD, data: { ...record.data, ...changes }, at: changes.until ?? record.at });
}

export function announce(agent: CallAgent, { name, data }: News): void {
  agent.emit({ type: "plugin", name, data: asJson(data) });
}
