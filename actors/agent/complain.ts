import type { SafepointError } from "../../machines/error.ts";
import type { Scope } from "./scope.ts";

/** Reports a failure that the agent gets over. */
export function complain({ journal }: Scope, { code, message }: SafepointError, consequence: string): void {
  journal.publish({ type: "error", code, message: `${consequence} ${message}` });
}
