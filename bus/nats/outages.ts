import { Events, type NatsConnection, type Status } from "nats";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Host } from "../bus.ts";

/** Returns a reader of the connection's statuses, which tells the host once of each outage and once of its end. */
export function outageReporter(nats: NatsConnection, host: Host): (status: Status) => void {
  let lostAt: number | undefined;
  void nats.closed().then((cause) => {
    if (!cause) return;
    const problem = `The connection to NATS has closed for good (${messageOf(cause)}). Restart this process.`;
    host.report(new SafepointError("bus_unreachable", problem, { cause }));
  });
  return ({ type, data: server }) => {
    if (type === Events.Disconnect && lostAt === undefined) {
      lostAt = Date.now();
      host.report(new SafepointError("bus_unreachable", `Lost the connection to NATS at ${server}.`));
    } else if (type === Events.Reconnect && lostAt !== undefined) {
      host.inform?.(
        `Connected to NATS again, at ${server}, after ${((Date.now() - lostAt) / 1000).toFixed(1)} s.`,
      );
      lostAt = undefined;
    }
  };
}
