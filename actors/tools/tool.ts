import { createHash } from "node:crypto";
import { z } from "zod";
import { kindSchema, PLAIN_NAME } from "../../base/address.ts";
import type { Attachment } from "../../base/attachment.ts";
import type { Json } from "../../base/json.ts";
import { type InputOf, type InputSchema, parametersOf } from "../../base/schema/input-schema.ts";
import { functionSchema, readOptions } from "../../base/validation.ts";
import type { Metadata } from "../../machines/event.ts";
import type { ToolSpec } from "../../machines/message.ts";
import { tokensIn } from "../../machines/size.ts";
import type { Task } from "../../machines/status.ts";
import type { AgentRef } from "../definition.ts";

/** The options of `defineTool`. */
export interface ToolOptions<Input extends InputSchema> {
  /** Letters, digits, `_` and `-`; 64 at most. */
  name: string;
  description: string;
  /**
   * The schema of an object: a Standard Schema that gives a JSON Schema, such as zod's, or a plain JSON Schema. A call
   * that does not match it never runs, and the model is told why.
   *
   * A plain schema is read as draft 2020-12, unless its `$schema` names draft 4, 6 or 7. `format` and OpenAPI's
   * `nullable` count, and no defaults are filled in. A `$ref` must point into the schema itself, and `$dynamicRef` is
   * not supported.
   *
   * An integer beyond 2^53 comes as a string where the schema allows one, as `z.unknown()` does. It comes as a BigInt
   * for `z.bigint()`, which an early zod 4 cannot describe, and for a plain schema's `integer`, `number` or untyped
   * value. `anthropicModel` and `aiSdkModel` show it in quotes in the model's earlier calls.
   */
  input?: Input;
  /** It changes nothing. So the gate never holds it, side sessions may call it, and it runs again after a crash. */
  readOnly?: boolean;
  /** Running it twice with one `callId` is harmless, so it runs again after a crash. */
  idempotent?: boolean;
  /** The call returns a task id at once, and the result arrives later as an event. */
  background?: boolean;
  /**
   * A message's calls to tools with the same `sequence` run one after another, whatever their results. A background
   * call only has to start. A cancel or a preempt closes a call that still waits as never started.
   */
  sequence?: string;
  /** Its calls wait at the gate until a person approves them, for days if need be. A side session cannot run them. */
  needsApproval?: boolean | Decision<InputOf<Input>>;
  /** Kinds that it may spawn beside the definition's `subagents`. The model cannot spawn them by itself. */
  subagents?: readonly string[];
  /** Default: `limits.toolMs`, or `limits.taskMs` in the background. */
  timeoutMs?: number;
  /**
   * Returns text, or anything that has a JSON form. The message of what it throws goes to the model.
   * When `signal` aborts it should stop and throw: a value that it returns is reported as a success.
   */
  run(input: InputOf<Input>, context: ToolContext): unknown;
  /**
   * Stops the work of a task that was deferred. If it resolves, the stop is confirmed. Without it, the stop is
   * unconfirmed. It may be called twice.
   */
  cancel?(input: InputOf<Input>, context: AgentRef & Pick<ToolContext, "signal" | "callId">): unknown;
  /**
   * `createRuntime` waits for this, if the tool is in a definition's list: a `tools` function is not asked. `signal`
   * aborts when the worker closes. Tools may share one function, which is then called once for each kind.
   */
  onStart?(worker: { signal: AbortSignal }): unknown;
  /**
   * Removes what the tool keeps for an agent that is being deleted. It follows the `onDelete` hook, however that ends,
   * and is called again if its worker dies. Tools may share one function, which is then called once. The hook and all
   * of these have `limits.toolMs` together. A throw gives an `error` output, and the deletion goes on.
   */
  onDelete?(agent: AgentRef): unknown;
  /** A line that the model gets behind each batch of events, such as the time. It leaves the prompt cache intact. */
  withEvents?(agent: AgentRef & { now: number }): string;
}

/** A method and not a function type, so that a tool for any input is still a `Tool`. */
type Decision<Input> = {
  decide(input: Input, agent: AgentRef & Pick<ToolContext, "callId">): boolean | Promise<boolean>;
}["decide"];

/**
 * What a tool's `run` is given beside its input.
 *
 * In a side session, or once the call has returned or been aborted, `notify` does nothing, and the other members that
 * would change the agent throw.
 */
