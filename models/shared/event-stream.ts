import { createParser } from "eventsource-parser";
import type { ModelRequest } from "../../actors/index.ts";
import { Failure } from "./failure.ts";
import { type JsonObject, parseObject } from "./json.ts";
import { bodyFailure, streamedFailure, thrownFailure } from "./server-errors.ts";

/** After the last event, how long to wait for the body's end, which lets the connection be used again. */
const LINGER_MS = 1000;
const LONGEST_PREAMBLE = 16_384;

/** Makes the client's call, with these options. */
export type Send = (options: { signal: AbortSignal; maxRetries: 0 }) => { asResponse(): Promise<Response> };

/** Takes each chunk, and says whether it was the last. It throws a `Failure` for one whose `type` is `error`. */
type Take = (chunk: JsonObject) => boolean;

/**
 * Sends one request and reads its whole stream. Resolves to whether that marked its end, with `[DONE]` or
 * a last chunk. Rejects with a `Failure`, or with the signal's reason.
 */
export async function streamEvents(
  { send, take }: { send: Send; take: Take },
  request: ModelRequest,
): Promise<boolean> {
  const { signal, clock } = request;
  signal.throwIfAborted();
  const response = await send({ signal, maxRetries: 0 })
    .asResponse()
    .catch((thrown) => Promise.reject(thrownFailure(thrown)));
  request.onChunk?.();
  const reader = response.body?.getReader();
  const close = (): void => void reader?.cancel().catch(() => {});
  let stopLingering: (() => void) | undefined;
  const onEnd = (): void => {
    stopLingering = clock.after(LINGER_MS, close);
  };
  try {
    return await readStream(response, { reader, take, onEnd, request });
  } catch (thrown) {
    close();
    throw thrown;
  } finally {
    stopLingering?.();
  }
}

interface Reading {
  reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  take: Take;
  onEnd(): void;
  request: ModelRequest;
}

async function readStream(response: Response, { reader, take, onEnd, request }: Reading): Promise<boolean> {
  const { signal } = request;
  let chunks = 0;
  let done = false;
  const end = (): void => {
    done = true;
    onEnd();
  };
  const parser = createParser({
    onEvent({ event, data }) {
      // One read can hold many chunks, and `onText` may have aborted the call at the last of them.
      signal.throwIfAborted();
      if (done || !data) return;
      if (data.startsWith("[DONE]")) return end();
      const chunk = parseObject(data);
      if (event === "error" && chunk?.type !== "error") throw streamedFailure(chunk ?? data);
      if (!chunk) throw new Failure("cut", { detail: "a chunk is not JSON" });
      // Like a comment, a ping is no progress.
      if (chunk.type === "ping") return;
      chunks++;
      if (take(chunk)) end();
    },
    onError({ field, value = "" }) {
      // Older llama.cpp sends its errors in a field that is no part of SSE.
      const error = field === "error" && parseObject(value);
      if (error) throw streamedFailure(error);
    },
  });

  const decoder = new TextDecoder();
  let preamble = "";
  for (;;) {
    let bytes: Uint8Array | undefined;
    try {
      bytes = (await reader?.read())?.value;
    } catch (thrown) {
      if (!done) throw bodyFailure(thrown);
    }
    if (!bytes) break;
    const text = decoder.decode(bytes, { stream: true });
    const before = chunks;
    parser.feed(text);
    // Only a chunk is progress: a gateway goes on sending comments for a model that has hung.
    if (chunks > before) request.onChunk?.();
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
