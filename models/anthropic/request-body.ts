import type { ModelRequest } from "../../actors/index.ts";
import { asNumber, asObject, type JsonObject } from "../shared/json.ts";
import { legalCall } from "../shared/legal-call.ts";
import { legalSchema } from "../shared/legal-schema.ts";
import { addBreakpoints } from "./breakpoints.ts";
import { Conversation, textBlocks, type WireMessage } from "./conversation.ts";
import { digest, isThinking } from "./layout.ts";
import type { Settings } from "./options.ts";
import { WAIT_TOOL } from "./wait-tool.ts";

const DEFAULT_MAX_TOKENS = 32_000;
/** What the default leaves for the answer after a large thinking budget. */
const ANSWER_TOKENS = 4096;
const SMALLEST_BUDGET = 1024;

/** A request's body, and the digest of its prompt. */
export function bodyOf(request: ModelRequest, settings: Settings): { body: object; prefix: string } {
  const { model, origin, cache, asyncTools } = settings;
  const system = textBlocks(request.instructions);
  const tools = toolsOf(request, settings);
  const asyncNames = asyncTools ? request.tools.map(({ name }) => name) : [];
  const conversation = new Conversation({ origin, prefix: digest(tools, system) }, asyncNames);
  for (const message of request.messages) conversation.add(message);
  const { messages, prefix } = conversation.finish();
  if (cache) addBreakpoints({ tools, system, messages }, { cache, purpose: request.purpose });

  const params = legalParams(request, { params: settings.params, tools, messages });
  const prompt = { ...(tools.length > 0 && { tools }), ...(system.length > 0 && { system }), messages };
  return { body: { ...params, model, ...prompt, stream: true }, prefix };
}

function toolsOf({ tools, messages }: ModelRequest, { asyncTools }: Settings): JsonObject[] {
  const offered = tools.map((tool) => {
    const input_schema = { ...legalSchema(tool), type: "object" };
    return { name: tool.name, description: tool.description, input_schema } as JsonObject;
  });
  if (offered.length > 0) return asyncTools ? [...offered, WAIT_TOOL] : offered;
  // Some servers refuse calls in a request that defines no tools. `tool_choice` forbids the use of these.
  const called = messages.flatMap((message) => (message.role === "assistant" ? message.calls : []));
  const names = new Set(called.map((call) => legalCall(call).name));
  return [...names].map((name) => ({ name, input_schema: { type: "object" } }));
}

/** `params` serves every request of the model, so what this one cannot have is cut down or left out. */
function legalParams(
  request: ModelRequest,
  { params, tools, messages }: { params: JsonObject; tools: JsonObject[]; messages: WireMessage[] },
): object {
  const thinking = asObject(params.thinking);
  const budget = asNumber(thinking?.budget_tokens) ?? 0;
  const most = asNumber(params.max_tokens) ?? Math.max(DEFAULT_MAX_TOKENS, budget + ANSWER_TOKENS);
  const max_tokens = Math.max(1, Math.floor(Math.min(most, request.maxTokens ?? most)));

  let choice = asObject(params.tool_choice);
  if (request.tools.length === 0) choice = tools.length > 0 ? { type: "none" } : undefined;
  else if (choice?.type === "tool" && !tools.some(({ name }) => name === choice?.name)) choice = undefined;

  const legal = { ...params, max_tokens, tool_choice: choice };
  if (thinking?.type !== "enabled") return legal;
  const isForced = choice?.type === "any" || choice?.type === "tool";
  if (isForced || max_tokens <= SMALLEST_BUDGET || beganWithoutThinking(messages))
    return { ...legal, thinking: undefined };
  const budget_tokens = budget < max_tokens ? budget : Math.max(SMALLEST_BUDGET, Math.floor(max_tokens / 2));
  return { ...legal, thinking: { ...thinking, budget_tokens } };
}

/** A thinking budget cannot be turned on in the middle of a run of calls, such as one that another model began. */
function beganWithoutThinking(messages: readonly WireMessage[]): boolean {
  const replies = messages.filter(({ role }) => role === "assistant");
  const lastAnswer = replies.findLastIndex(({ content }) => content.every(({ type }) => type !== "tool_use"));
  const opening = replies[lastAnswer + 1]?.content[0];
  return opening !== undefined && !isThinking(opening);
}
