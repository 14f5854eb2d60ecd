import PQueue from "p-queue";
import type { Model, ModelReply, ModelRequest } from "../model.ts";
import { attempt } from "./attempt.ts";
import { keepErrorBodies } from "./error-body.ts";
import { Failure } from "./failure.ts";
import { type OpenaiModelOptions, type Settings, settingsOf } from "./options.ts";
import { bodyWriter } from "./request-body.ts";
import { withRetries } from "./retry.ts";

export type { OpenaiModelOptions };

/**
 * A model on OpenAI, Azure or any server that speaks streaming Chat Completions. Make it once and
 * share it: the concurrency limit belongs to the object.
 *
 * @example
 * const model = openaiModel({ client: new OpenAI(), model: "large-model", params: { temperature: 0 } });
 */
export function openaiModel(options: OpenaiModelOptions): Model {
  const settings = settingsOf(options);
  const writeBody = bodyWriter(settings);
  const mainLane = new PQueue({ concurrency: settings.concurrency });
  const routerLane = new PQueue({ concurrency: settings.concurrency });
  const aheadLane = new PQueue({ concurrency: settings.concurrency });
  let takesStreamOptions = true;
  keepErrorBodies(settings.client);

  /** Most servers report usage only when asked. Mistral's refuses the question, and reports it anyway. */
  async function send(request: ModelRequest): Promise<ModelReply> {
    const body = writeBody(request);
    if (takesStreamOptions) {
      try {
        return await attempt({ ...body, stream_options: { include_usage: true } }, request, settings);
      } catch (thrown) {
        if (!refusesStreamOptions(thrown)) throw thrown;
      }
    }
    const reply = await attempt(body, request, settings);
    // Only now is it certain: an error about something else may quote the whole request.
    takesStreamOptions = false;
    return reply;
  }

  return {
    about: describe(settings),
    generate(request) {
      const lane =
        request.purpose === "router" ? routerLane : request.purpose === "ahead" ? aheadLane : mainLane;
      const slot = { signal: request.signal, priority: request.purpose === "side" ? 1 : 0 };
      return withRetries(() => lane.add(() => send(request), slot), request, settings);
    },
  };
}

/** Any compatible server counts as `openai`: the conventions name the API, and the address tells them apart. */
function describe({ client, model }: Settings): Model["about"] {
  const { hostname, port, protocol } = new URL(client.baseURL);
  return {
    provider: "apiVersion" in client ? "azure.ai.openai" : "openai",
    name: model,
    server: {
      address: hostname.replace(/^\[|\]$/g, ""),
      port: Number(port || (protocol === "https:" ? 443 : 80)),
    },
  };
}

function refusesStreamOptions(thrown: unknown): boolean {
  // A failure with headers came as an HTTP status, so no text has been streamed that would now be void.
  if (!(thrown instanceof Failure && thrown.kind === "rejected" && thrown.headers)) return false;
  return /stream_options|include_usage/.test(thrown.message);
}
