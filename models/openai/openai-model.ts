import type { Model, ModelReply, ModelRequest } from "../../actors/index.ts";
import { endpointModel } from "../shared/endpoint.ts";
import { streamEvents } from "../shared/event-stream.ts";
import { providerOf } from "../shared/openai-client.ts";
import { Quirks } from "../shared/quirks.ts";
import { sendContinued } from "./continuation.ts";
import { type OpenaiModelOptions, type Settings, settingsOf } from "./options.ts";
import { OutputBound } from "./output-bound.ts";
import { ReplyAssembler } from "./reply-assembler.ts";
import { bodyWriter, type RequestBody } from "./request-body.ts";
import { quirksOf } from "./server-quirks.ts";

export type { OpenaiModelOptions };

/**
 * A model on any server that speaks streaming Chat Completions. For OpenAI's own, use `responsesModel`.
 * Make it once and share it: the concurrency limit belongs to the object.
 *
 * `params` cannot set `model`, `messages`, `tools`, `stream`, `stream_options` or `n`.
 *
 * @example
 * const model = openaiModel({ client: new OpenAI(), model: "large-model", params: { temperature: 0 } });
 */
export function openaiModel(options: OpenaiModelOptions): Model {
  const settings = settingsOf(options);
  const writeBody = bodyWriter(settings);
  const bound = new OutputBound(settings);
  const quirks = new Quirks(quirksOf(settings));
  const post = (body: RequestBody, request: ModelRequest): Promise<ModelReply> =>
    bound.send(body, request.maxTokens, (bounded) =>
      quirks.send(bounded, (final) => stream(final, request, settings)),
    );

  return endpointModel({ ...settings, provider: providerOf(settings.client) }, (request) =>
    sendContinued(request, { continuation: settings.continuation, writeBody, post }),
  );
}

async function stream(body: RequestBody, request: ModelRequest, settings: Settings): Promise<ModelReply> {
  const reply = new ReplyAssembler(request);
  const done = await streamEvents(
    {
      send: (options) => settings.client.chat.completions.create(body as never, options),
      take(chunk) {
        reply.add(chunk);
        // An error may come even after the finish.
        return false;
      },
    },
    request,
  );
  return reply.finish(settings, done);
}
