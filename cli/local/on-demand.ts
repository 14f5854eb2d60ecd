import type { AgentKey } from "../../base/address.ts";
import type { Bus, BusConnection, Owner, Worker } from "../../bus/bus.ts";

/**
 * A bus on disk whose agents run only once this process has sent them something. The others' unfinished work and due
 * timers stay stored for the next server. What is sent before `hasStarted` does not count, since a runtime that starts
 * with new schedules, or on imported agents, writes to them all.
 */
export const onDemand = (bus: Bus, hasStarted: () => boolean): Bus => ({
  ...bus,
  connect: async (host) => holdBack(await bus.connect(host), hasStarted),
});

function holdBack(bus: BusConnection, hasStarted: () => boolean): BusConnection {
  const wanted = new Set<AgentKey>();
  /** What starts each agent that the bus has handed out, and that nobody has written to. */
  const held = new Map<AgentKey, () => void>();
  let isDrained = false;

  const owning =
    (worker: Worker): Worker["own"] =>
    (lease) => {
      if (wanted.has(lease.agent)) return worker.own(lease);
      let owner: Owner | undefined;
      held.set(lease.agent, () => (owner = worker.own(lease)));
      return {
        notify: (seq, lane) => owner?.notify(seq, lane),
        answer: async (question) => owner?.answer(question),
        evict: (reason) => owner?.evict(reason),
      };
    };

  return {
    ...bus,
    serve: (kind, worker) => bus.serve(kind, { ...worker, own: owning(worker) }),
    async publish(agent, message, options) {
      const seq = await bus.publish(agent, message, options);
      if (!hasStarted()) return seq;
      wanted.add(agent);
      if (!isDrained) held.get(agent)?.();
      held.delete(agent);
      return seq;
    },
    drain() {
      isDrained = true;
      return bus.drain();
    },
  };
}
