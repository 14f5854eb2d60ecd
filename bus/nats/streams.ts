import { randomUUID } from "node:crypto";
import {
  type ApiError,
  ErrorCode,
  type JetStreamClient,
  type JetStreamManager,
  millis,
  type NatsConnection,
  NatsError,
  type PubAck,
  type StreamConfig,
} from "nats";
import { type AgentKey, kindOf } from "../../base/address.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { DEFAULT_API_PREFIX } from "./client-options.ts";
import type { ApiMessage, StoredMsg } from "./encoding.ts";
import { toHeaders, toStored } from "./encoding.ts";
import { API, apiCodeOf, codeOf, explainFailure, isFull, isPassing, tryAgain } from "./errors.ts";
import type { FullStore } from "./full-store.ts";
import type { AnyStore, Layout, Store } from "./layout.ts";
import type { Link } from "./link.ts";
import { Requester } from "./requester.ts";
import { CLIENT_TIMEOUT_MS, persist, type RetryPolicy } from "./retries.ts";
import { SoleWriter } from "./sole-writer.ts";
import { readSubjectPage, type SubjectPage } from "./subject-page.ts";

const REQUEST_MS = 2000;

/** Pages of subjects go by position, so they overlap. A removal between two would otherwise hide a subject. */
const PAGE_OVERLAP = 1000;

type Parts = Pick<
  Streams,
  "nats" | "layout" | "manager" | "client" | "requester" | "fullStore" | "apiPrefix" | "soleWriter"
>;

/** JetStream's requests, repeated through passing faults. Reads go to the leader: a direct get can be stale. */
export class Streams {
  readonly nats: NatsConnection;
  readonly layout: Layout;
  readonly manager: JetStreamManager;
  readonly client: JetStreamClient;
  readonly requester: Requester;
  readonly fullStore: FullStore | undefined;
  /** What the subjects of JetStream's API start with. */
  readonly apiPrefix: string;
  readonly soleWriter: SoleWriter;
  readonly #retryPolicy: RetryPolicy;

  static async open(
    nats: NatsConnection,
    layout: Layout,
    { fullStore, apiPrefix = DEFAULT_API_PREFIX }: { fullStore?: FullStore; apiPrefix?: string } = {},
  ): Promise<Streams> {
    const manager = await nats.jetstreamManager({ apiPrefix, timeout: REQUEST_MS, checkAPI: false });
    const client = nats.jetstream({ apiPrefix, timeout: REQUEST_MS });
    const requester = new Requester(nats, REQUEST_MS);
    return new Streams(
      { nats, layout, manager, client, requester, fullStore, apiPrefix, soleWriter: new SoleWriter() },
      { lasts: (elapsed) => elapsed < CLIENT_TIMEOUT_MS, fullStore },
    );
  }

  private constructor(parts: Parts, retryPolicy: RetryPolicy) {
    this.nats = parts.nats;
    this.layout = parts.layout;
    this.manager = parts.manager;
    this.client = parts.client;
    this.requester = parts.requester;
    this.fullStore = parts.fullStore;
    this.apiPrefix = parts.apiPrefix;
    this.soleWriter = parts.soleWriter;
    this.#retryPolicy = retryPolicy;
  }

  /**
   * Returns these streams with an owner's retry policy: it retries for as long as `isWanted`, and waits for room in a
   * full store.
   */
  while(isWanted: () => boolean, whenFull = async (): Promise<boolean> => true): Streams {
    return new Streams(this, { lasts: isWanted, whenFull, fullStore: this.fullStore });
  }

