import { randomUUID } from "node:crypto";
import { Agent } from "@mastra/core/agent";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { Memory } from "@mastra/memory";
import { z } from "zod";
import type { Setup, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS, MAX_STEPS, TOOL } from "../workload.ts";

/** One shared `Agent` with `Memory` on the in-memory store, and one thread for each conversation. */
export function create({ baseURL, work }: Setup): Subject {
  const agent = new Agent({
    id: "bench",
    name: "bench",
    instructions: INSTRUCTIONS,
    memory: new Memory({ storage: new InMemoryStore(), options: { generateTitle: false } }),
    maxRetries: 0,
    model: { id: "local/mock", url: baseURL, apiKey: "mock" },
    tools: {
      [TOOL.name]: createTool({
        id: TOOL.name,
        description: TOOL.description,
        inputSchema: z.object({ id: z.string() }),
        execute: (input, context) => work(input, context?.abortSignal),
      }),
    },
  });

  return {
    stores: true,
    open({ onText }) {
      const id = randomUUID();
      const thread = { threadId: id, resourceId: id };
      return {
        async send(text) {
          const options = { maxSteps: MAX_STEPS, memory: { thread: id, resource: id } };
          for await (const chunk of (await agent.stream(text, options)).fullStream) {
            if (chunk.type === "text-delta") onText(chunk.payload.text);
            if (chunk.type === "error") throw chunk.payload.error;
          }
        },
        async interrupt(text) {
          agent.abortThreadStream(thread);
          const accepted = await agent.sendMessage(text, thread).accepted;
          if ("output" in accepted) await accepted.output?.consumeStream();
        },
      };
    },
  };
}
