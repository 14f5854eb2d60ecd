import { z } from "zod";
import type { Clock } from "../base/clock.ts";
import { SafepointError } from "../base/error.ts";
import { isDeeperThan } from "../base/json.ts";
import { compiled, explain } from "../base/validation.ts";
import type { CancelMode } from "../machines/context.ts";
import type { ToolSpec, Usage } from "../machines/message.ts";
import { type Message, type Native, nativeSchema } from "../machines/message.ts";

/** A chat model. `openaiModel` and `scriptedModel` are two; implement it to add another provider. */
export interface Model {
  /** How spans and metrics name it. `provider` is a `gen_ai.provider.name`, such as `anthropic`. */
  readonly about?: { provider?: string; name?: string; server?: { address: string; port: number } };
  /**
   * Produces one assistant message. Many calls run at once, for many agents.
   *
   * It owns its retries, which `reliableModel` can add, and rejects only when it has given up: with a `SafepointError` whose code
   * starts with `model_`, where it knows the cause. The error's message is stored and shown, so it
   * must hold no secret. Once `request.signal` aborts it should stop at once; whatever it then
   * streams, returns or throws is ignored. Without `reliableModel`, an empty reply or a tool call
   * written as text fails the turn.
   */
  generate(request: ModelRequest): Promise<ModelReply>;
}

/** One call of a model, in no provider's format. */
export interface ModelRequest {
  /** `router` calls hold up tools, so a model must never make them wait behind the others, nor any wait behind `ahead`. */
  purpose: "turn" | "side" | "router" | "summary" | "heartbeat" | "ahead" | "plugin";
  /** The system prompt. It may be empty. */
  instructions: string;
  /** A legal transcript: each call is followed by exactly one result, in call order. */
  messages: readonly Message[];
  tools: readonly ToolSpec[];
  signal: AbortSignal;
  clock: Clock;
  /** Takes each piece of the reply's text as it arrives. */
  onText(text: string): void;
  /** Takes each piece of its reasoning. Only what comes here can be kept from a call that is interrupted. */
  onReasoning?(text: string): void;
  /** Says that an attempt failed and another follows, so all that has been streamed so far is void. */
  onRetry(): void;
  /** Takes what is known so far of this attempt's cost, so that it counts even if the attempt fails or is stopped. */
  onUsage?(usage: Partial<Usage> & { model?: string | undefined }): void;
  /** Inside `reliableModel`: says that something other than text came, such as part of a call, so the model is not idle. */
  onChunk?(): void;
  /** Another model takes the call if this one fails, so it should not wait for its server. */
  hasFallback?: boolean;
  /** Until this time on `clock`, the call should wait out a passing fault. Without one it should soon give up. */
  deadline?: number | undefined;
  /** Says that the call waits after a fault, and when it is next tried. */
  onWait?(cause: SafepointError, until: number): void;
  /** Whom the call is for. Tenants should share a busy server fairly. */
  tenant?: string | undefined;
  /** No person waits for it, so it should go after the calls that one does wait for. */
  background?: boolean | undefined;
  /**
   * A bound on the reply, with its reasoning. Router calls have one. A call that thinks ahead is aborted if it passes
   * it.
   */
  maxTokens?: number | undefined;
  /**
   * The model's own unfinished reasoning, to go on from. `notes` are those of `messages` that quote it. A model that
   * can hand reasoning back as such leaves them out, and returns all of it in the reply's `reasoning`. Any other can
   * ignore this.
   */
  resume?: { reasoning: string; notes: readonly Message[] } | undefined;
}

/** The reason with which a turn's signal aborts at an interrupt. */
export class Interruption extends Error {
  override readonly name = "AbortError";
  /**
   * After a `preempt` the work stands, and a call whose messages extend this one's is likely to follow at once.
   * If a cancel or a halt comes first, the mode changes to that.
   */
  mode: CancelMode;

  constructor(mode: CancelMode) {
    super("The model call was interrupted.");
    this.mode = mode;
  }
}

/** A model's finished message: its text, reasoning and calls. */
export interface ModelReply {
  text: string;
  reasoning?: string;
  calls: readonly ModelCall[];
  /** The reply ran into the model's output limit. */
  truncated?: boolean;
  /** Absent when the server did not say: unknown is not zero. */
  usage?: Usage;
  /** Comes back on this message in later requests. */
  native?: Native;
}

/** A call as the model wrote it. The runtime gives it an id, and checks its name and arguments. */
export interface ModelCall {
  name: string;
  /** JSON text. A call whose text does not parse is never run or replayed, and the model is told. */
  arguments: string;
  /** Comes back on this call in later requests. */
  native?: Native;
}

/** No call takes more, so a larger count is as good as none. */
const count = z.int().min(0).max(1e9);
export const usageSchema = z.object({
  inputTokens: count,
  outputTokens: count,
  cachedTokens: count.optional(),
  cacheWriteTokens: count.optional(),
  reasoningTokens: count.optional(),
});
/** How deep a schema can read depends on the stack, so one that passes here could fail as it is loaded. */
const shallowNative = z
  .custom((native) => !isDeeperThan(native, 200), "nested more than 200 levels deep")
  .pipe(nativeSchema)
  .transform((native) => structuredClone(native));
const replySchema = compiled(
  z.object({
    text: z.string(),
    reasoning: z.string().optional(),
    calls: z.array(z.object({ name: z.string(), arguments: z.string(), native: shallowNative.optional() })),
    truncated: z.boolean().optional(),
    usage: usageSchema.optional().catch(undefined),
    native: shallowNative.optional(),
  }),
);

/** A reply goes into the journal, which must stay readable whatever a model returns. */
export function readReply(reply: unknown): ModelReply {
  const { data, error } = replySchema.safeParse(reply);
  if (data) return data;
  throw new SafepointError(
    "model_failed",
    `The model returned something that is no reply. ${explain(error)}`,
  );
}
