import type { Model, ModelReply, ModelRequest } from "../../actors/index.ts";
import { endpointModel } from "../shared/endpoint.ts";
import { streamEvents } from "../shared/event-stream.ts";
import { Quirks } from "../shared/quirks.ts";
import { type AnthropicModelOptions, type Settings, settingsOf } from "./options.ts";
import { ReplyAssembler } from "./reply-assembler.ts";
import { bodyOf } from "./request-body.ts";
import { canWait } from "./wait-tool.ts";

/** How a model or a gateway refuses async tools: by their name, or as a tool or a field that it does not know. */
const NO_ASYNC_TOOLS = /wait_20261101|async.tool|\btools[.[]\d|tool_result.{0,20}status/i;

type Plan = { request: ModelRequest; asyncTools: boolean };

/**
 * A model on Anthropic's Messages API, with signed thinking, prompt caching and async tools.
 * Make it once and share it: the concurrency limit belongs to the object.
 *
 * `params` cannot set `model`, `system`, `messages`, `tools`, `stream` or `cache_control`. A beta's header goes in the
 * client's `defaultHeaders`. `max_tokens` defaults to 32,000, or 4,096 more than a larger thinking budget. The same
 * `params` serve every call, such as the router's, so a thinking budget or a `tool_choice` that a request cannot have
 * is reduced or left out.
 *
 * @example
 * const model = anthropicModel({ client: new Anthropic(), model: "claude-sonnet-5-6" });
 */
export function anthropicModel(options: AnthropicModelOptions): Model {
  const settings = settingsOf(options);
  const quirks = new Quirks<Plan>([
    {
      on: settings.asyncTools ?? true,
      sign: settings.asyncTools === undefined ? NO_ASYNC_TOOLS : undefined,
      apply: (plan) => (canWait(plan.request.tools) ? { ...plan, asyncTools: true } : plan),
    },
  ]);
  return endpointModel({ ...settings, provider: "anthropic" }, (request) =>
    quirks.send({ request, asyncTools: false }, (plan) => stream(plan, settings)),
  );
}

async function stream({ request, asyncTools }: Plan, settings: Settings): Promise<ModelReply> {
  const { body, prefix } = bodyOf(request, { ...settings, asyncTools });
  const reply = new ReplyAssembler(request);
  await streamEvents(
    {
      send: (options) => settings.client.messages.create(body as never, options),
      take: (event) => reply.add(event),
    },
    request,
  );
  return reply.finish({ origin: settings.origin, asyncTools, prefix });
}
