import { z } from "zod";
import { approvalSchema } from "../../actors/client/approve.ts";
import { heardSchema, pluginRequestSchema } from "../../actors/client/handle.ts";
import type { Lane } from "../../base/address.ts";
import { inboxItemSchema } from "../../base/inbox-item.ts";
import { forkSchema, rewindSchema, seedOptionsSchema } from "../../bus/edit-requests.ts";
import { envelopeSchema } from "../../bus/envelope.ts";
import { historyOptionsSchema } from "../../bus/history.ts";
import { eventTypeSchema } from "../../machines/event.ts";
import { deltaSchema, outcomeSchema, outputSchema } from "../../machines/output.ts";
import { interrupts } from "../../machines/routing.ts";
import { answerSchema, markSchema } from "../../plugins/messaging/handle.ts";
import { ENVELOPE_NOTES, TURN_NOTE, TYPE_NOTES, withNote } from "./notes.ts";
import { historyMessageSchema, orFailure, receiptSchema, statusSchema } from "./replies.ts";

type JsonSchema = Record<string, unknown>;

const UNKNOWN_FIELDS = "Ignore fields that you do not know.";

/**
 * Draft 7 is what AsyncAPI builds on. As `input`, an object allows unknown fields unless it is strict, and a
 * tolerant reader shows its canonical spelling.
 */
