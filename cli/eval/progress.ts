const WIDTH = 30;

export interface ProgressBar {
  /** One more is done. */
  tick(): void;
  /** Clears the bar. Call it before you print anything else. */
  end(): void;
}

/** On a terminal it redraws one line. In a log it writes a line at each tenth. */
export function progressBar(
  total: number,
  stream: { isTTY?: boolean; write(text: string): unknown } = process.stderr,
): ProgressBar {
  let done = 0;
  const parts = (count: number, of: number): number =>
    Math.floor((Math.min(count, total) / (total || 1)) * of);
  const bar = (): string => `[${"#".repeat(parts(done, WIDTH)).padEnd(WIDTH, "-")}] ${done}/${total}`;
  if (stream.isTTY) stream.write(bar());
  return {
    tick() {
      done++;
      if (stream.isTTY) stream.write(`\r${bar()}`);
      else if (parts(done, 10) > parts(done - 1, 10)) stream.write(`${bar()}\n`);
    },
    end() {
      if (stream.isTTY) stream.write("\r\u001b[K");
    },
  };
}
