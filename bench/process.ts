import type { ChildProcess } from "node:child_process";
import { cpus } from "node:os";

export const machine = `Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}`;

/** The peers are not compiled: Node strips their types, and finds their packages beside them. */
export const PEERS_DIR = new URL("../../bench/peers/", import.meta.url);

/** The child's next message that `matches`. */
export const messageFrom = <Message>(
  child: ChildProcess,
  matches: (message: Message) => boolean = () => true,
): Promise<Message> =>
  new Promise((resolve, reject) => {
    const onExit = (code: number | null): void =>
      reject(new Error(`${child.spawnargs.join(" ")} exited with ${code}.`));
    child.once("exit", onExit).on("message", function hear(message: Message) {
      if (!matches(message)) return;
      child.off("message", hear).off("exit", onExit);
      resolve(message);
    });
  });
