import {
  AckPolicy,
  type ConsumerConfig,
  DiscardPolicy,
  nanos,
  RetentionPolicy,
  type StreamConfig,
} from "nats";
import { type AgentKey, kindOf, LANES, type Lane } from "../../base/address.ts";
import type { Group } from "../bus.ts";

/** Each kind has these five streams, however many agents it has. */
export const STORES = ["inbox", "journal", "outputs", "blobs", "alarms"] as const;
export type Store = (typeof STORES)[number];

/** One more stream is shared by all kinds. */
export type AnyStore = Store | "shared";

/** A lane, a worker's verb, `output` or `delta`. */
type Topic = string;

export const CONSUMER = "workers";

/** The description of a stream of blobs whose agents have had their marks from the start. */
export const MARKED = "Attachments, and marks for finding agents.";

/** How long a silent owner keeps an agent. */
export const ACK_WAIT_MS = 3000;

/** A full stream refuses a message, so that its publisher knows. Only a subject's own limit drops an old one. */
const discard = DiscardPolicy.New;

export const consumerConfig: Partial<ConsumerConfig> = {
  durable_name: CONSUMER,
  ack_policy: AckPolicy.Explicit,
  ack_wait: nanos(ACK_WAIT_MS),
  max_ack_pending: -1,
  max_deliver: -1,
};

/** The names of subjects and streams. `agent.…` is the public wire, and `safepoint.…` is the workers' own, though clients may read its blobs. */
export class Layout {
  readonly #subjects: string;
  readonly #streams: string;

  constructor(namespace: string | undefined) {
    this.#subjects = namespace ? `${namespace}.` : "";
    this.#streams = namespace ? `SAFEPOINT_${namespace}` : "SAFEPOINT";
  }

  /** With `*`, on a kind's inbox stream, it matches every lane. */
  wire(topic: Topic | "*", agent: AgentKey): string {
    return `${this.#subjects}agent.${topic}.${agent}`;
  }

  own(topic: "journal" | "blob" | "alarm" | "shared" | "owner", agent: AgentKey): string {
    return `${this.#subjects}safepoint.${topic}.${agent}`;
  }

  /** It is among the owners' subjects, so it needs no permission of its own. No agent's name is spelled with `%g`. */
  group(group: Group): string {
    return this.own("owner", group.replace(".", ".%g") as AgentKey);
  }

  /**
   * The subject that notifies owners of new messages. The inbox republishes to it the headers of each message stored
   * under `subject`.
   */
  notification(subject: string): string {
    return `${this.#subjects}safepoint.ring.${subject}`;
  }

  /** Reads a subject that ends in `<lane>.<kind>.<name>`. */
  parse(subject: string): { lane: Lane; agent: AgentKey } {
    const [lane, kind, name] = subject.split(".").slice(-3);
    return { lane: LANES.find((each) => each === lane) ?? "input", agent: `${kind}.${name}` };
  }

  stream(store: AnyStore, agent: AgentKey): string {
    if (store === "shared") return `${this.#streams}_SHARED`;
    return `${this.#streams}_${store.toUpperCase()}_${kindOf(agent)}`;
  }

  sharedConfig(): Partial<StreamConfig> & { name: string } {
    return {
      name: this.stream("shared", "*.*"),
      subjects: [this.own("shared", "*.*")],
      max_msgs_per_subject: 1,
      discard,
    };
  }

  streamConfigs(kind: string): Record<Store, Partial<StreamConfig> & { name: string }> {
    const all: AgentKey = `${kind}.*`;
    const config = (store: Store, ...subjects: string[]) => ({
      name: this.stream(store, all),
      subjects,
      discard,
    });
    return {
      // Limits retention, not a work queue: that loses messages after a replica restarts, once any
      // publisher has set Nats-Msg-Id.
      inbox: {
        ...config("inbox", ...LANES.map((lane) => this.wire(lane, all))),
        republish: { src: ">", dest: this.notification(">"), headers_only: true },
      },
      journal: config("journal", this.own("journal", all)),
      outputs: config("outputs", this.wire("output", all)),
      // No alarm carries Nats-Msg-Id, so a work queue is safe here.
      alarms: { ...config("alarms", this.own("alarm", all)), retention: RetentionPolicy.Workqueue },
      blobs: {
        ...config("blobs", `${this.own("blob", all)}.>`),
        max_msgs_per_subject: 1,
        description: MARKED,
      },
    };
  }
}
