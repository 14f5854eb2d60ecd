import { z } from "zod";
import { inboxItemSchema } from "../base/inbox-item.ts";
import { jsonValue } from "../base/json.ts";
import { stateSchema } from "./context.ts";
import { callStatusSchema, eventSchema, routeSchema, strategySchema } from "./event.ts";
import { approvalShape, decisionShape } from "./relay.ts";

export const outcomeSchema = z.object({
  status: z.enum(["answered", "interrupted", "failed", "expired", "rejected"]),
  text: z.string(),
  data: jsonValue
    .optional()
    .describe("The answer as JSON, if the event or the definition has an `output` schema."),
});
/** How an event ended: with the reply that answered it, or with the reason that none did. */
export type Outcome = z.infer<typeof outcomeSchema>;

const stamp = z.object({ v: z.literal(1), seq: z.int().positive(), at: z.iso.datetime() });
const marks = {
  copied: z
    .boolean()
    .optional()
    .describe("It tells of the past: a seed, a fork or a rewind has put it here."),
  dropped: z.boolean().optional().describe("It is of a turn that a rewind has dropped."),
};
const output = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  stamp
    .extend({ type: z.literal(type) })
    .extend(shape)
    .extend(marks);

export const turnStampSchema = z.object({
  turnId: z.string().optional().describe("The turn or the side session that it belongs to."),
  answers: z
    .array(z.string())
    .optional()
    .describe("The ids of the events that the turn has read so far and is to answer: the newest 100."),
});
/** The turn that an output or a delta belongs to. */
export type TurnStamp = z.infer<typeof turnStampSchema>;
const ofTurn = turnStampSchema.shape;

const said = { messageId: z.string(), text: z.string(), ...ofTurn };
const streamed = { ...said, offset: z.int(), parallel: z.boolean().optional() };

const pluginShape = { plugin: z.string(), name: z.string(), data: jsonValue };
const errorShape = { code: z.string(), message: z.string() };

/** The outputs that a plugin may emit. */
export const pluginOutputSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("plugin"), ...pluginShape }),
  z.object({ type: z.literal("error"), ...errorShape }),
  z.object({ type: z.literal("outgoing"), message: inboxItemSchema }),
]);

export const outputSchema = z.discriminatedUnion("type", [
  output("input", {
    id: z.string(),
    event: eventSchema,
    ...routeSchema.shape,
    question: z.string().optional().describe("The id of the open question that this message answers."),
    receipt: z.int().optional().describe("The `seq` of the inbox message that brought it."),
  }).describe("An event arrived. `rule` chose its strategy; if that is `router`, a verdict may change it."),
  output("verdict", { id: z.string(), verdict: z.enum([...strategySchema.options, "failed"]) }).describe(
    "The router's answer for a message took effect.",
  ),
  output("message", said).describe("Text that the model wrote beside its tool calls."),
  output("tool", {
    callId: z.string(),
    name: z.string(),
    status: z.enum(["started", "notice", ...callStatusSchema.options]),
    text: z.string(),
    parallel: z.boolean().optional(),
    ...ofTurn,
    readOnly: z.boolean().optional(),
  }).describe("News of a call. `text` is its arguments if it `started`, or else what the model is told."),
  output("reply", { ...said, parallel: z.boolean(), truncated: z.boolean().optional() }).describe(
    "A message without calls.",
  ),
  output("discarded", { ...said, kept: z.boolean().optional() }).describe(
    "Streamed text that was cut off. With `kept`, an interrupt did that, and the model knows the text.",
  ),
  output("heard", { messageId: z.string(), chars: z.int() }).describe(
    "Only so much of a message has reached the person.",
  ),
  output("stopped", { confirmed: z.array(z.string()), unconfirmed: z.array(z.string()) }).describe(
    "A cancel has run its course. It lists the ids of the calls that did, and did not, end in time.",
  ),
  output("usage", {
    purpose: z.string(),
    model: z.string().optional(),
    inputTokens: z.number().optional(),
    outputTokens: z.number().optional(),
    cachedTokens: z.number().optional(),
    cacheWriteTokens: z.number().optional(),
    reasoningTokens: z.number().optional(),
    stopped: z.boolean().optional(),
    estimated: z.boolean().optional(),
    ...ofTurn,
  }).describe(
    "One request to a model. The counts are absent if the server sent none, or `estimated` if it was cut short.",
  ),
  output("approval", { ...approvalShape, ...ofTurn }).describe(
    "A call waits for a person to approve it. With `agent`, it is that sub-agent's.",
  ),
  output("decision", decisionShape).describe(
    "The one end of an approval. It is `approved` only if the call has started.",
  ),
  output("outgoing", { message: inboxItemSchema }).describe(
    "A message to the person is new, or has changed.",
  ),
  output("plugin", pluginShape).describe("An output that a plugin defines."),
  output("reset", {}).describe("The model has forgotten all before this."),
  output("rewind", { before: z.string(), from: z.int(), ids: z.array(z.string()) }).describe(
    "The outputs since the `seq` in `from` are dropped, with the event `before`. The `ids` may be sent again.",
  ),
  output("error", { ...errorShape, waiting: z.boolean().optional(), ...ofTurn }).describe(
    "Something failed. With `waiting`, it is a model's server, and the call waits for that.",
  ),
  output("settled", { id: z.string(), ...outcomeSchema.shape, turnId: ofTurn.turnId }).describe(
    "The one end of an inbound event.",
  ),
]);
/** A stored fact about an agent. `seq` counts from 1; an output that is delivered again keeps it. */
export type Output = z.infer<typeof outputSchema>;

type Unstamped<Each> = Each extends unknown ? Omit<Each, keyof z.infer<typeof stamp>> : never;
export type OutputBody = Unstamped<Output>;

export const deltaSchema = z.discriminatedUnion("type", [
  z
    .object({ type: z.literal("text"), ...streamed })
    .describe("Streamed text. `offset` counts the UTF-16 code units before it in its message."),
  z
    .object({ type: z.literal("reasoning"), ...streamed, discarded: z.boolean().optional() })
    .describe("Streamed reasoning, with offsets of its own. With `discarded`, no message came of it."),
  z.object({ type: z.literal("state"), state: stateSchema }).describe("The agent changed state."),
  z
    .object({ type: z.literal("progress"), callId: z.string(), text: z.string() })
    .describe("A tool reported progress."),
]);
/** Live news that is never stored. */
export type Delta = z.infer<typeof deltaSchema>;

export const isOutput = (news: Output | Delta): news is Output => "seq" in news;

/** The text of a message that is still being written. */
export interface Draft extends TurnStamp {
  messageId: string;
  text: string;
  reasoning?: string;
  parallel?: boolean;
}
