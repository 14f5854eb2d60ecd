import type { IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import type { ToolSpec } from "../../machines/message.ts";
import { type Served, unknownModel, wireErrorOf } from "../serving.ts";
import { MessageStream, sendError } from "./message-stream.ts";
import { PromptCache } from "./prompt-cache.ts";
import { type Body, readBody, refuse } from "./schema.ts";
import { Signer } from "./signer.ts";
import { transcriptOf } from "./transcript.ts";

const LARGEST_BODY = 32 * 2 ** 20;

const WAIT: ToolSpec = {
  name: "wait",
  description: "Wait until a running tool call has a result.",
  parameters: { type: "object", properties: { timeout_seconds: { type: "number" } } },
};

/** Makes the handler of `POST /v1/messages`. It never rejects. */
export function messagesEndpoint({ apiKey, models, requests, rejections }: Served) {
  const cache = new PromptCache();

  async function answer(request: IncomingMessage, http: ServerResponse, signal: AbortSignal): Promise<void> {
    const { headers } = request;
    if (headers["x-api-key"] !== apiKey && headers.authorization !== `Bearer ${apiKey}`)
      return sendError(http, { status: 401, message: "invalid x-api-key" });
    const json = await text(request);
    if (Buffer.byteLength(json) > LARGEST_BODY)
      return sendError(http, { status: 413, message: "Request exceeds the maximum size" });
    const posted: unknown = JSON.parse(json);
    requests.push(posted);
    if (!headers["anthropic-version"]) refuse("anthropic-version: header is required");
    const body = readBody(posted);
    const model = models.get(body.model);
    if (!model) return sendError(http, unknownModel(body.model));
    const messages = transcriptOf(body);
    const stream = new MessageStream(http, { body, signer: new Signer(body), input: cache.use(body) });

    try {
      const reply = await model.generate({
        purpose: "turn",
        instructions: body.system.map((block) => block.text).join("\n\n"),
        messages,
        tools: toolsOf(body),
        maxTokens: body.max_tokens,
        signal,
        clock: systemClock,
        onText: (piece) => stream.text(piece),
        onReasoning: (piece) => stream.thinking(piece),
        onRetry: () => stream.retract(),
      });
      stream.finish(reply);
    } catch (thrown) {
      stream.fail(wireErrorOf(thrown));
    }
  }

  return (request: IncomingMessage, http: ServerResponse, signal: AbortSignal): Promise<void> =>
    answer(request, http, signal).catch((thrown) => {
      // A client that hung up half way through its body has broken no rule.
      if (!request.complete) return;
      rejections.push(messageOf(thrown));
      sendError(http, { status: 400, message: messageOf(thrown) });
    });
}

const toolsOf = ({ tools, tool_choice }: Body): ToolSpec[] =>
  (tool_choice?.type === "none" ? [] : tools).map((tool) =>
    "input_schema" in tool
      ? { name: tool.name, description: tool.description ?? "", parameters: tool.input_schema }
      : WAIT,
  );
