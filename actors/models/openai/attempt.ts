import { createParser } from "eventsource-parser";
import type { ModelReply, ModelRequest } from "../model.ts";
import { errorBodyOf } from "./error-body.ts";
import { bodyFailure, Failure, requestFailure, streamedFailure } from "./failure.ts";
import { IdleTimer } from "./idle-timer.ts";
import { parseObject } from "./json.ts";
import type { Settings } from "./options.ts";
import { ReplyAssembler } from "./reply-assembler.ts";
import type { RequestBody } from "./request-body.ts";

/** After `[DONE]`, how long to wait for the body's end, which lets the connection be used again. */
const LINGER_MS = 1000;
const LONGEST_PREAMBLE = 16_384;

/** Sends one request and reads its whole stream. Rejects with a `Failure`, or with the signal's reason. */
export async function attempt(
  body: RequestBody,
  request: ModelRequest,
  settings: Settings,
): Promise<ModelReply> {
  const { client, idleTimeoutMs } = settings;
  request.signal.throwIfAborted();
  // The client gets a signal of its own, because openai 6 never removes its listener.
  const controller = new AbortController();
  const { signal } = controller;
  const abort = (): void => controller.abort(request.signal.reason);
  const idle = new IdleTimer(request.clock, () => {
    controller.abort(new Failure("silent", { detail: `nothing came for ${idleTimeoutMs} ms` }));
  });
  request.signal.addEventListener("abort", abort);
  idle.start(idleTimeoutMs);
  try {
    const response = await client.chat.completions
      .create(body, { signal, maxRetries: 0 })
      .asResponse()
      .catch((thrown) => Promise.reject(requestFailure(thrown, errorBodyOf(thrown))));
    idle.touch();
    const reply = new ReplyAssembler(request);
    return reply.finish(settings, await readStream(response, { reply, idle, signal }));
  } catch (thrown) {
    // This closes the connection, and keeps an earlier abort's reason, which is the real cause.
    controller.abort(thrown);
    throw signal.reason;
  } finally {
    idle.stop();
    request.signal.removeEventListener("abort", abort);
  }
}

/** Feeds each chunk to `reply`, and resolves to whether the stream ended with `[DONE]`. */
async function readStream(
  response: Response,
  { reply, idle, signal }: { reply: ReplyAssembler; idle: IdleTimer; signal: AbortSignal },
): Promise<boolean> {
  let chunks = 0;
  let done = false;
  const parser = createParser({
    onEvent({ event, data }) {
      // One read can hold many chunks, and `onText` may have aborted the call at the last of them.
      signal.throwIfAborted();
      if (done || !data) return;
      if (data.startsWith("[DONE]")) {
        done = true;
        return idle.start(LINGER_MS);
      }
      const chunk = parseObject(data);
      if (event === "error") throw streamedFailure(chunk ?? data);
      if (!chunk) throw new Failure("cut", { detail: "a chunk is not JSON" });
      chunks++;
      reply.add(chunk);
    },
    onError({ field, value = "" }) {
      // Older llama.cpp sends its errors in a field that is no part of SSE.
      const error = field === "error" && parseObject(value);
      if (error) throw streamedFailure(error);
    },
  });

  const reader = response.body?.getReader();
  const decoder = new TextDecoder();
  let preamble = "";
  while (reader) {
    let bytes: Uint8Array | undefined;
    try {
      bytes = (await reader.read()).value;
    } catch (thrown) {
      if (!done) throw bodyFailure(thrown);
    }
    if (!bytes) break;
    const text = decoder.decode(bytes, { stream: true });
    const before = chunks;
    parser.feed(text);
    // Only a chunk is progress: a gateway goes on sending comments for a model that has hung.
    if (chunks > before) idle.touch();
    else if (chunks === 0 && preamble.length < LONGEST_PREAMBLE) preamble += text;
  }
  // Some servers leave out the blank line after their last event.
  if (!done) parser.feed("\n\n");
  if (chunks === 0) throw streamlessFailure(response, preamble);
  return done;
}

/** Judged by the body first, as some servers stream under the wrong content type. */
function streamlessFailure(response: Response, body: string): Failure {
  const json = parseObject(body);
  if (json?.error || json?.object === "error") return streamedFailure(json);
  const type = response.headers.get("content-type") ?? "no content type";
  if (type.includes("text/event-stream")) return new Failure("cut", { detail: "the stream was empty" });
  return new Failure("notStream", { detail: `${response.status} with ${type}` });
}
