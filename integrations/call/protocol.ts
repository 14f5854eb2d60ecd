// What passes between a line's session, on the worker that has the connection, and the plugin, where the agent runs.

import { z } from "zod";
import type { Json } from "../../actors/index.ts";

export const PLUGIN = "phone";

/** A copy without the fields that are `undefined`. */
export const asJson = (value: object): Json => JSON.parse(JSON.stringify(value));

/** How often a session reports that its line is open. A missing heartbeat may be the only sign that its worker has died. */
export const HEARTBEAT_MS = 15_000;

export const outcomeSchema = z.enum(["completed", "busy", "no-answer", "failed"]);
export const saidSchema = z.array(z.object({ id: z.string(), text: z.string() }));

const fromSession = z.object({ session: z.string() });

/** The plugin's commands. They are stored, so none holds a secret. */
export const COMMANDS = {
  incoming: z.object({
    id: z.string(),
    from: z.string(),
    metadata: z.record(z.string(), z.unknown()).optional(),
  }),
  connected: fromSession.extend({
    id: z.string(),
    /** The id for the event that tells the model. */
    turn: z.string(),
    publicKey: z.string(),
    transfer: outcomeSchema.optional(),
    /** What an earlier session has said since its turn `after`. */
    said: saidSchema,
    after: z.string().optional(),
  }),
  turn: fromSession.extend({
    turn: z.string(),
    said: saidSchema,
    cause: z.union([
      z.object({ type: z.enum(["words", "keys"]), text: z.string() }),
      z.object({ type: z.enum(["silence", "resume"]) }),
    ]),
  }),
  heartbeat: fromSession,
  filler: fromSession.extend({ text: z.string() }),
  done: fromSession.extend({ id: z.string(), dropped: z.boolean().optional() }),
  closed: fromSession.extend({
    said: saidSchema,
    action: z.object({ id: z.string(), type: z.string() }).optional(),
  }),
  ended: z.object({ id: z.string(), outcome: outcomeSchema }),
};

export type CommandName = keyof typeof COMMANDS;
export type CommandBody<Name extends CommandName> = z.infer<(typeof COMMANDS)[Name]>;

/** The plugin's outputs. */
export const newsSchema = z.discriminatedUnion("name", [
  z.object({ name: z.literal("connected"), data: fromSession }),
  z.object({
    name: z.literal("action"),
    data: fromSession.extend({
      id: z.string(),
      type: z.enum(["keys", "secret keys", "secret", "transfer", "hang-up"]),
      /** The keys, the secret or the number, encrypted for the session. */
      sealed: z.string(),
    }),
  }),
  /** The tool that asked for this action was aborted. */
  z.object({ name: z.literal("withdrawn"), data: z.object({ id: z.string() }) }),
  z.object({ name: z.literal("ended"), data: z.object({ id: z.string().optional() }) }),
]);
export type News = z.infer<typeof newsSchema>;
export type ActionType = Extract<News, { name: "action" }>["data"]["type"];

/** A session's checkpoint is a shared value in this group, under the call's id. */
export const CHECKPOINTS = "phone checkpoints";
