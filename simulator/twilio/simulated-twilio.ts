import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { z } from "zod";
import { type Clock, clockSchema, systemClock } from "../../base/clock.ts";
import { functionSchema, readOptions } from "../../base/validation.ts";
import { importPeer } from "../../models/shared/peers.ts";
import type { SimulatedCall } from "./api.ts";
import { Call, type Plan } from "./call.ts";
import { type Network, newSid } from "./network.ts";
import { LONGEST_CALL_SECONDS, serveCalls } from "./rest-api.ts";

/** The options of `simulatedTwilio`. */
export interface SimulatedTwilioOptions {
  /** The webhook of the account's phone number, which `call` needs: `<publicUrl>/voice`. */
  voiceUrl?: string | undefined;
  /** Times speech, ringing, time limits and reconnects. Default: real time. */
  clock?: Clock | undefined;
  /** How fast both parties speak. At `Infinity` or 0, speech takes no time. Default: 160. */
  wordsPerMinute?: number | undefined;
  /**
   * Stands for a load balancer. It is given the http or https URL of each request and WebSocket, and returns the
   * loopback URL to send that to. The signature stays that of the first URL.
   */
  route?: ((url: string) => string) | undefined;
}

/** A running `simulatedTwilio`. */
export interface SimulatedTwilio {
  /** Spread it into the options of `twilioCarrier`. */
  readonly account: { accountSid: string; authToken: string; from: string; baseUrl: string };
  /** A key that the REST API takes too. */
  readonly apiKey: { sid: string; secret: string };
  /** Every call so far, in order. */
  readonly calls: readonly SimulatedCall[];
  /** Each invalid request, frame or TwiML document, and each refusal of a signed request. */
  readonly problems: readonly string[];
  /** The next call that the agent dials or transfers to, which rings. It rejects when the stand-in closes. */
  nextCall(): Promise<SimulatedCall>;
  /** Calls the agent. It resolves when the call is connected or over; a refused call is `busy`. */
  call(numbers?: { from?: string | undefined; to?: string | undefined }): Promise<SimulatedCall>;
  /** Flushes every call. */
  flush(): Promise<void>;
  /** Throws if there are `problems`. */
  assertDone(): void;
  /** Cuts all calls, with no more webhooks, and stops serving. */
  close(): Promise<void>;
}

const optionsSchema = z.strictObject({
  voiceUrl: z.url().nullish(),
  clock: clockSchema.nullish(),
  wordsPerMinute: z.union([z.number().min(0), z.literal(Number.POSITIVE_INFINITY)]).nullish(),
  route: functionSchema.nullish(),
});

/**
 * A strict stand-in for Twilio on a loopback port, for tests of an agent that phones. It needs the package `ws`.
 *
 * It serves the Calls resource, follows your TwiML, signs its requests, and plays the agent's text word by word. It
 * sends requests only to loopback addresses. A call rings for 60 s, and a transfer for 30 s. The frames `play`,
 * `language` and `config` count as invalid, as do verbs other than `<Connect>`, `<Dial>`, `<Reject>` and `<Hangup>`.
 *
 * @example
 * const twilio = await simulatedTwilio();
 * const carrier = twilioCarrier({ ...twilio.account, publicUrl });
 * const call = await twilio.nextCall();
 * await call.answer();
 * await call.say("Hello, how can I help?");
 */
export async function simulatedTwilio(options: SimulatedTwilioOptions = {}): Promise<SimulatedTwilio> {
  readOptions("simulatedTwilio", optionsSchema, options);
  const wordsPerMinute = options.wordsPerMinute ?? 160;
  const account = { accountSid: newSid("AC"), authToken: newSid(""), from: "+12025550100" };
  const apiKey = { sid: newSid("SK"), secret: newSid("") };
  const closing = new AbortController();
  const problems: string[] = [];
  const network: Network = {
    ...account,
    problems,
    clock: options.clock ?? systemClock,
    wordMs: wordsPerMinute === 0 ? 0 : 60_000 / wordsPerMinute,
    signal: closing.signal,
    WebSocket: (await importPeer("ws")).WebSocket,
    route: options.route ?? ((url) => url),
  };

  const calls = new Map<string, Call>();
  const unclaimed: Call[] = [];
  const waiting: { resolve(call: Call): void; reject(error: unknown): void }[] = [];
  function place(plan: Plan): Call {
    const call = new Call(network, plan);
    calls.set(call.id, call);
    if (plan.direction === "inbound") return call;
    const waiter = waiting.shift();
    if (waiter) waiter.resolve(call);
    else unclaimed.push(call);
    return call;
  }

  const server = createServer((request, response) => {
    serveCalls(request, { account, apiKey, calls, problems, place }).then(
      ({ status, ...body }) =>
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
      () => response.destroy(),
    );
  });
  // Closing an idle connection races with a client that is reusing it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    account: { ...account, baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
    apiKey,
    problems,
    get calls() {
      return [...calls.values()];
    },
    async nextCall() {
      closing.signal.throwIfAborted();
      return unclaimed.shift() ?? new Promise((resolve, reject) => waiting.push({ resolve, reject }));
    },
    async call({ from = "+12025550142", to = account.from } = {}) {
      closing.signal.throwIfAborted();
      const url = options.voiceUrl;
      if (!url) throw new Error("To call the agent, give simulatedTwilio a voiceUrl.");
      const call = place({
        from,
        to,
        url,
        direction: "inbound",
        ringSeconds: 60,
        limitSeconds: LONGEST_CALL_SECONDS,
        place,
      });
      await call.flush();
      return call;
    },
    async flush() {
      await Promise.all([...calls.values()].map((call) => call.flush()));
    },
    assertDone() {
      if (problems.length > 0)
        throw new Error(`The simulated Twilio found problems:\n${problems.join("\n")}`);
    },
    async close() {
      closing.abort(new Error("The simulated Twilio has closed."));
      for (const { reject } of waiting.splice(0)) reject(closing.signal.reason);
      for (const call of calls.values()) {
        call.end("completed");
        call.drop();
      }
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
