import type OpenAI from "openai";
import type { Message, ModelRequest, Native, ToolCall, ToolSpec } from "../../actors/index.ts";
import { byIdentity } from "../shared/by-identity.ts";
import { legalCall } from "../shared/legal-call.ts";
import { legalSchema } from "../shared/legal-schema.ts";
import { idWriter } from "./call-ids.ts";
import type { Settings } from "./options.ts";

export type RequestBody = OpenAI.ChatCompletionCreateParamsStreaming;
type WireMessage = OpenAI.ChatCompletionMessageParam;

/**
 * Makes the function that turns a request into a body that every known server accepts. Some refuse empty lists, empty
 * messages, null results, or a second system message.
 */
export function bodyWriter(settings: Settings): (request: ModelRequest) => RequestBody {
  const { model, params, origin } = settings;
  // A router call has no tools, and servers refuse these two without any.
  const { tool_choice, parallel_tool_calls, ...paramsWithoutTools } = params;
  const wireMessage = byIdentity((message: Message) => toWireMessage(message, origin));
  const wireTool = byIdentity(toWireTool);
  const wireIds = idWriter(settings);

  return ({ instructions, messages, tools }) => {
    const wire: WireMessage[] = instructions
      ? [{ role: "system", content: instructions.toWellFormed() }]
      : [];
    const ids = wireIds(messages);
    for (const message of messages) {
      if (message.role === "assistant" && !message.text && message.calls.length === 0) continue;
      wire.push(ids.size > 0 ? withIds(wireMessage(message), ids) : wireMessage(message));
    }
    return {
      ...(tools.length > 0 ? { ...params, tools: tools.map(wireTool) } : paramsWithoutTools),
      model,
      messages: wire,
      stream: true,
    };
  };
}

function toWireMessage(message: Message, origin: string): WireMessage {
  // Clipping can leave half of a surrogate pair, which strict JSON parsers refuse.
  const text = message.text.toWellFormed();
  switch (message.role) {
    case "user": {
      const { images = [] } = message;
      const parts = images.map(({ url }) => ({ type: "image_url" as const, image_url: { url } }));
      const words = text ? [{ type: "text" as const, text }] : [];
      return { role: "user", content: parts.length > 0 ? [...words, ...parts] : text };
    }
    case "assistant": {
      const calls = message.calls.map((call) => toWireCall(call, origin));
      return {
        ...fieldsFor(origin, message.native),
        role: "assistant",
        content: text || null,
        ...(calls.length > 0 && { tool_calls: calls }),
      };
    }
    case "tool":
      return { role: "tool", tool_call_id: message.callId, content: text || "(no output)" };
  }
}

function toWireCall(call: ToolCall, origin: string): OpenAI.ChatCompletionMessageFunctionToolCall {
  return {
    ...fieldsFor(origin, call.native),
    id: call.id,
    type: "function",
    function: legalCall(call),
  };
}

function withIds(message: WireMessage, ids: ReadonlyMap<string, string>): WireMessage {
  const idFor = (id: string): string => ids.get(id) ?? id;
  if (message.role === "tool") return { ...message, tool_call_id: idFor(message.tool_call_id) };
  if (message.role !== "assistant" || !message.tool_calls) return message;
  return { ...message, tool_calls: message.tool_calls.map((call) => ({ ...call, id: idFor(call.id) })) };
}

function toWireTool(tool: ToolSpec): OpenAI.ChatCompletionFunctionTool {
  const { name, description } = tool;
  return { type: "function", function: { name, description, parameters: legalSchema(tool) } };
}

function fieldsFor(origin: string, native: Native | undefined): Native["fields"] | undefined {
  return native?.origin === origin ? native.fields : undefined;
}
