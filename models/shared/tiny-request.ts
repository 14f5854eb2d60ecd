import type { ModelRequest } from "../../actors/index.ts";

/** A request that any working server accepts. Sending it shows whether the server or the real request is at fault. */
export const tinyRequest = ({ signal, clock, tenant, background }: ModelRequest): ModelRequest => ({
  ...{ signal, clock, tenant, background, hasFallback: true },
  // The one purpose that needs no answer.
  purpose: "ahead",
  instructions: "",
  messages: [{ role: "user", text: "Say OK." }],
  tools: [],
  maxTokens: 16,
  onText() {},
  onRetry() {},
});
