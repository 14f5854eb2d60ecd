import type { SafepointError } from "../../base/error.ts";
import type { Agent } from "./agent.ts";

/** Reports a failure that the agent gets over. */
export function emitError({ journal }: Agent, { code, message }: SafepointError, consequence: string): void {
  journal.publish({ type: "error", code, message: `${consequence} ${message}` });
}
