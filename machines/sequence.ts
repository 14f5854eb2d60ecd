// The calls of one message that share a `sequence` start one after another. Until then each is held at the gate, so
// a cancel, a crash and a timeout all know that it has not begun.
import type { Call } from "./context.ts";

/** It is part of a sequence, and has never run. */
export const isInLine = ({ sequence, phase, attempted, remote }: Call): boolean =>
  sequence !== undefined && (phase === "held" || phase === "starting") && !attempted && !remote;

/** A background call only has to start. */
const holdsUpOthers = ({ phase, background, remote }: Call): boolean =>
  phase === "held" || phase === "starting" ? !remote : phase !== "over" && !background;

export function waitsForEarlier({ id, phase, sequence, modelCall }: Call, calls: readonly Call[]): boolean {
  if (sequence === undefined || phase !== "held") return false;
  const first = calls.find(
    (call) =>
      call.id === id || (call.sequence === sequence && call.modelCall === modelCall && holdsUpOthers(call)),
  );
  return first?.id !== id;
}