function convert(schema: z.ZodType): JsonSchema {
  const { definitions: _, ...converted } = z.toJSONSchema(schema, {
    target: "draft-7",
    io: "input",
    override({ zodSchema, jsonSchema }) {
      // zod leaves refinements out. These are an attachment's.
      if (jsonSchema.format === "uri") jsonSchema.pattern = "^(https?|data):";
      if (zodSchema._zod.def.type === "object" && jsonSchema.properties?.url && jsonSchema.properties.blob) {
        jsonSchema.oneOf = [{ required: ["url"] }, { required: ["blob"] }];
      }
    },
  });
  // Only `z.json()` is recursive, and it means anything. Many code generators cannot follow its cycle.
  return JSON.parse(JSON.stringify(converted), (key, value) => {
    if (key === "$ref" && /^#\/definitions\/__schema/.test(value)) return undefined;
    return key === "allOf" && JSON.stringify(value) === "[{}]" ? undefined : value;
  });
}

const has = (key: string, schema: JsonSchema = {}): JsonSchema => ({
  required: [key],
  properties: { [key]: schema },
});

/** The envelope, with the rules across keys that `decodeBody` applies. */
function envelope(lane: Lane): JsonSchema {
  const cancelTypes = eventTypeSchema.options.filter((type) => interrupts({ type }));
  const supervisor = has("source", { type: "object", ...has("type", { const: "supervisor" }) });
  const cancelsByType = {
    anyOf: [has("type", { enum: cancelTypes }), { not: has("type"), ...(lane === "input" && supervisor) }],
  };
  const address = {
    type: "object",
    allOf: [has("kind", { type: "string" }), has("name", { type: "string" })],
  };
  const notEmpty = [
    has("content", { not: { anyOf: [{ type: "null" }, { type: "string", pattern: "^\\s*$" }] } }),
    has("attachments", { type: "array", minItems: 1 }),
    has("task"),
  ];
  const converted = convert(envelopeSchema);
  const properties = Object.entries(converted.properties as Record<string, JsonSchema>);
  return {
    ...converted,
    properties: Object.fromEntries(
      properties.map(([key, each]) => [key, withNote(each, ENVELOPE_NOTES[key])]),
    ),
    dependencies: {
      channel: ["source"],
      parent: has("source", address),
      withdraws: { not: { anyOf: notEmpty } },
    },
    anyOf: [
      ...notEmpty,
      {
        description: "It only sets metadata.",
        ...has("metadata"),
        not: { anyOf: [has("content"), has("strategy")] },
      },
      { description: "A halt, by its strategy.", ...has("strategy", { const: "cancel" }) },
      { description: "A halt, by its type.", not: has("strategy"), ...cancelsByType },
    ],
  };
}

/** The known types, and any other, so that a consumer which validates survives a newer worker. */
function open(known: typeof outputSchema | typeof deltaSchema, ...others: z.ZodType[]): JsonSchema {
  const types = known.options.map(({ shape }) => shape.type.value);
  const unknown = z
    .object({ type: z.string().meta({ not: { enum: types } }) })
    .describe("A type from a later version. Ignore it.");
  const union = convert(z.union([...known.options, ...others, unknown]));
  const anyOf = (union.anyOf as JsonSchema[]).map((each, index) =>
    withNote(each, TYPE_NOTES[types[index] ?? ""]),
  );
  return { ...union, anyOf };
}

const clippedSchema = outputSchema.options[0]
  .pick({ v: true, seq: true, at: true })
  .extend({ type: z.string(), blob: z.string() })
  .describe(
    "An output too large for one message. Its text is clipped, and its objects and arrays left out. `blob` names the whole: see docs/reference/wire.md.",
  );

const reply = (schema: z.ZodType): JsonSchema => convert(orFailure(schema));

const CANONICAL =
  "This is the canonical spelling: a worker also takes keys and keywords in any case, and null for absent.";

const SCHEMAS = {
  envelope: [`An event on agent.input or agent.ask. ${CANONICAL}`, envelope("input")],
  interrupt: [
    `An event on agent.interrupt. With no content it is a halt. ${CANONICAL}`,
    envelope("interrupt"),
  ],
  receipt: [`JetStream's reply to an event sent as a request. ${UNKNOWN_FIELDS}`, convert(receiptSchema)],
  output: [
    `A stored fact about an agent. It may come again, with the same seq. ${TURN_NOTE} Ignore types that you do not know. ${UNKNOWN_FIELDS}`,
    open(outputSchema, clippedSchema),
  ],
  delta: [
    `Live news that is never stored. Ignore types that you do not know. ${UNKNOWN_FIELDS}`,
    open(deltaSchema),
  ],
  "ask-reply": [`How the event settled. ${UNKNOWN_FIELDS}`, reply(outcomeSchema)],
  "status-reply": [`What the agent is doing. ${UNKNOWN_FIELDS}`, reply(statusSchema)],
  "history-request": [
    "Asks for the newest messages, or for those older than the one whose id is `before`.",
    convert(historyOptionsSchema),
  ],
  "history-reply": [`Messages, oldest first. ${UNKNOWN_FIELDS}`, reply(z.array(historyMessageSchema))],
  "approve-request": ["Decides on a call that waits for approval.", convert(approvalSchema)],
  "heard-request": ["Says how much of a message has reached the person.", convert(heardSchema)],
  "rewind-request": ["Names the event to go back to.", convert(rewindSchema)],
  "fork-request": ["Names the new agent, and the event that its copy ends before.", convert(forkSchema)],
  "seed-request": ["A conversation for a new agent, oldest message first.", convert(seedOptionsSchema)],
  "mark-request": ["Moves a message's state forward.", convert(markSchema)],
  "answer-request": ["Answers a question in the in-app inbox.", convert(answerSchema)],
  "inbox-reply": [`Messages to the person, oldest first. ${UNKNOWN_FIELDS}`, reply(z.array(inboxItemSchema))],
  "plugin-request": [
    "Names a plugin's command or query, and gives it any JSON.",
    convert(pluginRequestSchema),
  ],
  "query-reply": ["What the plugin's query returned.", reply(z.unknown())],
  "done-reply": [
    `The request has been carried out. ${UNKNOWN_FIELDS}`,
    reply(z.object({ ok: z.literal(true) })),
  ],
} satisfies Record<string, [description: string, schema: JsonSchema]>;

export type SchemaName = keyof typeof SCHEMAS;

export const jsonSchemas = Object.entries(SCHEMAS).map(([name, [description, { $schema, ...schema }]]) => ({
  name,
  file: `${name}.schema.json`,
  schema: { $schema, title: name, description, ...schema },
}));
