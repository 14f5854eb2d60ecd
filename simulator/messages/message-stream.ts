import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import type { ModelReply } from "../../actors/model.ts";
import type { Usage } from "../../machines/message.ts";
import { roughTokens } from "../serving.ts";
import type { WireError } from "../wire-response.ts";
import type { Body } from "./schema.ts";
import type { Signer } from "./signer.ts";

const ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  404: "not_found_error",
  408: "timeout_error",
  413: "request_too_large",
  429: "rate_limit_error",
};

/** Sends an error as the API does: by its status, or as an event once the stream has begun. */
export function sendError(http: ServerResponse, { status, code, message }: WireError): void {
  const words = code === "context_length_exceeded" ? `prompt is too long: ${message}` : message;
  const json = JSON.stringify({
    type: "error",
    error: { type: ERROR_TYPES[status] ?? "api_error", message: words },
  });
  if (http.headersSent) http.end(`event: error\ndata: ${json}\n\n`);
  else http.writeHead(status, { "content-type": "application/json" }).end(json);
}

type Prose = "text" | "thinking";
type Context = { body: Body; signer: Signer; input: Omit<Usage, "outputTokens"> };

/** Writes one message as the API does. The status waits for the first block, so an early error can set it. */
export class MessageStream {
  readonly #http: ServerResponse;
  readonly #context: Context;
  readonly #streamed = { text: 0, thinking: 0 };
  readonly #held: string[] = [];
  #index = -1;
  #open: { type: Prose; content: string } | undefined;

  constructor(http: ServerResponse, context: Context) {
    this.#http = http;
    this.#context = context;
  }

  /** Text waits for the end of the tick, so that a model that gives its whole reply at once has its reasoning first. */
  text(piece: string): void {
    if (this.#held.push(piece) === 1) setImmediate(() => this.#flush());
  }

  thinking(piece: string): void {
    this.#write("thinking", piece);
  }

  /** Text cannot be taken back on the wire, so a response that has sent some is cut off. */
  retract(): void {
    this.#held.length = 0;
    if (this.#http.headersSent) this.#http.destroy();
  }

  fail(error: WireError): void {
    this.#flush();
    sendError(this.#http, error);
  }

  #flush(): void {
    for (const piece of this.#held.splice(0)) this.#write("text", piece);
  }

  #write(type: Prose, piece: string): void {
    if (!piece || this.#http.writableEnded) return;
    const open = this.#open?.type === type ? this.#open : this.#openProse(type);
    open.content += piece;
    this.#streamed[type] += piece.length;
    this.#delta({ type: `${type}_delta`, [type]: piece });
  }

  finish(reply: ModelReply): void {
    const { text, reasoning = "", calls, truncated } = reply;
    this.thinking(reasoning.slice(this.#streamed.thinking));
    this.#flush();
    this.#write("text", text.slice(this.#streamed.text));
    for (const { name, arguments: input } of calls) {
      this.#start({
        type: "tool_use",
        id: `toolu_${randomUUID()}`,
        name,
        input: {},
        caller: { type: "direct" },
      });
      // A call with no input streams no JSON.
      for (const partial_json of ["", ...(input === "{}" ? [] : (input.match(/.{1,8}/gsu) ?? []))])
        this.#delta({ type: "input_json_delta", partial_json });
      this.#send("content_block_stop", { index: this.#index });
    }
    this.#closeProse();
    const stop_reason = truncated ? "max_tokens" : calls.length > 0 ? "tool_use" : "end_turn";
    const usage = usageOf(reply.usage ?? { ...this.#context.input, outputTokens: roughTokens(reply) });
    this.#send("message_delta", { delta: { stop_reason, stop_sequence: null }, usage });
    this.#send("message_stop");
    this.#http.end();
  }

  #openProse(type: Prose): { type: Prose; content: string } {
    this.#start({ type, [type]: "", ...(type === "thinking" && { signature: "" }) });
    this.#open = { type, content: "" };
    return this.#open;
  }

  #closeProse(): void {
    if (!this.#open) return;
    const { type, content } = this.#open;
    const { signer } = this.#context;
    this.#open = undefined;
    if (type === "thinking") this.#delta({ type: "signature_delta", signature: signer.sign(content) });
    // A blank block cannot be sent back.
    else if (content.trim()) signer.pass("assistant", { type, text: content });
    this.#send("content_block_stop", { index: this.#index });
  }

  #start(content_block: { type: string; [field: string]: unknown }): void {
    // With a budget, a message always begins with thinking.
    const mustThink = this.#index < 0 && this.#context.body.thinking?.type === "enabled";
    if (mustThink && content_block.type !== "thinking") this.#openProse("thinking");
    this.#closeProse();
    this.#send("content_block_start", { index: ++this.#index, content_block });
  }

  #delta(delta: object): void {
    this.#send("content_block_delta", { index: this.#index, delta });
  }

  #send(type: string, fields: object = {}): void {
    if (!this.#http.headersSent) {
      const { body, input } = this.#context;
      this.#http.writeHead(200, { "content-type": "text/event-stream" });
      const usage = usageOf({ ...input, outputTokens: 1 });
      const message = { id: `msg_${randomUUID()}`, type: "message", role: "assistant", model: body.model };
      this.#send("message_start", { message: { ...message, content: [], stop_reason: null, usage } });
      this.#send("ping");
    }
    this.#http.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  }
}

const usageOf = ({
  inputTokens,
  outputTokens,
  cachedTokens = 0,
  cacheWriteTokens = 0,
  reasoningTokens,
}: Usage) => ({
  input_tokens: inputTokens - cachedTokens - cacheWriteTokens,
  cache_read_input_tokens: cachedTokens,
  cache_creation_input_tokens: cacheWriteTokens,
  output_tokens: outputTokens,
  output_tokens_details: reasoningTokens === undefined ? null : { thinking_tokens: reasoningTokens },
});
