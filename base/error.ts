/** The stable code of each error that Safepoint throws or reports, grouped by whose fault it is. */
export type ErrorCode =
  // The caller's.
  | "invalid_config"
  | "invalid_address"
  | "invalid_event"
  | "invalid_request"
  | "unknown_kind"
  | "closed"
  // The model server's, or its settings'.
  | "model_auth"
  | "model_unreachable"
  | "model_rate_limit"
  | "model_rejected"
  | "model_overflow"
  | "model_timeout"
  | "model_failed"
  // The agent's.
  | "step_limit"
  | "hop_limit"
  | "budget_spent"
  | "child_failed"
  | "cancel_failed"
  | "parked"
  | "hook_failed"
  // The outside world's.
  | "channel_failed"
  | "transport_failed"
  | "sandbox_failed"
  | "mcp_failed"
  | "telemetry_failed"
  // The bus's.
  | "bus_unreachable"
  | "bus_locked"
  | "bus_full"
  | "bus_failed"
  | "fenced"
  | "unreadable_journal";

/** Every error that Safepoint throws. The message names the cause and, where there is one, the remedy. */
export class SafepointError extends Error {
  override readonly name = "SafepointError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }

  /** The command and a user's module may each load their own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): value is SafepointError {
    return value instanceof Error && value.name === "SafepointError";
  }
}

/** Whether `thrown` is one of our errors, with one of these codes. */
export const hasCode = <Code extends ErrorCode>(
  thrown: unknown,
  ...codes: Code[]
): thrown is SafepointError & { code: Code } =>
  thrown instanceof SafepointError && codes.some((code) => code === thrown.code);

/** The message of anything that was thrown. It never throws itself. */
export function messageOf(thrown: unknown): string {
  try {
    if (thrown instanceof Error) return String(thrown.message || thrown.name);
    return (typeof thrown === "object" && JSON.stringify(thrown)) || String(thrown);
  } catch {
    return "an error that cannot be printed";
  }
}

/** `thrown` itself if it is ours, or else an error with the given code that wraps it. */
export function asSafepointError(thrown: unknown, code: ErrorCode): SafepointError {
  if (thrown instanceof SafepointError) return thrown;
  return new SafepointError(code, messageOf(thrown), { cause: thrown });
}

/** What is at fault: something in the request, the model's options, the state of its server, or this one reply. */
export type Blame = "content" | "settings" | "server" | "reply";

/** A model's error that may know what is at fault, which spares the runtime a search for it. */
export class ModelError extends SafepointError {
  readonly blames: Blame | undefined;
  /** The fault may pass, and the model was given no more time to wait for that. */
  readonly mayPass: boolean;

  constructor(
    code: ErrorCode,
    message: string,
    options: ErrorOptions & { blames?: Blame | undefined; mayPass?: boolean | undefined },
  ) {
    super(code, message, options);
    this.blames = options.blames;
    this.mayPass = options.mayPass ?? false;
  }
}

/** What is at fault, if the error knows. */
export const blameOf = (error: SafepointError): Blame | undefined => (error as Partial<ModelError>).blames;

/** What `work` returns, or nothing if it throws. */
export function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
