import { z } from "zod";
import type { Lane } from "../base/address.ts";
import { addressSchema } from "../base/address.ts";
import { BLOB_NAME } from "../base/attachment.ts";
import { messageOf } from "../base/error.ts";
import { isDeeperThan, jsonValue, parseJson } from "../base/json.ts";
import { checkSchema, isObject } from "../base/schema/json-schema.ts";
import { compiled, explain, passes, waitMsSchema } from "../base/validation.ts";
import {
  type AgentEvent,
  type EventType,
  eventTypeSchema,
  type Metadata,
  metadataSchema,
  strategySchema,
  taskNewsSchema,
} from "../machines/event.ts";
import { interrupts } from "../machines/routing.ts";

const DEEPEST_JSON = 64;

const lowerCase = (value: unknown): unknown =>
  typeof value === "string" ? value.trim().toLowerCase() : value;
export const keyword = <Schema extends z.ZodType>(schema: Schema) => z.preprocess(lowerCase, schema);

/** Takes the keys of `schema` in any letter case, and `null` as absent: many serialisers write them so. */
export function tolerant<Schema extends z.ZodObject>(schema: Schema) {
  const spellings = new Map(Object.keys(schema.shape).map((key) => [key.toLowerCase(), key]));
  return z.preprocess((value, context) => {
    if (!isObject(value)) return value;
    const fields = new Map<string, unknown>();
    for (const [written, field] of Object.entries(value)) {
      const known = spellings.get(written.toLowerCase());
      if (known && field === null) continue;
      if (known && fields.has(known))
        context.addIssue({ code: "custom", path: [known], message: "given twice" });
      fields.set(known ?? written, field);
    }
    return Object.fromEntries(fields);
  }, schema);
}

export const idSchema = z.preprocess(
  (id) => (Number.isSafeInteger(id) ? String(id) : id),
  z.string().min(1).max(256),
);

export const timeSchema = z.preprocess(
  (time) =>
    typeof time === "string"
      ? time
          .trim()
          .toUpperCase()
          .replace(" ", "T")
          .replace(/(T\d\d:\d\d)(?=[Z+-])/, "$1:00")
          .replace(/(T.*[+-]\d\d):?(\d\d)?$/, (_, hours, minutes = "00") => `${hours}:${minutes}`)
      : time,
  z.iso.datetime({
    offset: true,
    error:
      "expected an ISO 8601 time with a zone, such as 2030-01-31T09:00:00Z; any other could mean several",
  }),
);

const attachmentSchema = tolerant(
  z
    .strictObject({
      mediaType: keyword(z.string().regex(/^[\w.+-]+\/[\w.+-]+(;.*)?$/, "expected one such as image/png")),
      name: z.string().optional(),
      url: z.url({ protocol: /^(https?|data)$/, error: "expected an http, https or data URL" }).optional(),
      blob: z.string().regex(BLOB_NAME, "expected the name of a stored blob").optional(),
    })
    .refine(({ url, blob }) => (url === undefined) !== (blob === undefined), "expected either url or blob"),
);

const sourceSchema = tolerant(z.object({ type: keyword(z.string().min(1).max(64)) }).catchall(jsonValue));

const taskSchema = tolerant(
  z.strictObject({ id: z.string().min(1), status: keyword(taskNewsSchema.shape.status).default("running") }),
);

export const envelopeSchema = tolerant(
  z.strictObject({
    v: z.literal(1).optional(),
    id: idSchema.optional().describe("An id that the agent has seen is dropped."),
    type: keyword(eventTypeSchema)
      .optional()
      .describe("Default: it follows from the subject and the source."),
    source: z
      .preprocess((source) => (typeof source === "string" ? { type: source } : source), sourceSchema)
      .optional()
      .describe("`type` is user (the default), supervisor, agent or system. Any other is a third party."),
    channel: z.string().min(1).max(256).optional().describe("Where it came from. It needs a `source`."),
    content: jsonValue.optional().describe("Text or any JSON. A cancel without it is a halt."),
    context: tolerant(
      z.object({ priority: keyword(jsonValue).optional(), target: idSchema.optional() }).catchall(jsonValue),
    )
      .optional()
      .describe(
        "Shown to the model. An urgent `priority` preempts; `target` is the event that a halt is for.",
      ),
    strategy: keyword(strategySchema).optional().describe("Default: the routing rules choose."),
    waitMs: waitMsSchema.optional().describe("It wakes nobody for this long, so that later events join it."),
    replaces: idSchema
      .optional()
      .describe("A key. It takes the place of an unread event with the same key, source and channel."),
    withdraws: idSchema
      .optional()
      .describe("For a halt: an event's id. If that is unread, only it is removed, and other work goes on."),
    expiresAt: timeSchema.optional(),
    metadata: metadataSchema
      .optional()
      .describe(
        "Merged into the agent's when the model reads the event, or at once if there is no content. Only first parties may set it.",
      ),
    output: z
      .record(z.string(), jsonValue)
      .superRefine(passes(checkSchema))
      .optional()
      .describe("A JSON Schema. The answer must match it, and is the `data` of the outcome."),
    task: z
      .preprocess((task) => (typeof task === "string" ? { id: task } : task), taskSchema)
      .optional()
      .describe("It reports on this open task of the agent's."),
    parent: z
      .strictObject({
        task: z.string().min(1),
        depth: z.int().min(1).optional(),
        root: addressSchema.optional(),
      })
      .optional()
      .describe("Set by the runtime when a parent writes to its sub-agent."),
    subscribed: z.boolean().optional().describe("Set by a channel, for an agent that has subscribed itself."),
    addressedTo: z
      .string()
      .min(1)
      .optional()
      .describe("Set by a channel, for an agent that has declared this address."),
    hops: z.int().min(0).optional().describe("How many messages between agents have led to it."),
    attachments: z.array(attachmentSchema).max(32).optional(),
  }),
);

