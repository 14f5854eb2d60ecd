import { type ErrorCode, messageOf, SafepointError } from "../base/error.ts";

export const EXIT = { ok: 0, failed: 1, usage: 2, unanswered: 3, unreachable: 4 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

export type FailureCode =
  | ErrorCode
  | "usage"
  | "bad_module"
  | "not_running"
  | "unknown_agent"
  | "cancelled"
  | "bad_file"
  | "timeout"
  | "unexpected";

/** Why a command could not do its job. It is what `--json` prints, and what the local server sends. */
export interface CommandFailure {
  code: FailureCode;
  message: string;
}

export class CommandError extends Error {
  override readonly name = "CommandError";
  readonly code: FailureCode;

  constructor(code: FailureCode, message: string) {
    super(message);
    this.code = code;
  }
}

const EXITS: Partial<Record<FailureCode, ExitCode>> = {
  usage: EXIT.usage,
  invalid_address: EXIT.usage,
  invalid_event: EXIT.usage,
  invalid_request: EXIT.usage,
  unknown_kind: EXIT.usage,
  unknown_agent: EXIT.usage,
  timeout: EXIT.unanswered,
  not_running: EXIT.unreachable,
  bus_unreachable: EXIT.unreachable,
  bus_locked: EXIT.unreachable,
  closed: EXIT.unreachable,
};

export const exitCodeOf = ({ code }: CommandFailure): ExitCode => EXITS[code] ?? EXIT.failed;

/** An error may quote any argument, so a URL in it loses its credentials, with or without its scheme. */
const CREDENTIALS = /(?<=:\/\/)(?!\/)\S{0,4096}@|\b[\w.%-]{1,256}:(?!\/\/)\S{0,4096}@/g;

export function failureOf(thrown: unknown): CommandFailure {
  const isOurs = thrown instanceof CommandError || thrown instanceof SafepointError;
  return { code: isOurs ? thrown.code : "unexpected", message: messageOf(thrown).replace(CREDENTIALS, "") };
}

export const stoppedError = (): CommandError =>
  new CommandError("closed", "The server has stopped. What it had stored is kept for its next start.");

export const notRunningError = (
  dir: string,
  remedy = "Start one with: safepoint serve <module>",
): CommandError => new CommandError("not_running", `A server is not running in ${dir}. ${remedy}`);
