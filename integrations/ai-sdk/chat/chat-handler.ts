import { z } from "zod";
import type { AgentHandle } from "../../../actors/index.ts";
import { readOptions } from "../../../base/validation.ts";
import { decide, type Submission, submit } from "../../front-end/actions.ts";
import { FILE_PATH, fileResponse } from "../../front-end/files.ts";
import {
  authorise,
  authoriseByPath,
  chatPathOf,
  check,
  eventStream,
  type FrontEndOptions,
  fetchHandler,
  frontEndOptionsSchema,
  PRIVATE,
  Refusal,
  readJson,
  refusalOf,
} from "../../front-end/http.ts";
import { openReply, type Reply, replyUnderWay } from "../../front-end/reply.ts";
import { readConversation, watch } from "../../front-end/watch.ts";
import { ChunkWriter } from "../browser/chunk-writer.ts";
import type { UiChunk } from "../browser/protocol.ts";
import { chatBodySchema, type Decisions, readChatRequest } from "./chat-request.ts";
import { liveEvents, messagesOf, stateOf } from "./live-events.ts";
import { uiConverter } from "./ui-message.ts";

/** The options of `chatHandler`. */
export interface ChatHandlerOptions extends FrontEndOptions {}

const READ_PATH = /\/([^/]+)\/(stream|events|messages)\/?$/;
const querySchema = z.object({ limit: z.coerce.number().int().min(1).max(10_000).optional() });

interface Stream {
  request: Request;
  /** `{api}/{chatId}`. */
  path: string;
  options: ChatHandlerOptions;
  /** As for `ChunkWriter`. */
  known?: string[];
}

/**
 * A `fetch` handler for the AI SDK's `useChat`, versions 6 and 7. Give it the requests to one path, and all below that.
 *
 * | Route | Gives |
 * |---|---|
 * | `POST {api}` | the reply as a UI message stream. With `{ id, trigger: "stop" }` it halts the agent |
 * | `GET {api}/{chatId}/stream` | the reply that is under way, or 204 |
 * | `GET {api}/{chatId}/messages?limit=` | `{ messages, state }`. `limit` counts entries of `history()`: 200 by default, at most 10,000 |
 * | `GET {api}/{chatId}/events?limit=` | the same and then each change, for `AgentTransport` |
 * | `GET {api}/{chatId}/files/{blob}` | a stored file. PNG, JPEG, GIF and WebP are shown, and any other is a download |
 *
 * A turn is one assistant message, until it reads a further message from the user and goes on in a new one. A call that
 * goes on as a task has the output `{ background: true }` until it ends. An `<img>` sends cookies but none of your
 * headers, so `agent` needs a cookie to authorise it.
 *
 * @example
 * const handler = chatHandler({
 *   async agent(request, chatId) {
 *     const user = await signedInUser(request);
 *     return user && runtime.agent("assistant", `${user.id}:${chatId}`);
 *   },
 * });
 */
export function chatHandler(options: ChatHandlerOptions): (request: Request) => Promise<Response> {
  readOptions("chatHandler", frontEndOptionsSchema, options);
  return fetchHandler(options, async (request) => {
    if (request.method === "POST") return post(request, options);
    if (request.method === "GET") return get(request, options);
    return new Response("Use GET or POST.", { status: 405, headers: { allow: "GET, POST" } });
  });
}

async function post(given: Request, options: ChatHandlerOptions): Promise<Response> {
  const { body, request } = await readJson(given, chatBodySchema, options);
  const agent = await authorise(options, request, body.id);
  const asked = body.trigger === "stop" ? undefined : readChatRequest(body);
  if (!asked || body.stream === false)
    return Response.json(await act(agent, asked, options), { status: 202 });

  const stream = { request: given, path: chatPathOf(request, body.id), options };
  if (!("decisions" in asked))
    return respond(await openReply(agent, { limit: 1, act: () => submit(agent, asked, options) }), stream);
  const follow = await openReply(agent, {
    async act(conversation) {
      const home = asked.decisions.map(({ callId }) => conversation.homeOf(callId)).find(Boolean);
      if (!home) throw new Refusal(409, "That call is not waiting for approval.");
      return { id: home.id, exists: true, decided: await decide(agent, asked.decisions) };
    },
  });
  return respond(follow, { ...stream, known: asked.known });
}

/** Carries out a post from the transport, which hears what comes of it by `events`. */
async function act(
  agent: AgentHandle,
  asked: Submission | Decisions | undefined,
  options: ChatHandlerOptions,
): Promise<{ replaces?: number | undefined }> {
  if (!asked) await agent.interrupt();
  else if ("decisions" in asked) await decide(agent, asked.decisions);
  else return { replaces: (await submit(agent, asked, options)).replaces };
  return {};
}

async function get(request: Request, options: ChatHandlerOptions): Promise<Response> {
  const { pathname, searchParams } = new URL(request.url);
  const file = FILE_PATH.exec(pathname);
  const match = file ?? READ_PATH.exec(pathname);
  if (!match) throw new Refusal(404, "There is nothing at this path.");
  const [, segment = "", what = ""] = match;
  const agent = await authoriseByPath(options, request, segment);
  if (file) return fileResponse(agent, what, request);

  const path = `${pathname.slice(0, match.index)}/${segment}`;
  const { limit } = check(querySchema, Object.fromEntries(searchParams));
  if (what === "events") {
    return eventStream(request, {
      produce: (signal) => liveEvents(watch(agent, { signal, limit }), uiConverter(path)),
      failure: (error) => ({ error: refusalOf(error, options).message }),
    });
  }
  if (what === "messages") {
    const conversation = await readConversation(agent, { signal: request.signal, limit });
    const messages = messagesOf(conversation, uiConverter(path));
    return Response.json({ messages, state: stateOf(conversation) }, { headers: PRIVATE });
  }
  const follow = await openReply(agent, { act: async (conversation) => replyUnderWay(conversation) });
  return respond(follow, { request, path, options });
}

/** Streams a reply as one assistant message. With none, it tells a client that resumes that nothing runs. */
function respond(
  follow: ((signal: AbortSignal) => AsyncIterable<Reply>) | undefined,
  { request, path, options, known }: Stream,
): Response {
  if (!follow) return new Response(null, { status: 204, headers: PRIVATE });
  const convert = uiConverter(path);
  const writer = new ChunkWriter(known);

  async function* chunksOf(replies: AsyncIterable<Reply>): AsyncGenerator<UiChunk | string> {
    for await (const { messages, state, error = "" } of replies) {
      yield* writer.write(messages.map(convert));
      if (state === "running") continue;
      if (state === "failed") yield { type: "error", errorText: error };
      else if (state === "stopped") yield { type: "abort" };
      else yield { type: "finish", finishReason: state === "approval" ? "tool-calls" : "stop" };
    }
    yield "[DONE]";
  }

  return eventStream(request, {
    produce: (signal) => chunksOf(follow(signal)),
    failure: (error) => ({ type: "error", errorText: refusalOf(error, options).message }),
    headers: { "x-vercel-ai-ui-message-stream": "v1" },
  });
}
