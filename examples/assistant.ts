// safepoint serve examples/assistant.ts
// It needs OPENAI_MODEL, ANTHROPIC_MODEL or GEMINI_MODEL, and that provider's key: see docs/reference/models.md.
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineTool, modelFromEnv } from "safepoint";
import { z } from "zod";

const clock = defineTool({
  name: "clock",
  description: "Tell the date and time.",
  readOnly: true,
  run: () => new Date().toString(),
});

const remind = defineTool({
  name: "remind",
  description: "Come back with a note after some seconds.",
  input: z.object({ note: z.string(), seconds: z.number().min(0).max(3600) }),
  background: true,
  idempotent: true,
  run: ({ note, seconds }, { signal }) => sleep(seconds * 1000, `Time is up: ${note}`, { signal }),
});

export default defineAgent({
  name: "assistant",
  instructions: "You are a helpful assistant. Keep your answers short.",
  model: await modelFromEnv(),
  tools: [clock, remind],
});
