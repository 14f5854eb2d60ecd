import type { Model, ModelReply } from "../../actors/index.ts";
import { endpointModel } from "../shared/endpoint.ts";
import { providerOf } from "../shared/openai-client.ts";
import { Quirks } from "../shared/quirks.ts";
import { overHttp } from "./http.ts";
import { type ResponsesModelOptions, settingsOf } from "./options.ts";
import { bodyOf, ENCRYPTED_REASONING, type RequestBody } from "./request-body.ts";
import { Steering } from "./steering.ts";

export type { ResponsesModelOptions };

/**
 * A model on the Responses API. It stores nothing on the server, and carries reasoning from call to call.
 * Make it once and share it: the concurrency limit and the connections belong to the object.
 *
 * `params` cannot set `model`, `instructions`, `input`, `tools`, `stream`, `type`, `stream_id`, `store`,
 * `previous_response_id`, `conversation` or `background`.
 *
 * @example
 * const model = responsesModel({ client: new OpenAI(), model: "large-model", asyncTools: true, steer: true });
 */
export function responsesModel(options: ResponsesModelOptions): Model {
  const settings = settingsOf(options);
  const quirks = new Quirks([ENCRYPTED_REASONING]);
  const sockets = settings.steer ? new Steering(settings) : undefined;
  return endpointModel({ ...settings, provider: providerOf(settings.client) }, async (request) => {
    const steering = request.purpose === "turn" ? sockets : undefined;
    const send = async (body: RequestBody): Promise<ModelReply> =>
      (steering && (await steering.create(body, request))) ?? overHttp(body, request, settings);
    return (steering && (await steering.steer(request))) ?? quirks.send(bodyOf(request, settings), send);
  });
}
