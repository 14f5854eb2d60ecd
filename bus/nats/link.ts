import { Events, type NatsConnection, type Status } from "nats";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Host } from "../bus.ts";

/** An outage that ends within this time, such as a restart or a move to another node, fails no call. */
const BLIP_MS = 3000;

interface Outage {
  since: number;
  /** The socket is closed. Otherwise the server has only stopped answering. */
  isLost: boolean;
  isLong: boolean;
  /** Resolves when it ends, or has lasted longer than a blip. */
  blip: Promise<void>;
  end(): void;
}

/** Knows whether the server can be reached. It tells the host once of each lost connection, and once of its return. */
export class Link {
  readonly #nats: NatsConnection;
  readonly #host: Host;
  #outage: Outage | undefined;
  #server = "";

  constructor(nats: NatsConnection, host: Host) {
    this.#nats = nats;
    this.#host = host;
    void nats.closed().then((cause) => cause && host.report(closedForGood(cause)));
  }

  /** Why the server is out of reach, if that is known. */
  get fault(): SafepointError | undefined {
    if (this.#nats.isClosed()) return closedForGood();
    const outage = this.#outage;
    if (!outage || !(outage.isLost || outage.isLong)) return undefined;
    const state = outage.isLost ? "has been out of reach" : "has not answered";
    const problem = `NATS at ${this.#server} ${state} for ${secondsSince(outage.since)} s.`;
    return new SafepointError("bus_unreachable", `${problem} Check that the servers are up.`);
  }

  /** Nothing while the link is up. Otherwise it waits out a blip, and then resolves with the fault, if that remains. */
  afterBlip(): Promise<SafepointError | undefined> | undefined {
    const outage = this.#outage;
    return outage?.blip.then(() => (this.#outage === outage ? this.fault : undefined));
  }

  note({ type, data: server }: Status): void {
    const outage = this.#outage;
    if (type === Events.Disconnect && !outage?.isLost) {
      this.#server = String(server);
      (outage ?? this.#begin()).isLost = true;
      this.#host.report(new SafepointError("bus_unreachable", `Lost the connection to NATS at ${server}.`));
    } else if (type === Events.Reconnect && outage) {
      outage.end();
      this.#host.inform?.(`Connected to NATS again, at ${server}, after ${secondsSince(outage.since)} s.`);
    }
  }

  /**
   * Call it when a request has timed out. A ping tells a frozen server from a stream that is between leaders, long
   * before the client's own pings do. If the client knows another server it moves there, and calls wait for that.
   */
  doubt(): void {
    const nats = this.#nats;
    const { options } = nats as { options?: { servers?: string | string[] } };
    const hasOthers = [options?.servers].flat().length > 1 || (nats.info?.connect_urls?.length ?? 0) > 1;
    if (this.#outage || hasOthers || nats.isClosed()) return;
    this.#server = nats.getServer();
    const outage = this.#begin();
    // A ping fails only if the connection is lost, which `note` hears of.
    nats.flush().then(
      () => outage.isLost || outage.end(),
      () => {},
    );
  }

  close(): void {
    this.#outage?.end();
  }

  #begin(): Outage {
    let endBlip: () => void;
    const lengthen = (): void => {
      outage.isLong = true;
      endBlip();
    };
    // If this process was blocked, the server's answer may be waiting to be read.
    const timer = setTimeout(() => setImmediate(lengthen), BLIP_MS);
    const outage: Outage = {
      since: Date.now(),
      isLost: false,
      isLong: false,
      blip: new Promise((resolve) => {
        endBlip = resolve;
      }),
      end: () => {
        clearTimeout(timer);
        if (this.#outage === outage) this.#outage = undefined;
        endBlip();
      },
    };
    this.#outage = outage;
    return outage;
  }
}

const secondsSince = (time: number): string => ((Date.now() - time) / 1000).toFixed(1);

function closedForGood(cause?: Error): SafepointError {
  const problem = `The connection to NATS has closed for good${cause ? ` (${messageOf(cause)})` : ""}.`;
  return new SafepointError("bus_unreachable", `${problem} Restart this process.`, { cause });
}

/** Passes on the statuses of a connection, until the function that it returns is called. */
export function watch(nats: NatsConnection, callback: (status: Status) => void): () => void {
  const statuses = nats.status();
  void (async () => {
    for await (const status of statuses) callback(status);
  })();
  return () => (statuses as typeof statuses & { stop?(): void }).stop?.();
}
