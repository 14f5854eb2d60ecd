import type { ServerResponse } from "node:http";
import { errorObject, type Served, unknownModel, wireErrorOf } from "../serving.ts";
import type { WireError } from "../wire-response.ts";
import { Generation } from "./generation.ts";
import { readBody, refuse } from "./schema.ts";

/** Answers `POST /v1/responses`. Throws `model_rejected`, with nothing sent, if the API would refuse it. */
export async function answerResponses(
  posted: unknown,
  http: ServerResponse,
  { models }: Served,
): Promise<void> {
  let sequence_number = 0;
  const send = (event: { type: string; response?: object }): void => {
    if (!http.headersSent) http.writeHead(200, { "content-type": "text/event-stream" });
    http.write(
      `event: ${event.type}\ndata: ${JSON.stringify({ ...event, sequence_number: sequence_number++ })}\n\n`,
    );
  };
  const fail = (failure: WireError): void => {
    const error = errorObject(failure);
    if (http.headersSent) send({ type: "response.failed", response: { status: "failed", error } });
    else
      http.writeHead(failure.status, { "content-type": "application/json" }).write(JSON.stringify({ error }));
  };

  const body = readBody(posted);
  if (body.stream !== true) refuse("stream: must be true: this server only streams");
  const generation = new Generation(body, { send, cut: () => http.destroy() });
  http.on("close", () => http.writableEnded || generation.stop());
  const model = models.get(body.model);
  if (model) await generation.run(model).catch((thrown) => fail(wireErrorOf(thrown)));
  else fail(unknownModel(body.model));
  http.end();
}
