import OpenAI from "openai";
import { TOOL, TOOL_PARAMETERS } from "../workload.ts";

export type Message = OpenAI.ChatCompletionMessageParam;
type Call = OpenAI.ChatCompletionMessageFunctionToolCall;
export type Reply = { role: "assistant"; content: string; tool_calls?: [Call] };

const tools = [{ type: "function" as const, function: { ...TOOL, parameters: TOOL_PARAMETERS } }];

/** A durable peer has no model client, so it gets the bare loop's: `openai`, with nothing validated. */
export function modelCall(baseURL: string) {
  const { completions } = new OpenAI({ baseURL, apiKey: "mock", maxRetries: 0 }).chat;
  return async (messages: Message[], onText: (text: string) => void, signal: AbortSignal): Promise<Reply> => {
    const chunks = await completions.create(
      { model: "mock", stream: true, stream_options: { include_usage: true }, tools, messages },
      { signal },
    );
    const reply: Reply = { role: "assistant", content: "" };
    for await (const { choices } of chunks) {
      const { content, tool_calls: [part] = [] } = choices[0]?.delta ?? {};
      if (content) onText(content);
      reply.content += content ?? "";
      if (!part) continue;
      const { name = "", arguments: json = "" } = part.function ?? {};
      reply.tool_calls ??= [{ id: part.id ?? "", type: "function", function: { name, arguments: "" } }];
      reply.tool_calls[0].function.arguments += json;
    }
    return reply;
  };
}