export interface DecodedEvent {
  id: string;
  event: AgentEvent;
  metadata?: Metadata;
  /** Its sender may not set metadata, so that has been removed. */
  hadMetadata?: boolean;
}

/** An event, or the reason that a body is none. */
export type Decoded = DecodedEvent | { id: string; problem: string };

const envelopeReader = compiled(envelopeSchema);

const utf8 = new TextDecoder("utf-8", { fatal: true });

/**
 * Decodes a body from the wire, which is plain text or an envelope. `id` is used if it has no id of its own. It never
 * throws.
 */
export function decodeBody(body: Uint8Array, { lane, id }: { lane: Lane; id: string }): Decoded {
  let text: string;
  try {
    text = utf8.decode(body);
  } catch {
    return { id, problem: "The body is not UTF-8 text." };
  }
  if (!text.trimStart().startsWith("{")) return toEvent({ content: text }, lane, id);

  let json: Record<string, unknown>;
  try {
    json = parseJson(text) as Record<string, unknown>;
  } catch (error) {
    const remedy = 'To send such text, put it in an envelope: {"content": "..."}';
    return { id, problem: `The body starts with "{" but is not JSON (${messageOf(error)}). ${remedy}` };
  }
  const named = Object.entries(json).find(([key]) => key.toLowerCase() === "id");
  const ownId = idSchema.safeParse(named?.[1]).data ?? id;
  if (isDeeperThan(json, DEEPEST_JSON)) {
    return { id: ownId, problem: `The envelope is nested more than ${DEEPEST_JSON} levels deep.` };
  }
  const { data, error } = envelopeReader.safeParse(json);
  return data ? toEvent(data, lane, ownId) : { id: ownId, problem: `Bad envelope. ${explain(error)}` };
}

function toEvent(envelope: z.infer<typeof envelopeSchema>, lane: Lane, id: string): Decoded {
  const { v: _, metadata, content, expiresAt, ...fields } = envelope;
  // With no source, a type such as `external.trigger` says that it is not the user's.
  const {
    source = { type: fields.type?.split(".")[0] ?? (fields.task ? "tool" : "user") },
    channel,
    strategy,
    attachments,
  } = fields;
  const type = fields.type ?? typeFor(source.type, lane);
  if (channel !== undefined && !fields.source) {
    return { id, problem: 'Bad envelope. source: required with "channel", or it would pass as the user.' };
  }
  if (fields.parent && !addressSchema.safeParse(source).success) {
    return {
      id,
      problem: 'Bad envelope. source: with "parent", it must have the kind and name of that agent.',
    };
  }
  const blank = content === undefined || (typeof content === "string" && content.trim() === "");
  const empty = blank && !attachments?.length && !fields.task;
  const setsMetadata = metadata !== undefined && content === undefined && !strategy;
  if (empty && !setsMetadata && !(strategy ? strategy === "cancel" : interrupts({ type }))) {
    return {
      id,
      problem: "The event is empty. content: required, unless the event is a cancel or only sets metadata.",
    };
  }
  if (!empty && fields.withdraws !== undefined) {
    return {
      id,
      problem: 'Bad envelope. withdraws: only a halt takes it. To send new content, use "replaces".',
    };
  }
  if (fields.output && strategy === "record")
    return {
      id,
      problem: 'Bad envelope. output: it needs a reply, and the strategy "record" asks for none.',
    };
  const event = {
    ...fields,
    id,
    type,
    source,
    ...(!empty && { content: content ?? (fields.task ? null : "") }),
    ...(expiresAt && { expiresAt: Date.parse(expiresAt) }),
  } as AgentEvent;
  return { id, event, metadata };
}

function typeFor(source: string, lane: Lane): EventType {
  const subject = lane === "interrupt" ? lane : "input";
  if (source === "supervisor") return "supervisor.instruction";
  if (source === "user") return `user.${subject}`;
  if (source === "agent" || lane === "interrupt") return `agent.${subject}`;
  if (source === "timer") return "timer.trigger";
  return source === "tool" ? "tool.result" : "external.trigger";
}

export const tooLarge = (bytes: number, limit: number): string =>
  `The event takes ${bytes} bytes, and the limit is ${limit} (limits.eventBytes). Send large data as an attachment.`;

/** The ids of messages from agents start so. Their sender has checked their size, and waits for an answer. */
export const AGENT_MESSAGE_ID = "agent:";

/** A message whose id starts so is from a channel, whose developer wrote its metadata. */
export const CHANNEL_MESSAGE_ID = "from-channel:";
