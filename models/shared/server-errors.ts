// Reads errors, as any server words them and any client throws them.
import { type ErrorCode, messageOf, SafepointError } from "../../base/error.ts";
import { Failure, type FailureKind } from "./failure.ts";
import { asNumber, asObject, asText, parseObject } from "./json.ts";

const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join("|"), "i");

/** The runtime also finds an overflow that is worded in no such way, by trying a shorter request. */
const OVERFLOW = anyOf(
  "context.(length|window|size).(has been )?exceeded|exceed_context_size_error", // OpenAI, Cerebras, llama.cpp
  "maximum (context|model|prompt|allowed input) length|context length is only", // vLLM, Mistral, OpenRouter, xAI
  "(exceeds?|exceeded|(greater|longer) than) (\\w+ |model's ){0,3}context (window|size|length|limit)",
  "input token count.{0,40}exceeds the maximum|prompt token count.{0,20}exceeds the limit", // Gemini, Copilot
  "reduce the length of the messages", // Groq
  "(prompt|input)( is)? too long|request_too_large", // Anthropic, Bedrock, Ollama
  "exceeded model token limit|range of input length", // Kimi, Alibaba
);
const FILTERED = anyOf(
  "content.?(filter|policy|management)|ResponsibleAIPolicy|violating our usage polic", // OpenAI, Azure
  "requires moderation|data_inspection_failed|Content Exists Risk", // OpenRouter, Alibaba, DeepSeek
);
const QUOTA =
  /insufficient_quota|exceeded_current_quota|billing_hard_limit|credit balance is too low|specified API usage limits/;
const UNKNOWN_MODEL = /model_not_found|model_decommissioned|not a valid model|model not exist/i;
/** The server checks the model's calls itself: Groq, and then Ollama and llama.cpp. */
const BAD_CALL = /tool_use_failed|error parsing tool call|failed to parse tool call/i;

/** The statuses that the types of errors inside a stream stand for. */
const STATUSES: [RegExp, number][] = [
  [/rate_limit/, 429],
  [/invalid_request/, 400],
  [/authentication_error|permission_error/, 401],
  [/not_found_error/, 404],
];

/** For a model that throws our own errors. */
const CODES: Partial<Record<ErrorCode, FailureKind>> = {
  model_unreachable: "unreachable",
  model_timeout: "silent",
  model_rate_limit: "busy",
  model_failed: "broken",
  model_auth: "auth",
  model_overflow: "overflow",
  model_rejected: "rejected",
};

/** Reads what a client threw: one from OpenAI, Anthropic or the AI SDK, or `fetch` itself. */
export function thrownFailure(cause: unknown): Failure {
  if (cause instanceof Failure) return cause;
  if (cause instanceof SafepointError)
    return new Failure(CODES[cause.code] ?? "unsent", { detail: cause.message, cause });
  const thrown: Record<string, unknown> = Object(cause);
  const status = asNumber(thrown.status ?? thrown.statusCode) ?? 0;
  if (status >= 300) {
    const said = unwrap(thrown.error ?? parseBody(asText(thrown.responseBody)));
    const text = said ? JSON.stringify(said) : messageOf(cause);
    const detail = said ? `${status} ${wordsOf(said)}` : text;
    const headers = new Headers((thrown.headers ?? thrown.responseHeaders) as Headers | undefined);
    return new Failure(kindOf(status, text), { detail, headers, waitMs: waitIn(text), cause });
  }
  if (asObject(thrown.error)) return streamedFailure(thrown.error);
  // No wait mends a certificate, or https:// for a server that speaks plain HTTP.
  if (/certificate|wrong version number/i.test(rootMessage(cause)))
    return new Failure("unsent", { detail: rootMessage(cause), cause });
  // The clients' classes cannot be imported, as they are optional, and their `name` is "Error".
  const type = cause instanceof Error ? `${cause.constructor.name} ${cause.name}` : "";
  if (/Timeout/.test(type)) return new Failure("silent", { detail: "the client's own timeout", cause });
  const detail = rootMessage(cause);
  if (status > 0 || thrown.message === "terminated") return bodyFailure(cause);
  const isConnection = /Connection/.test(type) || thrown.isRetryable || thrown.message === "fetch failed";
  return new Failure(isConnection ? "unreachable" : "unsent", { detail, cause });
}

