// What the handlers share of HTTP: who may ask, how much, and what a refusal or a stream looks like.

import { z } from "zod";
import type { AgentHandle } from "../../actors/index.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { explain, functionSchema } from "../../base/validation.ts";
import { readBody } from "../channels/webhook/receiver.ts";

/** A client may send all of a conversation each time, with its files. */
const BODY_BYTES = 32 * 2 ** 20;
const KEEP_ALIVE_MS = 15_000;

/** The options of a front end's handler. */
export interface FrontEndOptions {
  /**
   * Gives the agent of this chat, or nothing to refuse the request. It is called for every request, and is the only
   * check of who is asking. It may read the body. The client chooses `chatId`, so put the user's id in the agent's name.
   */
  agent(
    request: Request,
    chatId: string,
  ): AgentHandle<unknown> | null | undefined | Promise<AgentHandle<unknown> | null | undefined>;
  /** The largest body that a request may have. Default: 32 MiB. */
  bodyBytes?: number | undefined;
  /** Whether a message may have the file at this URL, which the model's server would fetch. Default: none may. */
  allowFileUrl?: ((url: URL) => boolean) | undefined;
  /** Gets each error that the browser is not told the cause of. Default: it is printed. */
  onError?: ((error: unknown) => void) | undefined;
}

export const frontEndOptionsSchema = z.strictObject({
  agent: functionSchema,
  bodyBytes: z.int().positive().optional(),
  allowFileUrl: functionSchema.optional(),
  onError: functionSchema.optional(),
});

/** The id of a chat or of a message. Some apps number theirs. */
export const idSchema = z.preprocess(
  (id) => (Number.isSafeInteger(id) ? String(id) : id),
  z.string().min(1).max(256),
);

/** A fault of the request. Its message goes to the browser. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** What the browser may be told of an error. Any that is not the request's fault goes to `onError`. */
export function refusalOf(error: unknown, { onError = print }: Pick<FrontEndOptions, "onError">): Refusal {
  if (error instanceof Refusal) return error;
  const code = error instanceof SafepointError ? error.code : "";
  if (code === "invalid_address") return new Refusal(400, "That cannot be the id of a chat.");
  if (code === "invalid_event") return new Refusal(400, messageOf(error));
  onError(error);
  return code === "closed" || code.startsWith("bus_")
    ? new Refusal(503, "The service is not available. Try again in a moment.")
    : new Refusal(500, "Something went wrong on the server.");
}

const print = (error: unknown): void => console.error(`safepoint: ${messageOf(error)}`);

/** Makes a `fetch` handler, which answers in plain text for whatever `respond` throws. */
export function fetchHandler(
  options: FrontEndOptions,
  respond: (request: Request) => Promise<Response>,
): (request: Request) => Promise<Response> {
  return (request) =>
    respond(request).catch((error: unknown) => {
      const { status, message } = refusalOf(error, request.signal.aborted ? { onError() {} } : options);
      const headers = { "content-type": "text/plain; charset=utf-8", ...PRIVATE };
      return new Response(message, { status, headers });
    });
}

export const PRIVATE = { "cache-control": "no-store", "x-content-type-options": "nosniff" };

export async function authorise(
  options: FrontEndOptions,
  request: Request,
  chatId: string,
): Promise<AgentHandle> {
  const agent = await options.agent(request, chatId);
  if (!agent) throw new Refusal(403, "You may not use this chat.");
  return agent as AgentHandle;
}

/** Authorises a request to `{api}/{chatId}/…`. `segment` is the chat's id, as the path has it. */
export function authoriseByPath(
  options: FrontEndOptions,
  request: Request,
  segment: string,
): Promise<AgentHandle> {
  return authorise(options, request, check(idSchema, decodeChatId(segment)));
}

function decodeChatId(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new Refusal(400, "The chat's id is not encoded as a part of a URL.");
  }
}

/** `{api}/{chatId}`, for a request that was posted to `{api}`. */
export const chatPathOf = ({ url }: Request, chatId: string): string =>
  `${new URL(url).pathname.replace(/\/$/, "")}/${encodeURIComponent(chatId.toWellFormed())}`;

export function check<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const { success, data, error } = schema.safeParse(value);
  if (!success) throw new Refusal(400, `Bad request. ${explain(error)}`);
  return data;
}

/**
 * Reads a JSON body, and gives a copy of the request whose body the app can still read. Another site's page cannot
 * send this content type without the server's consent, so it cannot act with the user's cookies.
 */
export async function readJson<Schema extends z.ZodType>(
  request: Request,
  schema: Schema,
  { bodyBytes = BODY_BYTES }: Pick<FrontEndOptions, "bodyBytes">,
): Promise<{ body: z.output<Schema>; request: Request }> {
  if (!/^application\/json\s*(;|,|$)/i.test(request.headers.get("content-type") ?? ""))
    throw new Refusal(415, "The content type must be application/json.");
  const bytes = await readBody(request, bodyBytes);
  if (bytes instanceof Response) throw new Refusal(bytes.status, await bytes.text());
  const text = new TextDecoder().decode(bytes);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw new Refusal(400, "The body must be JSON.");
  }
  const { url, method, headers, signal } = request;
  return { body: check(schema, json), request: new Request(url, { method, headers, signal, body: text }) };
}

/**
 * Server-sent events: a string as it is, and anything else as JSON. The signal that `produce` gets aborts when the
 * client goes away. If it throws, the last event is what `failure` makes of that.
 */
export function eventStream(
  request: Request,
  options: {
    produce(signal: AbortSignal): AsyncIterable<object | string>;
    failure(error: unknown): object;
    headers?: Record<string, string>;
  },
): Response {
  const closed = new AbortController();
  const signal = AbortSignal.any([request.signal, closed.signal]);
  const events = options.produce(signal)[Symbol.asyncIterator]();
  const encoder = new TextEncoder();
  const frame = (event: object | string): Uint8Array =>
    encoder.encode(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  let keepAlive: NodeJS.Timeout;
  const end = (): void => {
    clearInterval(keepAlive);
    closed.abort();
    events.return?.().catch(() => {});
  };
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      // The first comment makes servers and proxies send the headers.
      const comment = (): void => controller.enqueue(encoder.encode(":\n\n"));
      comment();
      keepAlive = setInterval(() => (signal.aborted ? end() : comment()), KEEP_ALIVE_MS).unref();
    },
    async pull(controller) {
      const next = await events.next().catch((error: unknown) => ({ done: true as const, error }));
      if (closed.signal.aborted) return;
      if (!next.done) return controller.enqueue(frame(next.value));
      if ("error" in next && !signal.aborted) controller.enqueue(frame(options.failure(next.error)));
      end();
      controller.close();
    },
    cancel: end,
  });
  const headers = {
    ...PRIVATE,
    "content-type": "text/event-stream",
    "cache-control": "no-store, no-transform",
    "x-accel-buffering": "no",
    ...options.headers,
  };
  return new Response(body, { headers });
}
