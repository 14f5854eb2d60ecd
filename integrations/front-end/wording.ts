// An error's own message may name a host, a path or a key, so the browser gets these instead.

const BY_CODE: Record<string, string> = {
  model_rate_limit: "The model is busy. Try again in a moment.",
  model_timeout: "The model took too long to answer.",
  model_overflow: "The conversation is too long for the model.",
  step_limit: "The agent took too many steps without an answer.",
  budget_spent: "This chat has used up its budget.",
};

export const NOT_ANSWERED = "The agent could not answer.";

/** What to say of an `error` output, if it is one that ends a turn. */
export const turnFailure = (code: string): string | undefined =>
  BY_CODE[code] ?? (code.startsWith("model_") ? NOT_ANSWERED : undefined);

export const CALL_ENDINGS = {
  error: { state: "failed", error: "The tool failed." },
  timeout: { state: "failed", error: "The tool took too long." },
  unknown: { state: "failed", error: "It is not known whether the tool finished." },
  aborted: { state: "stopped", error: "Stopped." },
  skipped: { state: "stopped", error: "Stopped before it started." },
} as const;
