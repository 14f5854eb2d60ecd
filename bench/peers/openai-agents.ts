import {
  Agent,
  type AgentInputItem,
  OpenAIChatCompletionsModel,
  Runner,
  setTraceProcessors,
  setTracingDisabled,
  tool,
} from "@openai/agents";
import OpenAI from "openai";
import { z } from "zod";
import type { Setup, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS, MAX_STEPS, TOOL } from "../workload.ts";
import { abandonOnAbort } from "./abandon.ts";

/** One shared `Agent`. The application keeps each run's history. */
export function create({ baseURL, work }: Setup): Subject {
  setTracingDisabled(true);
  setTraceProcessors([]);
  const runner = new Runner({ tracingDisabled: true });
  const model = new OpenAIChatCompletionsModel(
    new OpenAI({ baseURL, apiKey: "mock", maxRetries: 0 }),
    "mock",
  );
  const parameters = z.object({ id: z.string() });
  const agentOf = (run: Setup["work"]) =>
    new Agent({
      name: "bench",
      instructions: INSTRUCTIONS,
      model,
      tools: [tool({ ...TOOL, parameters, execute: (input, _, details) => run(input, details?.signal) })],
    });
  const plain = agentOf(work);
  const glued = agentOf((input, signal) => abandonOnAbort(work(input, signal), signal));

  return {
    open({ onText, variant }) {
      const agent = variant === "with glue" ? glued : plain;
      let history: AgentInputItem[] = [];
      let controller: AbortController | undefined;
      let running: Promise<void> | undefined;

      async function run(content: string, signal: AbortSignal): Promise<void> {
        const options = { stream: true, signal, maxTurns: MAX_STEPS } as const;
        const result = await runner.run(agent, [...history, { role: "user", content }], options);
        for await (const event of result) {
          if (event.type === "raw_model_stream_event" && event.data.type === "output_text_delta")
            onText(event.data.delta);
        }
        await result.completed;
        history = result.history;
      }
      function send(text: string): Promise<void> {
        controller = new AbortController();
        running = run(text, controller.signal).finally(() => {
          controller = undefined;
        });
        return running;
      }
      return {
        send,
        async interrupt(text) {
          controller?.abort();
          await running?.catch(() => {});
          await send(text);
        },
      };
    },
  };
}
