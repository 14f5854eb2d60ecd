// What the adapters' errors mean.

import type { Adapter } from "chat";
import { messageOf } from "../../base/error.ts";
import type { Failed } from "../../plugins/messaging/index.ts";
import { SLACK_OUTCOMES } from "../transports/slack.ts";

const REFUSED = new Set([
  "AUTH_FAILED",
  "NOT_FOUND",
  "PERMISSION_DENIED",
  "VALIDATION_ERROR",
  "NOT_IMPLEMENTED",
]);
const RATE_LIMITED = new Set(["RATE_LIMITED", "slack_webapi_rate_limited_error"]);
const NEVER_CONNECTED =
  /\b(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|UND_ERR_CONNECT_TIMEOUT)\b/;

/** What became of a post that has failed, and how long the platform asks to wait. */
export function outcomeOf(error: unknown): { outcome: Failed; waitMs?: number } {
  const {
    code,
    retryAfter,
    retryAfterMs,
    data,
    originalError,
    status = originalError?.status,
  } = Object(error);
  if (RATE_LIMITED.has(code) || status === 429)
    return { outcome: "retry", waitMs: retryAfterMs ?? (retryAfter ?? 0) * 1000 };
  if (code === "slack_webapi_platform_error")
    return { outcome: SLACK_OUTCOMES.get(data?.error) ?? "refused" };
  if (REFUSED.has(code) || (status >= 400 && status < 500)) return { outcome: "refused" };
  return { outcome: neverConnected(error) ? "retry" : "unknown" };
}

function neverConnected(error: unknown, depth = 0): boolean {
  if (!(error instanceof Error) || depth > 4) return false;
  const { code, message, originalError, cause } = Object(error);
  return NEVER_CONNECTED.test(`${code} ${message}`) || neverConnected(originalError ?? cause, depth + 1);
}

/** An error's words, without its causes, which hold whole requests, and without anything like a bot's token. */
export const describeFailure = (error: unknown): string =>
  messageOf(error)
    .slice(0, 1000)
    .replace(/\bx(?:ox\w|app)-[\w-]+|\d{5,}:[\w-]{30,}/g, "(token)");

/**
 * By default Slack's client repeats a post whose outcome is unknown, for half an hour, and puts the token in its errors,
 * which the adapter logs. An adapter that exists has no public way to change that.
 */
export function stopOwnRetries(adapter: Adapter): void {
  if (adapter.name !== "slack") return;
  Object.assign(Object(adapter)._client ?? {}, {
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    attachOriginalToWebAPIRequestError: false,
  });
}
