import type { ModelReply, ModelRequest } from "../../actors/index.ts";
import { streamEvents } from "../shared/event-stream.ts";
import type { Settings } from "./options.ts";
import type { RequestBody } from "./request-body.ts";
import { ResponseAssembler } from "./response-assembler.ts";

/** Sends one request over HTTP. It rejects with a `Failure`, or with the signal's reason. */
export async function overHttp(
  body: RequestBody,
  request: ModelRequest,
  settings: Settings,
): Promise<ModelReply> {
  const response = new ResponseAssembler(request);
  await streamEvents(
    {
      send: (options) => settings.client.responses.create({ ...body, stream: true } as never, options),
      take: (event) => response.add(event),
    },
    request,
  );
  const reply = response.finish(settings.origin);
  // llama.cpp says "completed" at the output limit.
  const isAtLimit = (reply.usage?.outputTokens ?? 0) >= Number(body.max_output_tokens);
  return isAtLimit ? { ...reply, truncated: true } : reply;
}
