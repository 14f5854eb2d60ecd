import { Agent, type AgentTool } from "@earendil-works/pi-agent-core";
import type { Model } from "@earendil-works/pi-ai";
import { streamSimple } from "@earendil-works/pi-ai/api/openai-completions";
import type { Setup, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS, TOOL, TOOL_PARAMETERS } from "../workload.ts";
import { abandonOnAbort } from "./abandon.ts";

/** One `Agent` for each conversation. */
export function create({ baseURL, work }: Setup): Subject {
  const model: Model<"openai-completions"> = {
    id: "mock",
    name: "mock",
    api: "openai-completions",
    provider: "local",
    baseUrl: baseURL,
    reasoning: false,
    input: ["text"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: 128_000,
    maxTokens: 4096,
  };
  const toolOf = (run: Setup["work"]): AgentTool => ({
    ...TOOL,
    label: TOOL.name,
    parameters: TOOL_PARAMETERS,
    execute: async (_, input, signal) => ({
      content: [{ type: "text", text: await run(input as { id: string }, signal) }],
      details: {},
    }),
  });
  const plain = toolOf(work);
  const glued = toolOf((input, signal) => abandonOnAbort(work(input, signal), signal));

  return {
    open({ onText, variant }) {
      const agent = new Agent({
        streamFn: (_, context, options) =>
          streamSimple(model, context, { ...options, apiKey: "mock", maxRetries: 0 }),
        initialState: { systemPrompt: INSTRUCTIONS, model, tools: [variant === "with glue" ? glued : plain] },
      });
      agent.subscribe((event) => {
        if (event.type === "message_update" && event.assistantMessageEvent.type === "text_delta")
          onText(event.assistantMessageEvent.delta);
      });
      async function send(text: string): Promise<void> {
        await agent.prompt(text);
        if (agent.state.errorMessage) throw new Error(agent.state.errorMessage);
      }
      return {
        send,
        async interrupt(text) {
          agent.abort();
          await agent.waitForIdle();
          await send(text);
        },
      };
    },
  };
}