  /** Returns these streams for callers, who would rather hear of an outage than wait for its end. */
  failingWith(link: Link): Streams {
    return new Streams(this, { ...this.#retryPolicy, link });
  }

  /** JetStream runs on other servers than the one that we reached, or may. */
  get isRemote(): boolean {
    return this.apiPrefix !== DEFAULT_API_PREFIX || !this.nats.info?.jetstream;
  }

  /**
   * Whether a message may name the id that its whole stream must end with. Each replica checks that by itself, and one
   * that has restarted could disagree. Beside another writer it would often fail, and subscribers hear every attempt.
   */
  mayChain({ store, agent }: Place): boolean {
    return !this.isRemote && !this.nats.info?.cluster && this.soleWriter.of(this.layout.stream(store, agent));
  }

  /** The largest body that leaves room for headers. */
  get largestBody(): number {
    return Math.min(this.nats.info?.max_payload ?? 2 ** 20, 2 ** 20) - 4096;
  }

  /** The largest body to store. A read returns it in base64, and a reply over `max_payload` cuts a leaf node off its hub. */
  get largestStored(): number {
    return Math.min(this.largestBody, Math.floor(((this.nats.info?.max_payload ?? 2 ** 20) - 4096) * 0.75));
  }

  persist<Result>(doing: string, attempt: () => Promise<Result>): Promise<Result> {
    return persist(doing, attempt, this.#retryPolicy);
  }

  /** One attempt. Silence may mean that the stream has no leader, or that there is no such stream. */
  async publishOnce(to: Place, body: Uint8Array, about?: Record<string, string>): Promise<PubAck> {
    try {
      const receipt = await this.requester.ask<PubAck>(to.subject, body, about && toHeaders(about));
      if (receipt.error) throw refusal(receipt.error);
      if (!receipt.stream) throw new Error("something that is not JetStream answered");
      if (!receipt.duplicate) this.soleWriter.note(receipt.stream, receipt.seq);
      return receipt;
    } catch (error) {
      if (isFull(error))
        this.fullStore?.noRoomAt(to, explainFailure(`store a message on ${to.subject}`, error));
      if (codeOf(error) === ErrorCode.Timeout) this.#retryPolicy.link?.doubt();
      if (isPassing(error)) await this.#get(to, { last_by_subj: to.subject });
      throw error;
    }
  }

  /**
   * One attempt to store a message straight after the one at `after` on its subject. Resolves with nothing if
   * that is not the last. Writers that race for one place give the same `id`, so the duplicate check fences
   * them too.
   */
  async publishAfter(
    to: Place,
    body: Uint8Array,
    fence: { after: number; id: string },
  ): Promise<PubAck | undefined> {
    const publish = (id: string): Promise<PubAck> =>
      this.publishOnce(to, body, {
        "Nats-Msg-Id": id,
        "Nats-Expected-Last-Subject-Sequence": `${fence.after}`,
      });
    try {
      const receipt = await publish(fence.id);
      // A 2.10 cluster remembers the id of a write that it has lost or refused, and gives it no sequence. Those
      // servers need no id to fence, so we do not wait two minutes for it to be forgotten.
      return receipt.seq ? receipt : await publish(`${fence.id}:${randomUUID()}`);
    } catch (error) {
      if (apiCodeOf(error) !== API.wrongLastSequence) throw error;
      const hasLostLast = this.#mayLoseLast(to) && messageOf(error).endsWith(": 0");
      if (!hasLostLast || (await this.next(to, fence.after))) return undefined;
      // Nothing follows `after`, and the id fences a writer who has just found the same.
      return this.publishOnce(to, body, { "Nats-Msg-Id": fence.id });
    }
  }

  /** A retry may store the message twice, so its reader must drop repeats. */
  publish(to: Place, body: Uint8Array, about?: Record<string, string>): Promise<PubAck> {
    return this.persist(`store a message on ${to.subject}`, () => this.publishOnce(to, body, about));
  }

  /** The first message on the subject with a sequence above `after`. */
  next(from: Place, after: number): Promise<StoredMsg | undefined> {
    const request = { seq: after + 1, next_by_subj: from.subject };
    return this.persist(`read ${from.subject}`, () => this.#get(from, request));
  }

  async last(from: Place): Promise<StoredMsg | undefined> {
    let last = await this.persist(`read ${from.subject}`, () =>
      this.#get(from, { last_by_subj: from.subject }),
    );
    if (!last && this.#mayLoseLast(from)) for await (const message of this.messages(from)) last = message;
    return last;
  }

  /**
   * Server 2.9 stores a message that passes the account's limit, and then removes it. It can then find no
   * last message on that subject until another is stored. That matters where writes are fenced.
   */
  #mayLoseLast({ store }: Place): boolean {
    return (
      (store === "journal" || store === "outputs") && this.nats.info?.version.startsWith("2.9.") === true
    );
  }

  /** The subjects that have messages. */
  async subjects(of: Place): Promise<string[]> {
    const pages: string[][] = [];
    for (let offset = 0; ; ) {
      const { subjects, total = 0 } = await this.#info(of, { subjects_filter: of.subject, offset });
      pages.push(subjects);
      if (offset + subjects.length >= total || subjects.length <= PAGE_OVERLAP) break;
      offset += subjects.length - PAGE_OVERLAP;
    }
    return pages.reduce((all, page) => {
      const repeated = new Set(all.slice(-2 * PAGE_OVERLAP));
      return all.concat(page.filter((subject) => !repeated.has(subject)));
    });
  }

  async lastSeq(of: Place): Promise<number> {
    return (await this.#info(of, {})).state.last_seq;
  }

  #info({ store, agent, subject }: Place, request: object): Promise<SubjectPage> {
    return this.persist(`list ${subject}`, async () => {
      const api = `${this.apiPrefix}.STREAM.INFO.${this.layout.stream(store, agent)}`;
      const info = readSubjectPage((await this.requester.request(api, JSON.stringify(request))).string());
      if (info.error) throw orUnknownKind(refusal(info.error), agent);
      // A node that is cut off from the others answers too, with what it last knew.
      if (info.cluster && !info.cluster.leader) throw tryAgain();
      return info;
    });
  }

  /** How long the stream remembers a `Nats-Msg-Id`, and how it is set up otherwise. */
  async config(store: Store, agent: AgentKey): Promise<StreamConfig & { windowMs: number }> {
    const name = this.layout.stream(store, agent);
    const { config } = await this.persist(`read the settings of ${name}`, () =>
      this.manager.streams.info(name),
    );
    return { ...config, windowMs: millis(config.duplicate_window) };
  }

  /**
   * Removes one message, which may be gone already. We never purge: before server 2.9.18, a filtered
   * purge and a restart can empty a whole stream.
   */
  remove(from: Place, seq: number, { overwrite = false } = {}): Promise<void> {
    const stream = this.layout.stream(from.store, from.agent);
    return this.persist(`remove a message from ${stream}`, async () => {
      await this.api(`STREAM.MSG.DELETE.${stream}`, { seq, no_erase: !overwrite }).catch((error: unknown) => {
        const code = apiCodeOf(error);
        const gone =
          code === API.noSequence || (code === API.deleteFailed && /found|EOF/.test(messageOf(error)));
        if (!gone) throw error;
      });
    });
  }

  /** The messages on a subject, oldest first. Remove them in that order, or lookups can miss live ones. */
  async *messages(from: Place, after = 0): AsyncGenerator<StoredMsg> {
    for (let message = await this.next(from, after); message; message = await this.next(from, message.seq)) {
      yield message;
    }
  }

  /** One attempt at a request of JetStream's API, such as `STREAM.INFO.<name>`. */
  async api<Answer>(request: string, body?: object): Promise<Answer> {
    const answer = await this.requester.ask<Answer>(
      `${this.apiPrefix}.${request}`,
      JSON.stringify(body) ?? "",
    );
    if (answer.error) throw refusal(answer.error);
    return answer;
  }

  async #get({ store, agent }: Place, request: object): Promise<StoredMsg | undefined> {
    const subject = `${this.apiPrefix}.STREAM.MSG.GET.${this.layout.stream(store, agent)}`;
    const { error, message } = await this.requester.ask<{ message: ApiMessage }>(
      subject,
      JSON.stringify(request),
    );
    if (error?.err_code === API.noMessage) return undefined;
    if (error) throw orUnknownKind(refusal(error), agent);
    return toStored(message);
  }
}

/** In the form of the client's own errors. */
const refusal = (error: ApiError): NatsError =>
  Object.assign(new NatsError(error.description, String(error.code)), { api_error: error });

function orUnknownKind(error: unknown, agent: AgentKey): unknown {
  if (apiCodeOf(error) !== API.noStream) return error;
  const problem = `No worker has ever served the kind "${kindOf(agent)}" on this NATS server and namespace.`;
  return new SafepointError("unknown_kind", `${problem} Check its name, or start a worker.`, {
    cause: error,
  });
}

/** A subject, and the stream that holds it. */
export interface Place {
  store: AnyStore;
  agent: AgentKey;
  subject: string;
}
