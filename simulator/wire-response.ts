import type { ServerResponse } from "node:http";
import type { ModelReply } from "../actors/model.ts";
import type { Usage } from "../machines/message.ts";
import { signature } from "./reasoning-ledger.ts";

export interface WireError {
  status: number;
  message: string;
  code?: string;
}

/** Writes one answer as OpenAI does. The status waits for the first chunk, so an early error can set it. */
export class WireResponse {
  readonly #http: ServerResponse;
  #streamed = 0;
  #reasoned = 0;

  constructor(http: ServerResponse) {
    this.#http = http;
  }

  text(content: string): void {
    this.#streamed += content.length;
    if (content) this.#delta({ content });
  }

  reasoning(piece: string): void {
    this.#reasoned += piece.length;
    if (piece) this.#delta({ reasoning_content: piece });
  }

  /** Text cannot be taken back on the wire, so a response that has sent some is cut off. */
  retract(): void {
    if (this.#http.headersSent) this.#http.destroy();
  }

  finish({ text, reasoning, calls, truncated }: ModelReply, usage: Usage | undefined): void {
    this.reasoning(reasoning?.slice(this.#reasoned) ?? "");
    this.text(text.slice(this.#streamed));
    for (const [index, call] of calls.entries()) {
      // These ids repeat in each reply, as Kimi's do, so a client that replays them is refused.
      const head = {
        index,
        id: `call_${index}`,
        type: "function",
        extra_content: signature(reasoning, index),
      };
      this.#delta({ tool_calls: [{ ...head, function: { name: call.name, arguments: "" } }] });
      for (const fragment of call.arguments.match(/.{1,8}/gsu) ?? []) {
        this.#delta({ tool_calls: [{ index, function: { arguments: fragment } }] });
      }
    }
    this.#delta({}, truncated ? "length" : calls.length > 0 ? "tool_calls" : "stop");
    if (usage) this.#chunk({ choices: [], usage: wireUsage(usage) });
    this.#http.end("data: [DONE]\n\n");
  }

  fail({ status, message, code }: WireError): void {
    const type = status < 500 ? "invalid_request_error" : "server_error";
    if (this.#http.headersSent) {
      this.#chunk({ error: { message, type, code: code ?? status } });
      this.#http.end();
    } else {
      this.#http.writeHead(status, { "content-type": "application/json" });
      this.#http.end(JSON.stringify({ error: { message, type, param: null, code: code ?? null } }));
    }
  }

  #delta(delta: object, finish: string | null = null): void {
    const role = this.#http.headersSent ? undefined : "assistant";
    this.#chunk({ choices: [{ index: 0, delta: { role, ...delta }, finish_reason: finish }] });
  }

  #chunk(fields: object): void {
    if (this.#http.writableEnded) return;
    if (!this.#http.headersSent) this.#http.writeHead(200, { "content-type": "text/event-stream" });
    const chunk = { id: "chatcmpl-strict", object: "chat.completion.chunk", ...fields };
    this.#http.write(`data: ${JSON.stringify(chunk)}\n\n`);
  }
}

function wireUsage({ inputTokens, outputTokens, cachedTokens }: Usage): object {
  return {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
  };
}
