import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import type { BusMessage } from "../bus.ts";
import type { Streams } from "./streams.ts";

/** Carries the id of an event whose body names none. */
export const ID_HEADER = "Safepoint-Id";
/** Carries the time at which another bus took an imported event. */
export const SENT_HEADER = "Safepoint-Sent-At";

/**
 * Stores messages in inboxes, one at a time for each sender and reader. With several in flight, one that had to be sent again
 * would be stored behind later ones, so a halt could come before the work that it is meant to stop.
 */
export class Post {
  readonly #streams: Streams;
  readonly #lines = new Map<string, Promise<number>>();

  constructor(streams: Streams) {
    this.#streams = streams;
  }

  async send(agent: AgentKey, message: BusMessage, from = ""): Promise<number> {
    const line = `${from} ${agent}`;
    const store = (): Promise<number> => this.#store(agent, message);
    // If the servers did not answer, fail the queued messages at once. Each would otherwise wait just as long to
    // fail.
    const afterFailure = (error: SafepointError) =>
      error.code === "bus_unreachable" ? Promise.reject(error) : store();
    const stored = this.#lines.get(line)?.then(store, afterFailure) ?? store();
    this.#lines.set(line, stored);
    try {
      return await stored;
    } finally {
      if (this.#lines.get(line) === stored) this.#lines.delete(line);
    }
  }

  async #store(agent: AgentKey, { lane, body, id, trace, sentAt }: BusMessage): Promise<number> {
    const { nats, layout } = this.#streams;
    const { isRemote, largestStored } = this.#streams;
    const largest = isRemote ? largestStored : (nats.info?.max_payload ?? Number.POSITIVE_INFINITY);
    const about =
      id === undefined ? undefined : { [ID_HEADER]: id, ...(sentAt && { [SENT_HEADER]: String(sentAt) }) };
    const size = body.length + sizeOf(about);
    if (size > largest) {
      const problem = `The event takes ${size} bytes, and the NATS server takes ${largest} (${isRemote ? "3/4 of " : ""}max_payload).`;
      throw new SafepointError("invalid_event", `${problem} Send large data as an attachment.`);
    }
    const traced = trace && {
      ...about,
      traceparent: trace.traceparent,
      ...(trace.tracestate && { tracestate: trace.tracestate }),
    };
    // Tracing must never be the reason that an event is refused.
    const headers = traced && body.length + sizeOf(traced) <= largest ? traced : about;
    const inbox = { store: "inbox", agent, subject: layout.wire(lane, agent) } as const;
    return (await this.#streams.publish(inbox, body, headers)).seq;
  }
}

function sizeOf(headers: Record<string, string> | undefined): number {
  if (!headers) return 0;
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.byteLength(`NATS/1.0\r\n${lines.join("")}\r\n`);
}
