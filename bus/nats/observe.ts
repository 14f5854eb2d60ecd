// What a reader of the whole bus needs. None of it reaches an agent's owner.
import type { Msg } from "nats";
import { type AgentKey, isWildcard } from "../../base/address.ts";
import type { Delta } from "../../machines/output.ts";
import { type BusObserver, GAP, type JournalTail } from "../bus.ts";
import { decodeJson } from "./encoding.ts";
import { Journal } from "./journal.ts";
import { readOutput } from "./outputs.ts";
import { subscribe } from "./owner-line.ts";
import type { Streams } from "./streams.ts";

/** The observers that receive every agent's updates on one connection. */
export class Observers {
  readonly #streams: Streams;
  readonly #report: (error: unknown) => void;
  readonly #observers = new Set<BusObserver>();
  #up = true;
  #watchesClose = false;

  constructor(streams: Streams, report: (error: unknown) => void) {
    this.#streams = streams;
    this.#report = report;
  }

  add(observer: BusObserver): () => void {
    const { nats, layout } = this.#streams;
    const hear = (topic: "output" | "delta", read: (bytes: Uint8Array) => Heard | undefined) => {
      const onMessage = ({ subject, data }: Msg): void => {
        const { agent } = layout.parse(subject);
        const update = read(data);
        if (update && !isWildcard(agent)) observer.hear(agent, update);
      };
      return subscribe(this.#streams, layout.wire(topic, "*.*"), { onMessage, report: this.#report });
    };
    const subscriptions = [hear("output", wholeOutput), hear("delta", readDelta)];
    // Registered only on first use, since a connection that the user owns keeps this callback for as long as it
    // lives.
    if (!this.#watchesClose) void nats.closed().then(() => this.link(false));
    this.#watchesClose = true;
    this.#observers.add(observer);
    if (!this.#up) observer.link(false);
    return () => {
      this.#observers.delete(observer);
      for (const subscription of subscriptions) subscription.unsubscribe();
    };
  }

  link(up: boolean): void {
    if (up === this.#up) return;
    this.#up = up;
    for (const observer of this.#observers) observer.link(up);
  }
}

type Heard = Parameters<BusObserver["hear"]>[1];

/** An output that was clipped to fit in a message is reported as a gap, which its reader fills from the store. */
export function wholeOutput(bytes: Uint8Array): Heard | undefined {
  const output = readOutput(bytes);
  return output?.blob === undefined ? output : GAP;
}

export function readDelta(bytes: Uint8Array): Heard | undefined {
  const delta = decodeJson(bytes) as Delta | undefined;
  return delta?.type ? delta : undefined;
}

/** A kind's inbox is the last of its streams to be made, so a kind that has one can be read. */
export function listKinds(streams: Streams): Promise<string[]> {
  const { layout, manager } = streams;
  const prefix = layout.stream("inbox", ".");
  return streams.persist("list the kinds", async () => {
    const kinds: string[] = [];
    for await (const name of manager.streams.names(layout.wire("input", "*.*"))) {
      if (name.startsWith(prefix)) kinds.push(name.slice(prefix.length));
    }
    return kinds;
  });
}

export async function journalAfter(streams: Streams, agent: AgentKey, after: number): Promise<JournalTail> {
  const journal = new Journal(streams, agent);
  const place = { store: "journal", agent, subject: streams.layout.own("journal", agent) } as const;
  for (let tries = 0; tries < 3; tries++) {
    const head = await journal.head();
    if (head.seq <= after) return { entries: [], position: after };
    // `entries` starts at `base`. For a reader who has the snapshot, that is the first record it lacks.
    const base = after > 0 && after >= head.base ? (await streams.next(place, after))?.seq : head.base;
    const entries = base === undefined ? undefined : await journal.entries({ ...head, base });
    // A trim that came between the two reads leaves no first record within the head.
    if (entries && base !== undefined && base <= head.seq) return { entries, position: head.seq };
  }
  throw journal.incomplete();
}