export interface ToolContext<Meta = Metadata> extends AgentRef<Meta> {
  /** Aborts on a cancel, a halt, a timeout or `cancel_task`. A preempt leaves it alone. */
  readonly signal: AbortSignal;
  /** The same each time that this call runs, after a restart too. Use it as an idempotency key. */
  readonly callId: string;
  /** Sends the agent an event while the call still runs. It wakes an idle agent. Notices that wait are merged. */
  notify(content: unknown): void;
  /** Says how far the call is, for `list_tasks` and `status()`. It wakes nobody. */
  progress(text: string): void;
  readonly tasks: Tasks;
  /**
   * Runs a sub-agent, and resolves with its report: text, or data if its kind has an `output` schema. It rejects with
   * `child_failed`. The child is cancelled if this call ends first. A call that runs again after a crash gets the same
   * children, provided that it spawns them in the same order. If the agent's queue fills up meanwhile, this call goes
   * on as a task.
   */
  spawn(assignment: Assignment): Promise<Json>;
  /** Writes to `"parent"`, to a running child by its task id, or to a peer as `kind/name`. */
  message(to: string, content: unknown): Promise<void>;
  /**
   * Return this from a background tool, to leave its task open with no process waiting. Events whose `task`
   * is this `callId` then report on it and finish it. With an assignment, a sub-agent does that.
   */
  defer(options?: Assignment | { timeoutMs: number }): object;
  /** The time on the runtime's clock, in milliseconds since the Unix epoch. */
  now(): number;
  /** Stores a file with the agent. Return the reference, and the model can send it on. */
  attach(file: { name: string; mediaType: string; data: Uint8Array }): Promise<Attachment>;
  /** The bytes of a file that is stored with the agent, such as one that came with an event. */
  open(attachment: { blob: string }): Promise<Uint8Array>;
  /**
   * Return what this resolves with, and the model gets `result` and also sees the images: PNG, JPEG, GIF or WebP,
   * within `limits.attachmentBytes`. Servers take images only from the user, so they follow the step's results in a
   * message of their own.
   */
  show(result: unknown, images: readonly { mediaType: string; data: Uint8Array }[]): Promise<unknown>;
  /** The secret answer behind a reference from `ask_user`. It is masked in whatever the tool reports. */
  reveal(reference: string): string;
  /** `mask.text()` puts references in place of secret answers. Call it before you cut a text: half a secret is not found. */
  readonly mask: { text(text: string): string };
}

export interface Assignment {
  /** One of the kinds in the `subagents` of the definition or the tool. */
  agent: string;
  task: string;
  /** The `context` of the event that brings the task. The sub-agent's model and plugins see it. */
  context?: Record<string, Json>;
}

/** The agent's own tasks: those that run, and the last few that ended. */
export interface Tasks {
  list(): Task[];
  /** Resolves when any or all of these have ended, or sooner if the time is up or another event waits. */
  wait(options: { ids: readonly string[]; until: "any" | "all"; timeoutMs: number }): Promise<void>;
  /** Aborts a running task. It does nothing to any other. */
  cancel(id: string): void;
}

/** What `defineTool` returns. */
export interface Tool<Input extends InputSchema = InputSchema> extends Readonly<ToolOptions<Input>> {
  readonly input: Input;
  readonly spec: ToolSpec;
  /** Changes with its schema and its flags. */
  readonly fingerprint: string;
  /** About how much of the window its spec takes. */
  readonly tokens: number;
}

const optionsSchema = z.strictObject({
  name: z.string().regex(PLAIN_NAME, 'expected 1 to 64 letters, digits, "_" and "-"'),
  description: z.string(),
  input: z.custom((input) => Object(input) === input, "expected a schema").optional(),
  readOnly: z.boolean().optional(),
  idempotent: z.boolean().optional(),
  background: z.boolean().optional(),
  sequence: z.string().min(1).optional(),
  subagents: z.array(kindSchema).optional(),
  timeoutMs: z.int().positive().optional(),
  run: functionSchema,
  cancel: functionSchema.optional(),
  onStart: functionSchema.optional(),
  onDelete: functionSchema.optional(),
  withEvents: functionSchema.optional(),
  needsApproval: z.union([z.boolean(), functionSchema]).optional(),
});

/**
 * Defines something that an agent can do.
 *
 * @example
 * const search = defineTool({
 *   name: "search_contacts",
 *   description: "Find a contact by name.",
 *   input: z.object({ query: z.string() }),
 *   readOnly: true,
 *   run: ({ query }, { signal }) => crm.search(query, { signal }),
 * });
 */
export function defineTool<Input extends InputSchema = z.ZodObject<Record<never, never>>>(
  options: ToolOptions<Input>,
): Tool<Input> {
  const subject = `the tool ${options?.name}`;
  readOptions(subject, optionsSchema, options);
  const { name, description, readOnly = false, idempotent = false, background = false } = options;
  const input = options.input ?? (z.object({}) as InputSchema as Input);
  const parameters = parametersOf(subject, input);
  // Rewording a description changes nothing that a stored call relies on.
  const contract = JSON.stringify([parameters, readOnly, idempotent, background], (key, value) =>
    key === "description" && typeof value === "string" ? undefined : value,
  );
  const fingerprint = createHash("sha256").update(contract).digest("base64url").slice(0, 8);
  const spec = { name, description, parameters };
  return { ...options, input, spec, fingerprint, tokens: tokensIn(JSON.stringify(spec)) };
}
