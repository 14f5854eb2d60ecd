import type OpenAI from "openai7";
import { INSTRUCTIONS, TOOL, TOOL_PARAMETERS } from "../workload.ts";
import type { Setup, Subject } from "./subject.ts";

type Call = OpenAI.ChatCompletionMessageFunctionToolCall;

/** Makes one request, and passes on each chunk of its reply. */
export type Stream = (
  body: OpenAI.ChatCompletionCreateParamsStreaming,
  signal: AbortSignal,
  onChunk: (chunk: OpenAI.ChatCompletionChunk) => void,
) => Promise<void>;

const REQUEST = {
  model: "mock",
  stream: true as const,
  stream_options: { include_usage: true },
  tools: [{ type: "function" as const, function: { ...TOOL, parameters: TOOL_PARAMETERS } }],
};

/** The least loop that streams and can be interrupted during a tool. It validates and stores nothing. */
export const bareLoop = (stream: Stream, work: Setup["work"]): Subject => ({
  open({ onText }) {
    const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "system", content: INSTRUCTIONS }];
    let running: { id: string; controller: AbortController } | undefined;

    async function send(text: string): Promise<void> {
      messages.push({ role: "user", content: text });
      for (;;) {
        // One for each step: on a shared signal, the SDK leaves a listener behind each time.
        const controller = new AbortController();
        const call: Call = { id: "", type: "function", function: { name: "", arguments: "" } };
        let content = "";
        await stream({ ...REQUEST, messages }, controller.signal, ({ choices }) => {
          const delta = choices[0]?.delta;
          if (delta?.content) onText(delta.content);
          content += delta?.content ?? "";
          for (const part of delta?.tool_calls ?? []) {
            call.id ||= part.id ?? "";
            call.function.name ||= part.function?.name ?? "";
            call.function.arguments += part.function?.arguments ?? "";
          }
        });
        messages.push({ role: "assistant", content, ...(call.id && { tool_calls: [call] }) });
        if (!call.id) return;
        running = { id: call.id, controller };
        const result = await work(JSON.parse(call.function.arguments), controller.signal);
        if (controller.signal.aborted) return;
        running = undefined;
        messages.push({ role: "tool", tool_call_id: call.id, content: result });
      }
    }

    return {
      send,
      interrupt(text) {
        running?.controller.abort();
        if (running) messages.push({ role: "tool", tool_call_id: running.id, content: "Interrupted." });
        running = undefined;
        return send(text);
      },
    };
  },
});
