import { SafepointError } from "../../../base/error.ts";

export function damaged(folder: string, problem: string, otherRemedy = ""): SafepointError {
  const remedy = `Restore the folder from a backup, or move it away to start empty. ${otherRemedy}`;
  const message = `The store in ${folder} is damaged: ${problem}. ${remedy}`;
  return new SafepointError("unreadable_journal", message.trim());
}

/** The `code` of an error from SQLite, LevelDB or the file system. */
export const codeOf = (error: unknown): string =>
  error instanceof Error && "code" in error ? String(error.code) : "";
