import { appendFileSync, closeSync, fstatSync, openSync, rmSync } from "node:fs";
import { messageOf } from "../../base/error.ts";
import { CommandError } from "../failure.ts";

export interface RecordFile {
  /** The line is whole in the file when this returns, so that a killed run leaves none cut short. */
  write(record: object): void;
  /** Removes the file if it is empty, as it would only stand in the way of the next try. */
  close(): void;
}

/** Makes a file of JSON lines. It refuses one that exists, since that may have cost hours of a model's time. */
export function createRecordFile(path: string): RecordFile {
  let descriptor: number;
  try {
    descriptor = openSync(path, "wx");
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === "EEXIST";
    const problem = exists
      ? `${path} already exists. Remove it, or choose another --out.`
      : `Cannot write ${path}: ${messageOf(error)}`;
    throw new CommandError("usage", problem);
  }
  return {
    write: (record) => appendFileSync(descriptor, `${JSON.stringify(record)}\n`),
    close() {
      const { size } = fstatSync(descriptor);
      closeSync(descriptor);
      if (size === 0) rmSync(path, { force: true });
    },
  };
}
