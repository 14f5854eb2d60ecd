import { createHmac, randomBytes } from "node:crypto";
import type { WebSocket } from "ws";
import type { Clock } from "../../base/clock.ts";
import { isLoopback } from "../../integrations/transports/loopback.ts";

export const newSid = (prefix: string): string => prefix + randomBytes(16).toString("hex");

export const isPhoneNumber = (text: string): boolean => /^\+[1-9]\d{6,14}$/.test(text);

/** What the calls of one stand-in share. */
export interface Network {
  accountSid: string;
  authToken: string;
  clock: Clock;
  /** How long a word takes to say. */
  wordMs: number;
  problems: string[];
  /** Aborts when the stand-in closes. */
  signal: AbortSignal;
  WebSocket: typeof WebSocket;
  route(url: string): string;
}

/** Where a request goes, and its signature, which is over the URL as it was given. */
function address(network: Network, url: string, form: Record<string, string> = {}) {
  const target = network.route(url.replace(/^ws/, "http"));
  if (!isLoopback(new URL(target).hostname)) {
    throw new Error(
      `The stand-in only reaches loopback addresses. Give it a route for ${new URL(url).origin}.`,
    );
  }
  const hmac = createHmac("sha1", network.authToken).update(url);
  for (const name of Object.keys(form).sort()) hmac.update(name + form[name]);
  return { target, headers: { "x-twilio-signature": hmac.digest("base64") } };
}

/** Resolves with a webhook's answer, or with nothing if no worker could answer. It throws at a refusal. */
export async function post(
  network: Network,
  url: string,
  form: Record<string, string>,
): Promise<string | undefined> {
  const [plain = "", fragment] = url.split("#");
  const overrides = new URLSearchParams(fragment);
  const policy = overrides.get("rp") ?? "ct";
  for (let retries = Number(overrides.get("rc") ?? 1); retries >= 0 && !network.signal.aborted; retries--) {
    const { target, headers } = address(network, plain, form);
    const body = new URLSearchParams(form);
    const answer = await fetch(target, { method: "POST", headers, body, redirect: "manual" })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch(() => undefined);
    if (answer && answer.status < 300) return answer.text;
    if (answer && answer.status < 500) {
      throw new Error(`${new URL(plain).pathname} answered ${answer.status}: ${answer.text.trim()}`);
    }
    if (!(answer ? /5xx|all/ : /ct|all/).test(policy)) break;
  }
  return undefined;
}

/** Starts a signed WebSocket handshake. */
export function openSocket(network: Network, url: string): WebSocket {
  if (!url.startsWith("wss://") && !(url.startsWith("ws://") && isLoopback(new URL(url).hostname))) {
    throw new Error("The url of <ConversationRelay> must start with wss://.");
  }
  const { target, headers } = address(network, url);
  return new network.WebSocket(target.replace(/^http/, "ws"), { headers, handshakeTimeout: 3000 });
}
