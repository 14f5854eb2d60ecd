import { type Model, ModelError } from "../../actors/index.ts";
import type { Blame, ErrorCode } from "../../base/error.ts";
import { holdsSecret, redact } from "./secrets.ts";

interface Traits {
  code: ErrorCode;
  /** What the server did. */
  problem: string;
  remedy: string;
  /** Another attempt may succeed: once an outage is over, in a `few` tries, or at once after this correction. */
  retry?: "wait" | "few" | { correction: string };
  blames?: Blame;
}

const LATER = "Try again later.";

/** Each way that an attempt can fail. */
const KINDS = {
  unreachable: {
    code: "model_unreachable",
    problem: "cannot be reached",
    remedy: "Check that it runs, and the client's baseURL.",
    retry: "wait",
  },
  silent: {
    code: "model_timeout",
    problem: "timed out",
    remedy: "If the model needs longer, raise idleTimeoutMs.",
    retry: "wait",
  },
  busy: {
    code: "model_rate_limit",
    problem: "is limiting requests",
    remedy: "Try again later, or lower concurrency.",
    retry: "wait",
  },
  overloaded: {
    code: "model_failed",
    problem: "is unavailable",
    remedy: LATER,
    retry: "wait",
    blames: "server",
  },
  broken: { code: "model_failed", problem: "failed", remedy: LATER, retry: "wait" },
  cut: { code: "model_failed", problem: "broke off its reply", remedy: LATER, retry: "wait" },
  unfinished: {
    code: "model_failed",
    problem: "sent no finish reason",
    remedy: "If it never sends one, set allowMissingFinish.",
    retry: "few",
  },
  oddFinish: { code: "model_failed", problem: "did not finish its reply", remedy: LATER, retry: "few" },
  empty: {
    code: "model_failed",
    problem: "sent an empty reply",
    remedy: "Try again, or use another model.",
    retry: { correction: "Your last reply was empty. Reply now. If nothing is left to say, say so briefly." },
    blames: "reply",
  },
  badCall: {
    code: "model_failed",
    problem: "could not read the model's tool call",
    remedy: "Check that the server parses this model's calls, or use another model.",
    retry: {
      correction:
        "Your last reply held a tool call that could not be read, so nothing ran and nobody saw it. " +
        "Make the call again as a real tool call that matches its schema, or answer in words.",
    },
    blames: "reply",
  },
  auth: {
    code: "model_auth",
    problem: "refused the API key",
    remedy: "Check the key, and that it may use this model.",
    blames: "settings",
  },
  // A firewall may say this of something in the request.
  forbidden: {
    code: "model_auth",
    problem: "refused access",
    remedy: "Check the key, and that it may use this model.",
  },
  quota: {
    code: "model_rate_limit",
    problem: "says that the quota is used up",
    remedy: "Check the account's plan and billing.",
  },
  overflow: {
    code: "model_overflow",
    problem: "found the request too long",
    remedy: "Shorten it, or use a larger context window.",
  },
  unknown: {
    code: "model_rejected",
    problem: "has no such model or path",
    remedy: "Check the model's name and the client's baseURL.",
    blames: "settings",
  },
  wrongApi: {
    code: "model_rejected",
    problem: "serves this request only on its Responses API",
    remedy: "Use responsesModel in place of openaiModel.",
    blames: "settings",
  },
  rejected: {
    code: "model_rejected",
    problem: "rejected the request",
    remedy: "Check the model's name and params.",
  },
  filtered: {
    code: "model_rejected",
    problem: "stopped the request with its content filter",
    remedy: "Reword the request.",
    blames: "content",
  },
  notStream: {
    code: "model_failed",
    problem: "sent no event stream",
    remedy: "Check the client's baseURL; most end in /v1.",
    blames: "settings",
  },
  unsent: {
    code: "model_failed",
    problem: "gave no answer, as the client failed",
    remedy: "Check the client's options.",
    blames: "settings",
  },
} as const satisfies Record<string, Traits>;

export type FailureKind = keyof typeof KINDS;

const LONGEST_DETAIL = 500;

interface Facts {
  /** What the server or the client said. */
  detail?: string;
  /** Present if the failure came as an HTTP status, and so before anything was streamed. */
  headers?: Headers | undefined;
  /** The wait that the error's body asks for. */
  waitMs?: number | undefined;
  cause?: unknown;
}

/** What the attempts together have shown. */
export interface Verdict {
  note?: string;
  blames?: Blame;
  mayPass?: boolean;
  /** With false, another attempt follows. */
  isFinal?: boolean;
}

/** Why one attempt failed. It may hold secrets, so only its `report` leaves the model. */
export class Failure extends Error {
  readonly kind: FailureKind;
  readonly headers: Headers | undefined;
  readonly waitMs: number | undefined;
  /** The model had begun to write. */
  wasPaid = false;

  constructor(kind: FailureKind, facts: Facts = {}) {
    super(facts.detail, facts);
    this.kind = kind;
    this.headers = facts.headers;
    this.waitMs = facts.waitMs;
  }

  get retry(): Traits["retry"] {
    return (KINDS[this.kind] as Traits).retry;
  }

  /** A server also fails so on a request that it cannot handle, or drops one that is too large. */
  get mayBeRequest(): boolean {
    return !this.wasPaid && (this.kind === "broken" || this.kind === "cut" || this.kind === "unreachable");
  }

  report(about: Model["about"], secrets: readonly string[], verdict: Verdict): ModelError {
    const traits: Traits = KINDS[this.kind];
    const { note = "", blames = traits.blames, mayPass, isFinal = true } = verdict;
    const remedy = isFinal || !traits.remedy.startsWith("Try again") ? traits.remedy : "";
    // Clipping first could leave half a secret, which would no longer be recognised.
    const detail = redact(this.message, secrets).replace(/\s+/g, " ").trim().slice(0, LONGEST_DETAIL);
    const message =
      `${serverOf(about)} ${traits.problem}${detail && ` (${detail})`}. ${note}${remedy}`.trim();
    const cause = this.cause && !holdsSecret(this.cause, secrets) ? { cause: this.cause } : {};
    return new ModelError(traits.code, message, { blames, mayPass, ...cause });
  }
}

function serverOf({ name, server }: Model["about"] = {}): string {
  const port = server && server.port !== 80 && server.port !== 443 ? `:${server.port}` : "";
  return `The server${server ? ` at ${server.address}${port}` : ""} for ${name ? `"${name}"` : "the model"}`;
}
