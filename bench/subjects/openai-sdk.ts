import OpenAI from "openai7";
import { bareLoop } from "./bare-loop.ts";
import type { Setup, Subject } from "./subject.ts";

export function create({ baseURL, work }: Setup): Subject {
  const client = new OpenAI({ baseURL, apiKey: "mock", maxRetries: 0 });
  return bareLoop(async (body, signal, onChunk) => {
    for await (const chunk of await client.chat.completions.create(body, { signal })) onChunk(chunk);
  }, work);
}
