import type { Output } from "../../actors/index.ts";
import type { Log } from "../../base/log.ts";

export function logOutput(log: Log, output: Output, about: () => Record<string, unknown>): void {
  log.write(isTrouble(output) ? "warn" : "debug", () => [
    { ...about(), ...factsOf(output) },
    `agent ${output.type}`,
  ]);
}

const isTrouble = (output: Output): boolean =>
  output.type === "error" ||
  (output.type === "settled" && output.status === "rejected") ||
  (output.type === "stopped" && output.unconfirmed.length > 0);

/** Fields are named one by one, so that a new one with content in it cannot reach a log by default. */
function factsOf(output: Output): Record<string, unknown> {
  switch (output.type) {
    case "input":
      return { event: output.id, type: output.event.type, strategy: output.strategy, rule: output.rule };
    case "verdict":
      return { event: output.id, verdict: output.verdict };
    case "settled":
      return { event: output.id, status: output.status };
    case "tool":
      // Until a call has started, its name is only what the model wrote.
      return {
        call: output.callId,
        status: output.status,
        tool: output.status === "started" ? output.name : undefined,
      };
    case "approval":
      return { call: output.callId, tool: output.name };
    case "decision":
      return { call: output.callId, tool: output.name, approved: output.approved, cause: output.cause };
    case "usage":
      return {
        purpose: output.purpose,
        model: output.model,
        inputTokens: output.inputTokens,
        outputTokens: output.outputTokens,
      };
    case "stopped":
      return { confirmed: [...output.confirmed], unconfirmed: [...output.unconfirmed] };
    case "error":
      return { code: output.code, waiting: output.waiting };
    default:
      return {};
  }
}
