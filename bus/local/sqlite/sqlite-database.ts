import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { dependencyFile, packageFolder } from "../../../base/bundling.ts";
import { messageOf, SafepointError } from "../../../base/error.ts";
import type { Host } from "../../bus.ts";
import type { Database } from "../database.ts";
import type { Folder } from "./folder.ts";
import type { Method, Reply } from "./thread.ts";

/** Opens and verifies the store in a folder. SQLite runs in a thread, so the event loop never waits for the disk. */
export async function sqliteDatabase(folder: string, host: Pick<Host, "report">): Promise<Database> {
  const thread = startThread(folder);
  const ended = new Promise((resolve) => thread.once("exit", resolve));
  const calls: { resolve(result: unknown): void; reject(error: unknown): void }[] = [];
  let stopped: SafepointError | undefined;

  const stop = (error: SafepointError): void => {
    stopped ??= error;
    for (const { reject } of calls.splice(0)) reject(stopped);
  };
  thread.on("message", (reply: Reply) => {
    const call = calls.shift();
    // An idle store does not keep the process alive.
    if (calls.length === 0) thread.unref();
    if ("result" in reply) call?.resolve(reply.result);
    else call?.reject(new SafepointError(reply.code, reply.message));
  });
  thread.on("error", (cause) => {
    const remedy = "Restart the process, and check that libsql is installed with its optional dependencies.";
    const problem = `The thread of the store in ${folder} has stopped: ${messageOf(cause)}. ${remedy}`;
    stop(new SafepointError("bus_failed", problem, { cause }));
  });
  thread.on("exit", () => stop(new SafepointError("closed", "The bus has been closed.")));

  const answer = (): Promise<unknown> => new Promise((resolve, reject) => calls.push({ resolve, reject }));
  const call = <Name extends Method>(method: Name, ...parameters: Parameters<Folder[Name]>) => {
    if (stopped) return Promise.reject(stopped);
    thread.ref();
    thread.postMessage([method, ...parameters]);
    return answer() as Promise<ReturnType<Folder[Name]>>;
  };
  /** The lock is held until the thread has ended. */
  const end = (): Promise<unknown> => {
    thread.ref();
    return ended;
  };

  try {
    const warning = await answer();
    if (warning) host.report(new SafepointError("unreadable_journal", String(warning)));
  } catch (error) {
    await end();
    throw error;
  }

  let nextPurge: Promise<void> | undefined;
  let lastPurge: Promise<unknown> = Promise.resolve();
  return {
    get: (key) => call("get", key),
    read: (range) => call("read", range),
    write: (operations, options) => call("write", operations, options),
    recover: () => call("recover"),
    purge() {
      // All callers who ask during a purge share the next one. Other requests are served between its steps.
      nextPurge ??= lastPurge.then(async () => {
        nextPurge = undefined;
        while (!(await call("purge")));
      });
      lastPurge = nextPurge.catch(() => {});
      return nextPurge;
    },
    async close() {
      if (!stopped) await call("close");
      await end();
    },
  };
}

function startThread(workerData: string): Worker {
  const folder = packageFolder("embeddedBus");
  const file = join(folder, "bus/local/sqlite/thread");
  // Run from source, as in the tests, it needs a loader.
  const code = existsSync(`${file}.js`)
    ? `import(${JSON.stringify(pathToFileURL(`${file}.js`))})`
    : `require(${JSON.stringify(dependencyFile(folder, "tsx/cjs"))}); require(${JSON.stringify(`${file}.ts`)})`;
  // The process's own flags, such as --input-type, may not suit a thread.
  return new Worker(code, { workerData, execArgv: [], eval: true });
}
