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
  const kinds = new Map<string, Promise<{ inbox: string; windowMs: number }>>();

  async function setUp(agent: AgentKey): Promise<{ inbox: string; windowMs: number }> {
    try {
      const inbox = await provision(kindOf(agent));
      return { inbox, windowMs: (await streams.config("journal", agent)).windowMs };
    } catch (error) {
      kinds.delete(kindOf(agent));
      throw error;
    }
  }

  return async (agent, own) => {
    const prepared = kinds.get(kindOf(agent)) ?? setUp(agent);
    kinds.set(kindOf(agent), prepared);
    const { inbox, windowMs } = await prepared;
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
