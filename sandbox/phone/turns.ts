import PQueue from "p-queue";
import { type Device, type Shell, shellOf } from "./adb.ts";

/** The actions of this process that run or wait, by device. */
const queues = new Map<string, PQueue>();

/** Runs an action when those that came before it for the same device have ended. */
export async function takeTurn<Result>(
  device: Device,
  signal: AbortSignal,
  action: (shell: Shell) => Promise<Result>,
): Promise<Result> {
  signal.throwIfAborted();
  const key = `${device.port} ${device.serial}`;
  const queue = queues.get(key) ?? new PQueue({ concurrency: 1 }).on("idle", () => queues.delete(key));
  queues.set(key, queue);

  // Pass an abort to the queue only while the action waits. During the action, the queue would start the next before
  // the adb client had ended.
  const waiting = new AbortController();
  const leave = (): void => waiting.abort(signal.reason);
  signal.addEventListener("abort", leave, { once: true });
  const begin = (): Promise<Result> => {
    signal.removeEventListener("abort", leave);
    return action(shellOf(device, signal));
  };
  return queue.add(begin, { signal: waiting.signal });
}
