// What the strict server's endpoints share.
import type { Model } from "../actors/model.ts";
import { asSafepointError, type ErrorCode } from "../base/error.ts";
import type { SteerOutcome } from "./responses/steer-outcome.ts";
import type { WireError } from "./wire-response.ts";

export interface Served {
  apiKey: string;
  models: ReadonlyMap<string, Model>;
  requests: unknown[];
  rejections: string[];
  onSteer(): SteerOutcome;
}

/** How a model's error goes on the wire. Any other is a 500. */
const WIRE_ERRORS: Partial<Record<ErrorCode, Omit<WireError, "message">>> = {
  model_rejected: { status: 400 },
  model_overflow: { status: 400, code: "context_length_exceeded" },
  model_auth: { status: 401 },
  model_timeout: { status: 408 },
  model_rate_limit: { status: 429 },
};

export function wireErrorOf(thrown: unknown): WireError {
  const { code, message } = asSafepointError(thrown, "model_failed");
  return { status: 500, ...WIRE_ERRORS[code], message };
}

export function unknownModel(name: string): WireError {
  return { status: 404, code: "model_not_found", message: `The model "${name}" does not exist.` };
}

export function errorObject({ status, message, code }: WireError): object {
  return {
    message,
    type: status < 500 ? "invalid_request_error" : "server_error",
    param: null,
    code: code ?? status,
  };
}

export function roughTokens(value: object): number {
  return Math.ceil(JSON.stringify(value).length / 4);
}
