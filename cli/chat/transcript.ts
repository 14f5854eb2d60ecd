import type { Delta, Output } from "../../machines/output.ts";
import { describeUpdate } from "../view/describe.ts";
import type { Line } from "../view/line.ts";

/** The line for a chat's transcript, or nothing if the update is routine or is shown on the status line. */
export function transcribe(update: Output | Delta): Line | undefined {
  const isRoutine =
    update.type === "state" ||
    update.type === "progress" ||
    (update.type === "stopped" && update.unconfirmed.length === 0) ||
    (update.type === "settled" && update.status !== "rejected" && update.status !== "expired");
  return isRoutine ? undefined : describeUpdate(update);
}
