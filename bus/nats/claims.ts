import { type AgentKey, kindOf } from "../../base/address.ts";
import { hasCode } from "../../base/error.ts";
import type { BusConnection, Host } from "../bus.ts";
import { Journal, takenOver } from "./journal.ts";
import { ACK_WAIT_MS } from "./layout.ts";
import { NatsLease } from "./lease.ts";
import type { Streams } from "./streams.ts";

/** A worker claims a reserved agent once for each of its deliveries, at most. */
const TRIES = 5;

interface Options extends Pick<Host, "report"> {
  /** Makes a kind's streams, and returns its inbox's identity. */
  provision(kind: string): Promise<string>;
}

/** Takes agents as a worker does, though with no delivery. Workers then pass their deliveries to this owner. */
export function natsClaims(streams: Streams, { provision, report }: Options): BusConnection["claim"] {
  const kinds = new Map<string, { inbox: string; windowMs: number }>();

  async function prepare(agent: AgentKey): Promise<{ inbox: string; windowMs: number }> {
    const kind = kindOf(agent);
    const prepared = kinds.get(kind) ?? {
      inbox: await provision(kind),
      windowMs: (await streams.config("journal", agent)).windowMs,
    };
    kinds.set(kind, prepared);
    return prepared;
  }

  return async (agent, own) => {
    const { inbox, windowMs } = await prepare(agent);
    for (let tries = 1; ; tries++) {
      const head = await new Journal(streams, agent).head();
      if (head.listed) throw takenOver(agent);
      const renewal = setInterval(() => lease.renew(), ACK_WAIT_MS / 3).unref();
      const lease = new NatsLease(streams, {
        agent,
        head: { ...head, inbox: head.inbox ?? inbox, worker: undefined },
        windowMs,
        usesSystemClock: false,
        report,
        onRelease() {
          clearInterval(renewal);
          lease.handOver();
        },
      });
      try {
        return await lease.claim({ own });
      } catch (error) {
        lease.release();
        if (!hasCode(error, "fenced") || tries === TRIES) throw error;
      }
    }
  };
}
