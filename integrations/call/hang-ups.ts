import { z } from "zod";
import type { PluginHost } from "../../actors/index.ts";
import { backoff } from "../../base/backoff.ts";
import { sleep } from "../../base/clock.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Carrier } from "./carrier.ts";
import { LONGEST_CALL_MS } from "./options.ts";

const RETRY = { firstMs: 1000, maxMs: 300_000 };

const pendingSchema = z.object({ id: z.string(), until: z.number() });
type Pending = z.infer<typeof pendingSchema>;

const isOpen = ({ signal }: PluginHost): boolean => !signal.aborted;
const groupOf = ({ kind }: PluginHost): string => `phone hang-ups ${kind}`;

/**
 * Ends calls at the carrier, and retries a request that fails. The retries belong to the worker and are noted on the bus,
 * so they hold up neither a summary nor a delete, and the next worker to start goes on with them.
 */
export class HangUps {
  readonly #carrier: Carrier;
  /** A runtime that is closing still ends calls, so it stays here until the next one starts. */
  #hosts: PluginHost[] = [];

  constructor(carrier: Carrier) {
    this.#carrier = carrier;
  }

  /** Call it for each runtime that starts. Two workers may then retry one call, which does no harm. */
  start(host: PluginHost): void {
    this.#hosts = [...this.#hosts.filter(isOpen), host];
    host.onServing(async () => {
      for (const stored of await host.shared.values(groupOf(host))) {
        const { data } = pendingSchema.safeParse(stored);
        if (data) this.#retryLater(host, data);
      }
    });
  }

  /** Resolves once the call has ended, or the retry is stored. */
  async request(id: string): Promise<void> {
    try {
      await this.#carrier.hangUp(id);
    } catch (cause) {
      const host = this.#hosts.findLast(isOpen) ?? this.#hosts.at(-1);
      if (!host) throw cause;
      host.report(failure(`Call ${id} could not be hung up, so that is retried.`, cause));
      const pending = { id, until: host.clock.now() + LONGEST_CALL_MS };
      await host.shared.set(groupOf(host), id, pending).finally(() => this.#retryLater(host, pending));
    }
  }

  #retryLater(host: PluginHost, pending: Pending): void {
    this.#retry(host, pending).catch((error: unknown) => host.signal.aborted || host.report(error));
  }

  async #retry(host: PluginHost, { id, until }: Pending): Promise<void> {
    for (let failures = 1; ; failures++) {
      await sleep(host.clock, backoff(failures, RETRY), host.signal);
      try {
        await this.#carrier.hangUp(id);
        break;
      } catch (cause) {
        if (host.clock.now() < until) continue;
        host.report(failure(`Call ${id} was never hung up. Check at the carrier that it has ended.`, cause));
        break;
      }
    }
    await host.shared.set(groupOf(host), id, undefined);
  }
}

const failure = (problem: string, cause: unknown): SafepointError =>
  new SafepointError("channel_failed", `${problem} ${messageOf(cause)}`, { cause });
