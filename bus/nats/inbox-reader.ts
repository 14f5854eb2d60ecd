import type { AgentKey } from "../../base/address.ts";
import { LANES, type Lane } from "../../base/address.ts";
import type { StoredMessage } from "../bus.ts";
import type { StoredMsg } from "./encoding.ts";
import { traceIn } from "./headers.ts";
import { ID_HEADER, SENT_HEADER } from "./post.ts";
import { readPage } from "./read-page.ts";
import type { Place, Streams } from "./streams.ts";

/** A scan of this many messages costs the server about as much as two more requests. */
const SHORT_SCAN = 64;

/**
 * Reads one agent's messages from its kind's inbox. The server finds a plain subject by its index, but for a wildcard
 * it scans every message on the way, which on a busy inbox takes milliseconds. So a read far ahead queries each
 * lane's subject instead. That is safe only up to a message that is known to be stored: beyond it, a lane could gain
 * a message just after it was queried.
 */
export class InboxReader {
  readonly #streams: Streams;
  readonly #agent: AgentKey;
  /** The newest message that is known to be stored. */
  #horizon = 0;
  /** A stretch of the inbox in which the agent has only inputs. */
  #onlyInputs = { after: 0, through: 0 };

  constructor(streams: Streams, agent: AgentKey) {
    this.#streams = streams;
    this.#agent = agent;
  }

  place(lane: Lane | "*"): Place {
    return { store: "inbox", agent: this.#agent, subject: this.#streams.layout.wire(lane, this.#agent) };
  }

  isStored(seq: number): void {
    if (seq > this.#horizon) this.#horizon = seq;
  }

  /** The sequence of each lane's newest message, or 0. */
  async newest(cursor: number): Promise<Record<Lane, number>> {
    const last = async (lane: Lane): Promise<number> =>
      (await this.#streams.last(this.place(lane)))?.seq ?? 0;
    // Query the input lane first, so that no message stored before that input can be missed in the other lanes.
    const input = await last("input");
    const [interrupt, control] = await Promise.all([last("interrupt"), last("control")]);
    if (Math.max(interrupt, control) <= cursor) this.#onlyInputs = { after: cursor, through: input };
    this.isStored(Math.max(input, interrupt, control));
    return { input, interrupt, control };
  }

  async read(
    after: number,
    { lane, withTime }: { lane?: Lane; withTime?: boolean } = {},
  ): Promise<StoredMessage[]> {
    const source = {
      nats: this.#streams.nats,
      next: (from: number) => this.next(from, lane),
      // Interrupts come singly.
      horizon: () => (lane ? 0 : this.#horizon),
    };
    const page = await readPage(source, after);
    return page.map((message) => this.#decode(message, withTime));
  }

  async next(after: number, lane?: Lane): Promise<StoredMsg | undefined> {
    const read = (from: Lane | "*"): Promise<StoredMsg | undefined> =>
      this.#streams.next(this.place(from), after);
    if (lane) return read(lane);
    const [horizon, stretch] = [this.#horizon, this.#onlyInputs];
    if (after >= stretch.after && after < stretch.through) {
      const input = await read("input");
      if (input && input.seq <= stretch.through) return input;
    }
    if (horizon - after <= SHORT_SCAN) return read("*");

    const [input, ...others] = await Promise.all(LANES.map(read));
    const through = Math.min(horizon, ...others.map((other) => (other ? other.seq - 1 : horizon)));
    this.#onlyInputs = { after, through };
    const [first] = [input, ...others].filter((each) => each !== undefined).sort((a, b) => a.seq - b.seq);
    return first && first.seq <= horizon ? first : read("*");
  }

  #decode({ seq, subject, header, data, time }: StoredMsg, withTime: boolean | undefined): StoredMessage {
    const id = header.get(ID_HEADER) || undefined;
    const trace = traceIn({ headers: header });
    const earlier = Number(header.get(SENT_HEADER));
    const stamp =
      earlier > 0 && earlier < time.getTime() ? { sentAt: earlier } : withTime && { sentAt: time.getTime() };
    const { lane } = this.#streams.layout.parse(subject);
    return { seq, id, ...(trace && { trace }), ...stamp, body: data, lane };
  }
}
