import { z } from "zod";
import { type Failed, TransportError } from "../../plugins/messaging/index.ts";
import { cut, oneLine } from "./text.ts";

/** A service's address, to which a path can be added. */
export const baseUrlSchema = z
  .url({ protocol: /^https?$/, error: "Expected an http or https URL" })
  .refine((url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url), "Leave out credentials, a query and a fragment")
  .transform((url) => url.replace(/\/+$/, ""));

/** Trimmed, since one that is read from a file ends in a line break. */
export const tokenSchema = z
  .string()
  .trim()
  .regex(/^[!-~]+$/, "Expected a token: ASCII, with no spaces");

/** A failure in a service's own words. Without an `outcome`, the HTTP status decides. */
export interface ServiceError {
  reason: string;
  outcome?: Failed | undefined;
  retryAfterMs?: number | undefined;
}

export interface Service {
  name: string;
  /** Struck from every error, since a proxy's answer may quote the request. */
  secrets: readonly (string | undefined)[];
  /** Reads a failure from an answer's JSON, whatever its status. */
  serviceError: z.ZodType<ServiceError>;
}

export interface Post<Receipt> {
  url: string;
  headers?: Record<string, string>;
  body: string | URLSearchParams | FormData | Blob;
  signal: AbortSignal;
  /** What the service answers when it has accepted the request. A login page with status 200 is not that. */
  receipt: z.ZodType<Receipt>;
}

/** Makes one request. Its errors have no `cause`, because those of `fetch` can hold the URL and the headers. */
export async function post<Receipt>(service: Service, request: Post<Receipt>): Promise<Receipt> {
  const { url, receipt, ...init } = request;
  const failure = (outcome: Failed, what: string, retryAfterMs?: number) => {
    const safe = service.secrets.reduce<string>(
      (text, key) => (key ? text.replaceAll(key, "***") : text),
      what,
    );
    return new TransportError(outcome, cut(oneLine(`${service.name} ${safe}`), { max: 400 }), {
      retryAfterMs,
    });
  };

  if (init.signal.aborted) throw failure("retry", "was not asked: the attempt was aborted.");
  const response = await fetch(url, { ...init, method: "POST", redirect: "manual" }).catch(
    (error: unknown) => {
      if (init.signal.aborted) throw failure("unknown", "had not answered when the attempt was aborted.");
      const cause = networkErrorSchema.safeParse(error).data?.cause ?? {};
      const code = cause.code ?? "no error code";
      throw neverConnected(cause)
        ? failure("retry", `could not be reached (${code}).`)
        : failure("unknown", `did not answer (${code}).`);
    },
  );

  const { ok, status, headers } = response;
  const answer: unknown = await response.json().catch(() => undefined);
  if (status >= 300 && status < 400) {
    throw failure("refused", `answered with a redirect (${status}), which is not followed. Check baseUrl.`);
  }
  const serviceError = service.serviceError.safeParse(answer).data;
  if (ok && !serviceError) {
    const accepted = receipt.safeParse(answer);
    if (accepted.success) return accepted.data;
    throw failure("unknown", `answered ${status} without a receipt. Check baseUrl.`);
  }
  const outcome = serviceError?.outcome ?? outcomeOf(status);
  const wait = serviceError?.retryAfterMs ?? readRetryAfter(headers.get("retry-after"));
  const what = serviceError ? `answered ${status}: ${serviceError.reason}` : `answered ${status}.`;
  throw failure(outcome, what, outcome === "retry" ? wait : undefined);
}

function outcomeOf(status: number): Failed {
  if (status === 408 || status === 429) return "retry";
  return status >= 500 ? "unknown" : "refused";
}

/** The header holds seconds or a date. */
function readRetryAfter(header: string | null): number | undefined {
  if (!header) return undefined;
  const wait = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isFinite(wait) ? Math.max(0, Math.ceil(wait)) : undefined;
}

const systemErrorSchema = z.object({ code: z.string().optional(), syscall: z.string().optional() });
// A host with several addresses gives one error for each.
const causeSchema = systemErrorSchema.extend({ errors: z.array(systemErrorSchema).optional() });
const networkErrorSchema = z.object({ cause: causeSchema });

const HANDSHAKE = /CONNECT_TIMEOUT|CERT|UNABLE_TO_VERIFY|WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/;

function neverConnected({ code = "", syscall, errors }: z.infer<typeof causeSchema>): boolean {
  return (
    errors?.every(neverConnected) ??
    (syscall === "connect" || syscall === "getaddrinfo" || HANDSHAKE.test(code))
  );
}
