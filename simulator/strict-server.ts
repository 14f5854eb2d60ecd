import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Model } from "../actors/model.ts";
import { systemClock } from "../base/clock.ts";
import { messageOf } from "../base/error.ts";
import { messagesEndpoint } from "./messages/http.ts";
import { ReasoningLedger } from "./reasoning-ledger.ts";
import { answerResponses } from "./responses/http.ts";
import type { SteerOutcome } from "./responses/steer-outcome.ts";
import { acceptSockets } from "./responses/upgrades.ts";
import { roughTokens, type Served, unknownModel, wireErrorOf } from "./serving.ts";
import { readWireRequest } from "./wire-request.ts";
import { WireResponse } from "./wire-response.ts";

/** The options of `strictServer`. */
export interface StrictServerOptions {
  /** The models by name. Each call's purpose is `turn`, so give a router a name of its own. */
  models: Readonly<Record<string, Model>>;
  /** Default: a random one. */
  apiKey?: string;
  /** Called for each legal `response.steer`, to say what becomes of it. Default: `apply`. */
  onSteer?: () => SteerOutcome;
}

/** A running `strictServer`: how to reach it, and what it has received and refused. */
export interface StrictServer {
  /** It ends in `/v1`. Anthropic's client adds that itself, so give it `new URL(baseURL).origin`. */
  readonly baseURL: string;
  readonly apiKey: string;
  /** The JSON body of each request, and each WebSocket event, that had the right key, oldest first. */
  readonly requests: readonly unknown[];
  /** Why each illegal request got its 400. An error that a model throws is not listed. */
  readonly rejections: readonly string[];
  /** How many WebSockets are open. */
  readonly sockets: number;
  /** Stops listening, and cuts off the calls that are under way. */
  close(): Promise<void>;
}

/**
 * Serves models over streaming Chat Completions, Responses (HTTP and WebSocket) and Anthropic's Messages on a
 * free loopback port, and answers 400 to any request that one of the known providers would refuse.
 *
 * @example
 * const server = await strictServer({ models: { test: scriptedModel(["Hello."]) } });
 * const client = new OpenAI({ baseURL: server.baseURL, apiKey: server.apiKey });
 * const model = openaiModel({ client, model: "test" });
 */
export async function strictServer(options: StrictServerOptions): Promise<StrictServer> {
  const { apiKey = `sk-${randomUUID()}`, onSteer = () => "apply" } = options;
  const models = new Map(
    Object.entries(options.models).map(([name, model]) => [name, { model, ledger: new ReasoningLedger() }]),
  );
  const requests: unknown[] = [];
  const rejections: string[] = [];
  const shared: Served = {
    apiKey,
    models: new Map(Object.entries(options.models)),
    requests,
    rejections,
    onSteer,
  };

  async function answer(
    http: IncomingMessage,
    { raw, response, signal }: { raw: ServerResponse; response: WireResponse; signal: AbortSignal },
  ): Promise<void> {
    const path = http.url?.split("?")[0];
    if (http.method !== "POST" || (path !== "/v1/chat/completions" && path !== "/v1/responses")) {
      return response.fail({
        status: 404,
        message: "This server has only POST /v1/chat/completions, /v1/responses and /v1/messages.",
      });
    }
    if (http.headers.authorization !== `Bearer ${apiKey}`) {
      return response.fail({ status: 401, code: "invalid_api_key", message: "Incorrect API key provided." });
    }
    const posted = await json(http);
    requests.push(posted);
    if (path === "/v1/responses") return answerResponses(posted, raw, shared);
    const { body, ...prompt } = readWireRequest(posted);
    const served = models.get(body.model);
    if (!served) return response.fail(unknownModel(body.model));
    served.ledger.check(body.messages);

    try {
      const reply = await served.model.generate({
        ...prompt,
        purpose: "turn",
        signal,
        clock: systemClock,
        onText: (text) => response.text(text),
        onReasoning: (text) => response.reasoning(text),
        onRetry: () => response.retract(),
      });
      served.ledger.record(reply);
      const usage = reply.usage ?? { inputTokens: roughTokens(prompt), outputTokens: roughTokens(reply) };
      response.finish(reply, body.stream_options?.include_usage ? usage : undefined);
    } catch (thrown) {
      response.fail(wireErrorOf(thrown));
    }
  }

  const answerMessages = messagesEndpoint(shared);
  const server = createServer((request, http) => {
    const disconnect = new AbortController();
    http.on("close", () => http.writableEnded || disconnect.abort());
    if (request.method === "POST" && request.url?.split("?")[0] === "/v1/messages")
      return void answerMessages(request, http, disconnect.signal);
    const response = new WireResponse(http);
    answer(request, { raw: http, response, signal: disconnect.signal }).catch((thrown) => {
      // A client that hung up half way through its body has broken no rule.
      if (!request.complete) return;
      rejections.push(messageOf(thrown));
      response.fail({ status: 400, message: messageOf(thrown) });
    });
  });
  const sockets = acceptSockets(server, shared);
  // Closing an idle connection races with a client that is reusing it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    apiKey,
    requests,
    rejections,
    get sockets() {
      return sockets.size;
    },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
        for (const socket of sockets) socket.destroy();
      }),
  };
}
