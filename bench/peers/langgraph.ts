import { randomUUID } from "node:crypto";
import { MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { AIMessage, type BaseMessage, createAgent, HumanMessage, ToolMessage, tool } from "langchain";
import { z } from "zod";
import type { Setup, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS, MAX_STEPS, TOOL } from "../workload.ts";

/** LangChain's `createAgent` with a `MemorySaver`, and one thread for each conversation. */
export function create({ baseURL, work }: Setup): Subject {
  const agent = createAgent({
    model: new ChatOpenAI({
      model: "mock",
      apiKey: "mock",
      maxRetries: 0,
      useResponsesApi: false,
      configuration: { baseURL },
    }),
    tools: [
      tool((input: { id: string }, { signal }) => work(input, signal), {
        ...TOOL,
        schema: z.object({ id: z.string() }),
      }),
    ],
    systemPrompt: INSTRUCTIONS,
    checkpointer: new MemorySaver(),
  });

  return {
    stores: true,
    open({ onText, variant }) {
      const configurable = { thread_id: randomUUID() };
      let controller: AbortController | undefined;
      let running: Promise<void> | undefined;

      async function run(messages: BaseMessage[], signal: AbortSignal): Promise<void> {
        const options = {
          configurable,
          signal,
          streamMode: "messages",
          recursionLimit: 3 * MAX_STEPS,
        } as const;
        for await (const [chunk] of await agent.stream({ messages }, options)) {
          if (chunk.type === "ai" && typeof chunk.content === "string" && chunk.content)
            onText(chunk.content);
        }
      }
      function send(text: string, before: BaseMessage[] = []): Promise<void> {
        controller = new AbortController();
        running = run([...before, new HumanMessage(text)], controller.signal);
        return running;
      }
      /** Glue: answers to the calls that the checkpoint has left open. */
      async function answers(): Promise<BaseMessage[]> {
        const last = (await agent.graph.getState({ configurable })).values.messages?.at(-1);
        const calls = AIMessage.isInstance(last) ? (last.tool_calls ?? []) : [];
        return calls.map(({ id = "" }) => new ToolMessage({ tool_call_id: id, content: "Interrupted." }));
      }
      return {
        send,
        async interrupt(text) {
          controller?.abort();
          await running?.catch(() => {});
          await send(text, variant === "with glue" ? await answers() : []);
        },
      };
    },
  };
}
