import type { StandardSchemaV1 } from "@standard-schema/spec";
import { z } from "zod";
import type { Lane } from "../../base/address.ts";
import { type Address, keyOf, kindSchema } from "../../base/address.ts";
import { BLOB_NAME } from "../../base/attachment.ts";
import { SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { writeJson } from "../../base/json.ts";
import type { InputSchema } from "../../base/schema/input-schema.ts";
import { readRequest } from "../../base/validation.ts";
import { forkSchema, type SeedOptions } from "../../bus/edit-requests.ts";
import {
  type HistoryMessage,
  type HistoryOptions,
  historyOptionsSchema,
  readHistory,
} from "../../bus/history.ts";
import { exportAgent } from "../../bus/transfer/export.ts";
import type { ExportRecord } from "../../bus/transfer/records.ts";
import { checkOutcome } from "../../machines/data-reply.ts";
import type { Metadata } from "../../machines/event.ts";
import { eventSchema } from "../../machines/event.ts";
import type { Delta, Outcome, Output } from "../../machines/output.ts";
import type { AgentStatus } from "../../machines/status.ts";
import type { Limits } from "../limits.ts";
import type { Plugin } from "../plugin/plugin.ts";
import { approvalSchema, approve } from "./approve.ts";
import type { Client, OutputsOptions } from "./client.ts";
import { command, deleteAgent, giveSecret, haltAnd, haltUnstored, partialSchema, query } from "./commands.ts";
import { fork, rewind, seed } from "./edits.ts";
import { type Envelope, type PreparedMessage, prepareMessage } from "./envelope.ts";

/** The keys of an envelope that may go with a text. */
export type SendOptions = Omit<Envelope, "content">;

/** An event is stored. With `repeat`, the agent already had one with this id, and so drops it. */
export interface Receipt {
  id: string;
  repeat?: true;
}

/** The outcome of an `ask` with an `output` schema. A plain JSON Schema has no type to infer. */
export type DataOutcome<Schema> =
  | {
      status: "answered";
      text: string;
      data: Schema extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<Schema> : unknown;
    }
  | { status: Exclude<Outcome["status"], "answered">; text: string; data?: undefined };

type AskOptions = SendOptions & { signal?: AbortSignal };

/** One agent, wherever it runs. A string is always text; an object is an envelope. */
export interface AgentHandle<Meta = Metadata> {
  readonly address: Address;
  /**
   * Resolves once the event is stored.
   *
   * It throws on a bad envelope. With your own `id`, finding out whether it is a repeat costs a few reads of the bus.
   */
  send(event: string | Envelope, options?: SendOptions): Promise<Receipt>;
  /** Sends an urgent event, which cancels unless its `strategy` says otherwise. With no content it is a halt. */
  interrupt(event?: string | Envelope, options?: SendOptions): Promise<Receipt>;
  /** Asks for data that matches `output`. If the model does not give that, the outcome is `failed`. */
  ask<Schema extends InputSchema>(
    event: string | Envelope,
    options: AskOptions & { output: Schema },
  ): Promise<DataOutcome<Schema>>;
  /** Sends an event and resolves when it settles. `signal` ends the wait, and not the work. */
  ask(event: string | Envelope, options?: AskOptions): Promise<Outcome>;
  /** Merges this into the agent's metadata, with no message, and resolves once that is done. `null` removes a key. */
  setMetadata(patch: { [Key in keyof Meta]?: Meta[Key] | null }): Promise<void>;
  /**
   * Gives all that the user has said or typed so far, for an idle agent with `thinking: "continuous"` to think
   * about. It is no event: nothing is answered or done until you `send` the whole message. Give a third
   * party's words the `source` that their message will have.
   *
   * It takes up to 20,000 characters, which never enter the trajectory. A busy agent ignores it, a sub-agent takes only a
   * third party's, and the thinking ends 30 s after the last words.
   */
  partial(text: string, options?: { source?: { type: string } }): Promise<void>;
  /**
   * Says that only the first `chars` characters of a message, finished or not, have reached the person. The model then
   * sees no more of it. It interrupts nothing, so call it just before you send what the person said.
   *
   * `chars` counts UTF-16 code units, as a delta's `offset` does. It works until the message has been summarised.
   */
  heard(part: { messageId: string; chars: number }): Promise<void>;
  /** What the agent is doing now: its state, calls, tasks, open questions and metadata. */
  status(): Promise<AgentStatus<Meta>>;
  /** The newest messages, oldest first. The newest page also has each call that waits for approval, even beyond `limit`. */
  history(options?: HistoryOptions): Promise<HistoryMessage[]>;
  /**
   * Outputs, each once and in order, with deltas among them: from the moment of this call, or those with a
   * `seq` above `after`. It opens with the reply so far, and ends when `signal` aborts or the runtime closes.
   */
  outputs(options?: OutputsOptions): AsyncIterableIterator<Output | Delta>;
  /** The bytes of a file that is stored with the agent, such as an event's attachment. */
  open(file: { blob: string }): Promise<Uint8Array>;
  /** All of the agent and its descendants, for `runtime.import`. It needs no worker, and changes nothing. */
  export(): AsyncIterableIterator<ExportRecord>;
  /** Halts the agent, and resolves once its data and all its descendants are gone. A later event starts it afresh. */
  delete(): Promise<void>;
  /** Has a parked agent go on. It resolves once that is stored, and does nothing to any other agent. */
  resume(): Promise<void>;
  /** Halts the agent, and has its model forget the conversation. Metadata, timers and history stay. */
  reset(): Promise<void>;
  /**
   * Halts the agent, and takes the conversation back to just before the event with this id. The model is told which
   * effects of the dropped turns still stand. To edit or regenerate, send the event again: its id is free.
   *
   * If the event is still queued, the work on earlier events is halted too. Ids from channels, timers and other agents
   * stay used, unless `before` names one. A later `send` need not wait for it. If the event is older than `retainOutputs`,
   * it rejects, but may have halted the work.
   */
  rewind(options: { before: string }): Promise<void>;
  /**
   * Copies the conversation, or the part before an event, to a new agent of this kind. This one is not disturbed.
   *
   * The new agent appears whole or not at all, and either can be deleted without harm to the other.
   */
  fork(options: { name: string; before?: string | undefined }): Promise<AgentHandle<Meta>>;
  /** Gives a new agent a conversation that was held elsewhere. The model is not called. */
  seed(options: SeedOptions): Promise<void>;
  /**
   * Decides on a call that waits for approval, a sub-agent's too. It resolves once the call has started or been denied,
   * and rejects unless this decision did that. `by` names who decided. A `reason` for refusing goes to the model.
   *
   * It rejects with `bus_unreachable` if no worker takes the agent in ten seconds, or if the stored decision has not
   * taken effect in a minute.
   */
  approve(decision: { callId: string; approved: boolean; reason?: string; by?: string }): Promise<void>;
  /** Stores a command for one of the agent's plugins. It resolves once that is stored, which may be before it has run. */
  command(plugin: string | Pick<Plugin, "name">, name: string, body?: Json): Promise<void>;
  /** Runs one of a plugin's queries on the agent's records, in this process. */
  query(plugin: Plugin<unknown>, name: string, body?: Json): Promise<Json>;
  /** Gives the agent's worker a secret, which is never stored. Resolves with the reference that a tool can `reveal`. */
  keepSecret(secret: { id: string; value: string }): Promise<string>;
}

export const pluginRequestSchema = z.strictObject({
  plugin: kindSchema,
  name: z.string().min(1),
  body: z.json().default(null),
});
const secretSchema = z.strictObject({ id: z.string().min(1).max(256), value: z.string().min(1).max(20_000) });
export const heardSchema = z.strictObject({ messageId: z.string().min(1).max(256), chars: z.int().min(0) });
const fileSchema = z.object({ blob: z.string().regex(BLOB_NAME, "expected the name of a stored blob") });
const rangeSchema = z.object({ after: z.int().min(0).optional() });

/** The methods that plugins add are put in by `Extensions.extendHandle`. */
export function createHandle(
  client: Client,
  address: Address,
  { limits, handleOf }: { limits: Limits; handleOf(address: Address): AgentHandle },
): AgentHandle {
  const agent = keyOf(address);

  function prepare(
    lane: Lane,
    event: string | Envelope | undefined,
    options: SendOptions | undefined,
  ): PreparedMessage {
    const isEnvelope = event === undefined || (typeof event === "object" && !Array.isArray(event));
    const given = Object.fromEntries(
      Object.entries(options ?? {}).filter(([, value]) => value !== undefined),
    );
    return prepareMessage({ ...(isEnvelope ? event : { content: event }), ...given }, { lane, limits });
  }

  async function post({ id, mayRepeat, write }: PreparedMessage): Promise<Receipt> {
    // A rewind may be about to free the id.
    const rewinds = mayRepeat && client.rewindsOf(agent);
    const seq = await client.post(agent, write);
    if (rewinds) await rewinds;
    return mayRepeat && (await client.repeats.check(agent, { id, seq })) ? { id, repeat: true } : { id };
  }

  async function ask(event: string | Envelope, { signal, ...options }: AskOptions = {}): Promise<Outcome> {
    const { write, ...message } = prepare("input", event, options);
    const outcome = await client.ask(agent, { ...message, signal, post: () => client.post(agent, write) });
    const output = options.output ?? Object(event).output;
    return output && outcome.status === "answered" ? checkOutcome(outcome, output) : outcome;
  }

  const handle: Partial<AgentHandle> = {
    address,
    send: async (event, options) => post(prepare("input", event, options)),
    async interrupt(event, options) {
      const posted = post(prepare("interrupt", event, options));
      return event === undefined
        ? posted.catch((error: unknown) => haltUnstored(client, agent, error))
        : posted;
    },
    ask: ask as AgentHandle["ask"],
    async setMetadata(patch) {
      readRequest(z.record(z.string(), z.unknown()), patch);
      const { status, text } = await ask({ metadata: patch });
      if (status !== "answered") throw new SafepointError("invalid_event", text);
    },
    async partial(text, options) {
      const source = readRequest(eventSchema.shape.source.optional(), options?.source)?.type;
      if (readRequest(partialSchema, text).trim())
        await command(client, agent, { command: "partial", text, source });
    },
    heard: async (part) => command(client, agent, { command: "heard", ...readRequest(heardSchema, part) }),
    status: async () => (await client.inspectWhole(agent)).status,
    history: async (options = {}) =>
      readHistory(
        client.bus,
        agent,
        readRequest(historyOptionsSchema, options),
        async () => (await client.inspect(agent)).status.calls,
      ),
    export: () => exportAgent(client, agent),
    delete: async () => deleteAgent(client, agent),
    resume: async () => command(client, agent, { command: "resume" }),
    reset: async () => haltAnd(client, agent, { command: "reset" }),
    rewind: async (options) => rewind(client, agent, options),
    async fork(options) {
      const { name, before } = readRequest(forkSchema, options);
      const copy = handleOf({ kind: address.kind, name });
      await fork(client, agent, { to: keyOf(copy.address), before, limits });
      return copy;
    },
    seed: async (options) => seed(client, agent, { options, limits }),
    approve: async (decision) => approve(client, agent, readRequest(approvalSchema, decision)),
    async command(plugin, name, body = null) {
      const given = readRequest(pluginRequestSchema, {
        plugin: Object(plugin).name ?? plugin,
        name,
        body: JSON.parse(writeJson(body) ?? "null"),
      });
      if (Buffer.byteLength(writeJson(given.body)) > limits.eventBytes)
        throw new SafepointError(
          "invalid_request",
          `A command's body may take ${limits.eventBytes} bytes (limits.eventBytes).`,
        );
      await command(client, agent, { command: given.name, plugin: given.plugin, body: given.body });
    },
    query: async (plugin, name, body = null) => query(client, agent, { plugin, name, body }),
    async keepSecret(secret) {
      const { id, value } = readRequest(secretSchema, secret);
      return giveSecret(client, agent, { task: id, value });
    },
    async open(file) {
      const bytes = await client.bus.getBlob(agent, readRequest(fileSchema, file).blob);
      if (!bytes) throw new SafepointError("invalid_request", "The agent has no file with that blob.");
      return bytes;
    },
    outputs({ after, signal, onCaughtUp } = {}) {
      readRequest(rangeSchema, { after });
      const abort = (): void => feed.abort();
      const onEnd = (): void => signal?.removeEventListener("abort", abort);
      const feed = client.follow(agent, { after, deltas: true, onCaughtUp, onEnd });
      if (signal?.aborted) abort();
      else signal?.addEventListener("abort", abort);
      return feed;
    },
  };
  return handle as AgentHandle;
}