/** Reads what a response's body threw. */
export function bodyFailure(cause: unknown): Failure {
  const detail = rootMessage(cause);
  return new Failure(/timeout/i.test(detail) ? "silent" : "cut", { detail, cause });
}

/** Reads an error that came inside a stream. `status` is the one that it stands for, if that is known. */
export function streamedFailure(error: unknown, status?: number): Failure {
  const said = unwrap(error);
  const text = JSON.stringify(said);
  const code = status ?? Number(asObject(said)?.status_code ?? asObject(said)?.code);
  const implied = STATUSES.find(([type]) => type.test(text))?.[1] ?? 500;
  const kind = kindOf(code >= 400 && code < 600 ? code : implied, text);
  return new Failure(kind, { detail: wordsOf(said), waitMs: waitIn(text) });
}

function kindOf(status: number, text: string): FailureKind {
  // Not by the word "quota": Gemini speaks of quota and billing when it means a limit per minute.
  if (status === 402 || QUOTA.test(text)) return "quota";
  // A request that is larger than the whole limit per minute never passes by waiting.
  if (status === 429) return /request too large/i.test(text) ? "overflow" : "busy";
  // Before the rest, as this error quotes the model's own words.
  if (BAD_CALL.test(text)) return "badCall";
  if (status === 413 || OVERFLOW.test(text)) return "overflow";
  if (FILTERED.test(text)) return "filtered";
  // llama.cpp answers 500 to an image that it cannot take.
  if (/image input is not supported|failed to (load|decode) image/i.test(text)) return "rejected";
  if (status === 503 || status === 529 || (status === 500 && /overloaded/i.test(text))) return "overloaded";
  if (status >= 500 || status === 409) return "broken";
  if (status === 408) return "silent";
  if (status === 403) return "forbidden";
  // Gemini and xAI answer a wrong key with 400.
  if (status === 401 || /(valid|incorrect).api.key|api key not valid/i.test(text)) return "auth";
  if (/(use|only supported in) (the )?(\/?v1\/responses|responses API)/i.test(text)) return "wrongApi";
  // OpenRouter answers 404 when no provider of the model takes images.
  return (status === 404 && !/image/i.test(text)) || UNKNOWN_MODEL.test(text) ? "unknown" : "rejected";
}

const WAIT =
  /(?:(?:try again|retry) (?:in|after) |retryDelay\\?": ?\\?")((?:[\d.]+ ?(?:ms|[hms])[a-z]* ?)+)/i;
const UNIT_MS: Record<string, number> = { ms: 1, mil: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** As in "Please try again in 1m2.5s", or in Gemini's `RetryInfo`. */
function waitIn(text: string): number | undefined {
  const parts = WAIT.exec(text)?.[1]
    ?.toLowerCase()
    .matchAll(/([\d.]+) ?(ms|mil|[hms])/g);
  return (
    parts && [...parts].reduce((ms, [, count, unit = ""]) => ms + Number(count) * (UNIT_MS[unit] ?? 0), 0)
  );
}

const parseBody = (text: string): unknown => parseObject(`{"body":${text}}`)?.body ?? text;

/** Servers send an error bare, under `error`, in a failed `response`, or (Gemini) in a list. */
function unwrap(body: unknown): unknown {
  const first: unknown = Array.isArray(body) ? body[0] : body;
  return asObject(first)?.error ?? asObject(asObject(first)?.response)?.error ?? first;
}

/** OpenRouter's own message is "Provider returned error", with the provider's in `metadata.raw`. */
function wordsOf(error: unknown): string {
  const { message, metadata } = asObject(error) ?? {};
  const raw = asObject(metadata)?.raw;
  const own = asText(error) || asText(message) || JSON.stringify(error);
  return raw ? `${own}: ${wordsOf(unwrap(typeof raw === "string" ? parseBody(raw) : raw))}` : own;
}

/** "Connection error" and "fetch failed" wrap the message that helps, such as ECONNREFUSED. */
function rootMessage(error: unknown, depth = 5): string {
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : asObject(error)?.cause;
  return inner && depth > 0 ? rootMessage(inner, depth - 1) : messageOf(error);
}
