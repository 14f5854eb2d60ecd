import type { Outcome } from "../../actors/index.ts";

// The protocol fixes the codes. A caller learns nothing of the model server or the bus from these texts.
const FAILURES = {
  bad_request: [400, "The request is malformed."],
  interrupted: [409, "The agent was interrupted before it answered."],
  expired: [409, "The prompt expired before the agent read it."],
  too_many_streams: [429, "Too many requests wait for this agent. This one was not stored."],
  failed: [500, "The agent failed to answer."],
  timeout: [500, "The agent has not answered in time. It may still act on the prompt."],
  closing: [500, "The service is closing. The agent may still act on the prompt."],
  internal: [500, "The service failed. The prompt may or may not have reached the agent."],
} as const;

/** Why a stream ends with no answer, as its caller is told. */
export class ProtocolFailure extends Error {
  readonly reason: keyof typeof FAILURES;
  readonly code: number;
  readonly description: string;

  constructor(reason: keyof typeof FAILURES, detail?: string) {
    const [code, description] = FAILURES[reason];
    super(detail ?? description);
    this.reason = reason;
    this.code = code;
    this.description = description;
  }
}

/** The text of an answer. Any other outcome is thrown. */
export function answerIn({ status, text }: Outcome): string {
  if (status === "answered") return text;
  throw status === "rejected" ? new ProtocolFailure("bad_request", text) : new ProtocolFailure(status);
}
