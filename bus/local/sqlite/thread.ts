// The thread that holds a `Folder`. It answers once for the opening, and then once for each request, in order.
import { dirname } from "node:path";
import { parentPort, workerData } from "node:worker_threads";
import { type ErrorCode, messageOf, SafepointError } from "../../../base/error.ts";
import { codeOf, damaged } from "./damage.ts";
import { Folder } from "./folder.ts";

export type Method = "get" | "read" | "write" | "recover" | "purge" | "close";
export type Reply = { result: unknown } | { code: ErrorCode; message: string };

const path = String(workerData);
const reply = (message: Reply): void => parentPort?.postMessage(message);

function explained(error: unknown, { opening }: { opening: boolean }): SafepointError {
  if (error instanceof SafepointError) return error;
  const code = codeOf(error);
  if (/^(SQLITE_BUSY|LEVEL_LOCKED)/.test(code)) {
    const remedy =
      "Stop that one, choose another folder, or use natsBus to share agents between processes. " +
      "If a hot reload left it running in this process, give createRuntime `replace: true`.";
    return new SafepointError("bus_locked", `${dirname(path)} is in use by another runtime. ${remedy}`);
  }
  if (/^SQLITE_(CORRUPT|NOTADB|ERROR)/.test(code)) return damaged(path, messageOf(error));
  const remedy = "Check that its disk has room, and that this user may write there.";
  const problem = `Cannot keep data in ${dirname(path)}: ${messageOf(error)}. ${remedy}`;
  return new SafepointError("bus_failed", opening ? problem : `${messageOf(error)} (${path})`);
}

function fail(error: unknown, when: { opening: boolean }): void {
  const { code, message } = explained(error, when);
  reply({ code, message });
}

function serve(folder: Folder): void {
  reply({ result: folder.warning });
  parentPort?.on("message", ([method, ...parameters]: [Method, ...unknown[]]) => {
    try {
      reply({ result: Reflect.apply(folder[method], folder, parameters) });
    } catch (error) {
      return fail(error, { opening: false });
    }
    if (method === "close") parentPort?.close();
    else if (method === "write" || method === "purge") folder.tidy();
  });
}

Folder.open(path).then(serve, (error: unknown) => fail(error, { opening: true }));
