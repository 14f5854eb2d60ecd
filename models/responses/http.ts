import type { Model, ModelReply, ModelRequest } from "../../actors/index.ts";
import { streamEvents } from "../shared/event-stream.ts";
import { Quirks } from "../shared/quirks.ts";
import type { Settings } from "./options.ts";
import { bodyOf, type RequestBody, withEncryptedReasoning } from "./request-body.ts";
import { ResponseAssembler } from "./response-assembler.ts";

/** Makes attempts over HTTP. Each rejects with a `Failure`, or with the signal's reason. */
export function overHttp(settings: Settings): Model["generate"] {
  // OpenAI refuses to be asked for encrypted reasoning if the model does not reason.
  const sign = /encrypted.content.{0,40}not supported|\binclude\b/i;
  const quirks = new Quirks([{ on: true, sign, apply: withEncryptedReasoning }]);
  return (request) =>
    quirks.send({ ...bodyOf(request, settings), stream: true }, (body) => stream(body, request, settings));
}

async function stream(body: RequestBody, request: ModelRequest, settings: Settings): Promise<ModelReply> {
  const response = new ResponseAssembler(request);
  await streamEvents(
    {
      send: (options) => settings.client.responses.create(body as never, options),
      take: (event) => response.add(event),
    },
    request,
  );
  const reply = response.finish(settings.origin);
  // llama.cpp says "completed" at the output limit.
  const isAtLimit = (reply.usage?.outputTokens ?? 0) >= Number(body.max_output_tokens);
  return isAtLimit ? { ...reply, truncated: true } : reply;
}
