import { textIn } from "../../../base/text.ts";
import type { ChannelEvent, ChannelLink } from "../../../plugins/channels/index.ts";
import { jsonIn, orEmpty } from "../payload.ts";
import { isPermanent } from "../retry.ts";
import { describeGithub, isFields } from "./github.ts";
import { SCHEMES } from "./schemes.ts";
import type { SignerOf } from "./signers.ts";
import { tokenBucket } from "./token-bucket.ts";

export interface Settings {
  scheme: keyof typeof SCHEMES;
  signerOf: SignerOf;
  maxBytes: number;
  perMinute: number;
  toleranceMs: number;
  trim: boolean;
}

export interface Receiver {
  receive(request: Request): Promise<Response>;
  /** Resolves when no event is being stored. */
  settled(): Promise<unknown>;
}

const REMEMBERED_IDS = 1024;

const answer = (status: number, text: string, headers?: Record<string, string>): Response =>
  new Response(`${text}\n`, { status, headers });

export const notFound = (): Response => answer(404, "There is no webhook at this path.");
export const unavailable = (): Response =>
  answer(503, "The event was not stored. Send it again.", { "retry-after": "5" });
const accepted = (): Response => answer(202, "Accepted.");

/** Turns requests into events, for one run of a channel. */
export function createReceiver(settings: Settings, link: ChannelLink): Receiver {
  const { scheme, signerOf, maxBytes, toleranceMs } = settings;
  // Only a tenant that has proved itself gets one.
  const buckets = new Map<string | undefined, () => number>();
  const storing = new Set<Promise<Response>>();
  // The agent drops repeats anyway. This keeps replays of a captured request from using up the rate limit.
  const stored = new Set<string>();

  async function receive(request: Request): Promise<Response> {
    const { method, headers } = request;
    if (method !== "POST") return answer(405, "Use POST.", { allow: "POST" });
    if (request.bodyUsed) {
      link.report(new Error("A webhook's body was already read. Mount the channel before any body parser."));
      return unavailable();
    }
    const body = await readBody(request, maxBytes);
    if (body instanceof Response) return body;

    const signer = await signerOf(request).catch(link.report);
    if (!signer) return unavailable();
    const { tenant, secrets } = signer;
    const given = SCHEMES[scheme]({ headers, body, secrets, toleranceMs, now: link.clock.now() });
    if (given === undefined) {
      const challenge = scheme === "bearer" ? { "www-authenticate": "Bearer" } : undefined;
      return answer(401, "The signature or token is missing, wrong or out of date.", challenge);
    }
    // One tenant must not be able to use up another's ids.
    const id = tenant === undefined ? given : `${tenant}/${given}`;
    if (stored.has(id)) return accepted();
    const event = readEvent(headers, body, settings);
    if (event instanceof Response) return event;

    if (link.signal.aborted) return unavailable();
    const secondsToWait = buckets.get(tenant) ?? tokenBucket(settings.perMinute, link.clock);
    buckets.set(tenant, secondsToWait);
    const seconds = secondsToWait();
    if (seconds > 0) return answer(429, "Too many events.", { "retry-after": String(seconds) });
    const outcome = store({ id, ...event, ...(tenant !== undefined && { tenant }) });
    storing.add(outcome);
    return outcome.finally(() => storing.delete(outcome));
  }

  async function store(event: ChannelEvent): Promise<Response> {
    try {
      await link.deliver(event);
    } catch (error) {
      link.report(error);
      return isPermanent(error) ? answer(422, "The body cannot be made into an event.") : unavailable();
    }
    stored.add(event.id);
    const [oldest = ""] = stored;
    if (stored.size > REMEMBERED_IDS) stored.delete(oldest);
    return accepted();
  }

  return { receive, settled: () => Promise.all(storing) };
}

export async function readBody({ headers, body }: Request, maxBytes: number): Promise<Uint8Array | Response> {
  const tooLarge = () => answer(413, `The body is over ${maxBytes} bytes.`);
  if (Number(headers.get("content-length")) > maxBytes) return tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    // Cancelling would destroy the socket before the refusal is written.
    for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size > maxBytes) return tooLarge();
      chunks.push(chunk);
    }
  } catch {
    return answer(400, "The body broke off.");
  }
  return Buffer.concat(chunks);
}

/** The event in an authentic body, or the answer to one that gives none. */
function readEvent(
  headers: Headers,
  body: Uint8Array,
  settings: Settings,
): Omit<ChannelEvent, "id"> | Response {
  const text = textIn(body);
  if (text === undefined) return answer(415, "The body is not UTF-8 text.");
  const type = headers.get("content-type") ?? "";

  if (settings.scheme !== "github") {
    const content = text && /^[^;]*[/+]json\s*(;|$)/i.test(type) ? jsonIn(text) : text;
    if (content === undefined) return answer(400, "The body is not JSON, as its Content-Type says.");
    return { source: { type: "webhook" }, content: orEmpty(content) };
  }

  const name = headers.get("x-github-event") ?? "";
  if (name === "ping") return answer(200, "Pong.");
  if (!/^\w{1,64}$/.test(name)) return answer(400, "The X-GitHub-Event header is missing or malformed.");
  const payload = jsonIn(text) ?? jsonIn(new URLSearchParams(text).get("payload") ?? "");
  if (!isFields(payload)) return answer(400, "The body is neither a JSON object nor a form that holds one.");
  const content = describeGithub(name, payload, settings);
  return { source: { type: "github", ...(content.sender && { sender: content.sender }) }, content };
}
