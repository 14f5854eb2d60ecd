import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { isStepCount, type ModelMessage, streamText, type ToolCallPart, tool } from "ai";
import { z } from "zod";
import type { Setup, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS, MAX_STEPS, TOOL } from "../workload.ts";

/** Glue: the SDK drops an unfinished step, so the application writes its call and an answer. */
const closed = ({ toolCallId, toolName, input }: ToolCallPart): ModelMessage[] => [
  { role: "assistant", content: [{ type: "tool-call", toolCallId, toolName, input }] },
  {
    role: "tool",
    content: [{ type: "tool-result", toolCallId, toolName, output: { type: "text", value: "Interrupted." } }],
  },
];

/** `streamText`. The application keeps the messages. */
export function create({ baseURL, work }: Setup): Subject {
  const model = createOpenAICompatible({ name: "mock", baseURL, apiKey: "mock" }).chatModel("mock");
  const tools = {
    [TOOL.name]: tool({
      description: TOOL.description,
      inputSchema: z.object({ id: z.string() }),
      execute: (input, { abortSignal }) => work(input, abortSignal),
    }),
  };

  return {
    open({ onText, variant }) {
      const glued = variant === "with glue";
      const messages: ModelMessage[] = [];
      let openCalls: ToolCallPart[] = [];
      let controller: AbortController | undefined;
      let running: Promise<void> | undefined;

      async function run(content: string, abortSignal: AbortSignal): Promise<void> {
        messages.push({ role: "user", content });
        const { fullStream } = streamText({
          model,
          tools,
          instructions: INSTRUCTIONS,
          messages: [...messages],
          abortSignal,
          maxRetries: 0,
          stopWhen: isStepCount(MAX_STEPS),
          telemetry: { isEnabled: false },
          onStepEnd({ response }) {
            if (glued && abortSignal.aborted) return;
            messages.push(...response.messages);
            openCalls = [];
          },
        });
        for await (const part of fullStream) {
          if (part.type === "text-delta") onText(part.text);
          if (part.type === "tool-call" && !abortSignal.aborted) openCalls.push(part);
          if (part.type === "error") throw part.error;
        }
      }
      function send(text: string): Promise<void> {
        const own = new AbortController();
        controller = own;
        running = run(text, own.signal).finally(() => {
          if (controller === own) controller = undefined;
        });
        return running;
      }
      return {
        send,
        async interrupt(text) {
          controller?.abort();
          if (glued) messages.push(...openCalls.splice(0).flatMap(closed));
          else await running?.catch(() => {});
          await send(text);
        },
      };
    },
  };
}
