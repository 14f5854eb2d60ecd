import type { Progress } from "@modelcontextprotocol/client";
import { systemClock } from "../../base/clock.ts";

const INTERVAL_MS = 200;

/** Passes a server's progress on as text. Of a flood, only the latest of each interval gets through. */
export function progressRelay(say: (text: string) => void): { take(progress: Progress): void; stop(): void } {
  let waiting: Progress | undefined;
  let cancelTimer: (() => void) | undefined;
  function flush(): void {
    cancelTimer = waiting && systemClock.after(INTERVAL_MS, flush);
    if (waiting) say(describe(waiting));
    waiting = undefined;
  }
  return {
    take(progress) {
      waiting = progress;
      if (!cancelTimer) flush();
    },
    stop: () => cancelTimer?.(),
  };
}

function describe({ progress, total, message }: Progress): string {
  const count = total === undefined ? `${progress}` : `${progress}/${total}`;
  return message ? `${message} (${count})` : count;
}
