// What a client in another language must know about a field, beyond what its zod schema says.

/** By the key of an envelope. */
export const ENVELOPE_NOTES: Record<string, string> = {
  id: "An ask that repeats one gets the first outcome. Default: `inbox:<seq>`, with the receipt's `seq`.",
  type:
    "A user gives user.input or user.interrupt, an agent gives agent.input or agent.interrupt, and a supervisor " +
    "gives supervisor.instruction. On agent.input a timer gives timer.trigger, a tool gives tool.result, and any " +
    "other source gives external.trigger. On agent.interrupt those give agent.interrupt.",
  source:
    "Its other keys are shown to the model. With no source, the first word of the event's `type` is used, " +
    "or `tool` for a report on a task.",
  content: "Only a halt, a report on a task, and an event with attachments or metadata may leave it out.",
  expiresAt: "ISO 8601, with a zone. An event that is still unread then settles as expired.",
  metadata:
    "With no content, the event settles with no model call. From anyone but the user, a supervisor or the " +
    "system it is ignored, with an `error` output.",
  task: "Its id alone means `running`. The event is rejected if the agent no longer lists the task.",
  attachments: "Each has an https, http or data `url`, or the `blob` of a file that the library has stored.",
};

/** By the `type` of an output or a delta. */
export const TYPE_NOTES: Record<string, string> = {
  input: "A worker that records traces puts the sender's trace headers in `event.trace`.",
  tool:
    "`skipped` never started, `background` goes on as a task, and `aborted`, `timeout` and `unknown` may have " +
    "taken effect. News of a task has the `turnId` of the turn that made the call, and lacks `answers` once " +
    "another turn has begun.",
  settled: "Its `turnId` is that of the turn that answered, failed or was interrupted, if any had the event.",
  text: "Chunks that arrive together are joined. Only the one at offset 0 has `answers`.",
  reasoning: "It is in no output. A last one has `discarded` after a retry, a failure or an interrupt.",
};

export const TURN_NOTE =
  "A `turnId` is unique within the agent, and the same after a restart. `answers` grows when events join the " +
  "turn at a safe point.";

/** Adds a note to the description of a JSON Schema. */
export function withNote<Schema extends { description?: string }>(schema: Schema, note?: string): Schema {
  return note ? { ...schema, description: [schema.description, note].filter(Boolean).join(" ") } : schema;
}
