import { setTimeout as sleep } from "node:timers/promises";
import type { ConsumerMessages, JsMsg } from "nats";
import { explainFailure, isPassing } from "./errors.ts";
import { CONSUMER } from "./layout.ts";
import type { Streams } from "./streams.ts";

/** Short fetches, and not `consume()`, which can take 15 s to notice that a server has gone. */
export const FETCH = { max_messages: 256, expires: 1000 };

/** A fetch ends each second, so a loop that has not come round for this long is stuck. */
const STUCK_MS = 10_000;

export interface Puller {
  stop(): void;
  /** Why it takes no messages. */
  problem(): string | undefined;
}

interface Options {
  stream: string;
  onMessage(message: JsMsg): void;
  /** Awaited before each fetch. It is told if the last one failed. */
  ready(afterFailure: boolean): Promise<void>;
  report(error: unknown): void;
}

/** Takes this worker's share of a stream's messages, until it is stopped. */
export async function pull(streams: Streams, { stream, onMessage, ready, report }: Options): Promise<Puller> {
  const consumer = await streams.persist(`open the consumer of ${stream}`, () =>
    streams.client.consumers.get(stream, CONSUMER),
  );
  let fetch: ConsumerMessages | undefined;
  let stopped = false;
  let fetchedAt = Date.now();
  let fault: string | undefined;
  // A server's `max_request_batch` is in the consumer's settings, and a larger fetch is refused.
  const { max_batch } = (await consumer.info(true)).config;
  const request = { ...FETCH, max_messages: Math.min(max_batch || Infinity, FETCH.max_messages) };

  async function run(): Promise<void> {
    for (let failed = false; !stopped && !streams.nats.isClosed(); ) {
      try {
        await ready(failed);
        if (stopped) return;
        fetch = await consumer.fetch(request);
        if (stopped) fetch.stop();
        for await (const message of fetch) onMessage(message);
        failed = false;
        fault = undefined;
        fetchedAt = Date.now();
      } catch (error) {
        if (stopped) return;
        failed = true;
        const failure = isPassing(error) ? undefined : explainFailure(`fetch from ${stream}`, error);
        // A passing fault is the server's, and not this worker's.
        if (failure) report(failure);
        else fetchedAt = Date.now();
        fault = failure?.message;
        await sleep(isPassing(error) ? 100 : FETCH.expires, undefined, { ref: false });
      }
    }
  }

  void run();
  return {
    stop() {
      stopped = true;
      fetch?.stop();
    },
    problem: () =>
      fault ??
      (Date.now() - fetchedAt > STUCK_MS
        ? `It has not fetched from ${stream} for over ${STUCK_MS / 1000} s.`
        : undefined),
  };
}
