import { randomUUID } from "node:crypto";
import type { Envelope } from "../../actors/client/envelope.ts";
import { strategySchema } from "../../machines/event.ts";
import type { Delta, Output } from "../../machines/output.ts";
import { describeUpdate } from "../view/describe.ts";
import type { Line } from "../view/line.ts";

/** `/queue text` forces a strategy. Any other line is text, even if it starts with a slash, as a path does. */
export function eventIn(line: string): Envelope & { id: string } {
  const [, word = "", rest] = /^\/(\w+)(?:\s+|$)(.*)/s.exec(line) ?? [];
  const strategy = strategySchema.safeParse(word.toLowerCase()).data;
  return { id: randomUUID(), content: strategy ? rest : line, strategy };
}

/** The line for a chat's transcript, or nothing if the update is routine or is shown on the status line. */
export function transcribe(update: Output | Delta): Line | undefined {
  const isRoutine =
    update.type === "state" ||
    update.type === "progress" ||
    (update.type === "stopped" && update.unconfirmed.length === 0) ||
    (update.type === "settled" && update.status !== "rejected" && update.status !== "expired");
  return isRoutine ? undefined : describeUpdate(update);
}
