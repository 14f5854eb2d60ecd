import { type AgentKey, isWildcard } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { KeyedQueue } from "../../base/keyed-queue.ts";
import type { StoredMsg } from "./encoding.ts";
import { type Head, isAckable, Journal } from "./journal.ts";
import { readPage } from "./read-page.ts";
import type { Place, Streams } from "./streams.ts";

const HEADS_REMEMBERED = 10_000;

interface Options {
  kind: string;
  /** The inbox's duplicate window. */
  windowMs: number;
  report(error: unknown): void;
}

/** Periodically trims a kind's inbox, and the journals of agents at rest. Returns a function that stops it. */
export function startTrimmer(shared: Streams, { kind, windowMs, report }: Options): () => void {
  let stopped = false;
  let timer: NodeJS.Timeout;
  const streams = shared.while(() => !stopped);
  const inbox: Place = { store: "inbox", agent: `${kind}.*`, subject: ">" };

  async function headOf(journal: Journal, agent: AgentKey): Promise<Head | undefined> {
    const head = await journal.head();
    if (!head.isUnreadable) return head;
    const problem = `The journal of ${agent} cannot be read here, so its events are kept. Upgrade Safepoint, or delete the agent.`;
    report(new SafepointError("unreadable_journal", problem));
    return undefined;
  }

  /**
   * Removes each message once its agent's journal is done with it, and its id has left the stream's duplicate window.
   * A replica that restarts learns the ids from the messages, so removing one sooner would make it disagree with the
   * others.
   */
  async function sweep(): Promise<void> {
    const { description: identity } = await streams.config("inbox", inbox.agent);
    const journalWindowMs = (await streams.config("journal", inbox.agent)).windowMs;
    const heads = new Map<AgentKey, Head | undefined>();

    async function isDone(agent: AgentKey, seq: number): Promise<boolean> {
      if (isWildcard(agent)) return true;
      const journal = new Journal(streams, agent);
      // One journal that cannot be read must not keep every other agent's messages.
      if (!heads.has(agent)) heads.set(agent, await headOf(journal, agent));
      const head = heads.get(agent);
      if (!head || head.inbox !== identity || !isAckable(seq, head)) return false;
      // An owner trims the journal only at a snapshot, and a quiet agent writes none. So trim it here, and keep its
      // last message until that is done.
      return seq !== head.cursor || journal.trim(head, journalWindowMs);
    }

    // On a busy worker each round trip waits behind the agents' own, so one at a time would never keep up with them.
    const byAgent = new KeyedQueue();
    function trim({ seq, subject }: StoredMsg): Promise<void> {
      const { agent } = streams.layout.parse(subject);
      return byAgent.run(agent, async () => {
        if (!stopped && (await isDone(agent, seq))) await streams.remove(inbox, seq);
      });
    }

    const pages = pagesBefore(Date.now() - windowMs);
    for (let page = await pages.next(); !page.done; ) {
      if (heads.size >= HEADS_REMEMBERED) heads.clear();
      [page] = await Promise.all([pages.next(), ...page.value.map(trim)]);
    }
  }

  async function* pagesBefore(time: number): AsyncGenerator<StoredMsg[]> {
    const last = await streams.lastSeq(inbox);
    const source = {
      nats: streams.nats,
      next: (after: number) => streams.next(inbox, after),
      horizon: () => last,
    };
    for (let after: number | undefined = 0; after !== undefined && !stopped; ) {
      const page = await readPage(source, after);
      const young = page.findIndex((message) => message.time.getTime() > time);
      yield young < 0 ? page : page.slice(0, young);
      after = young < 0 ? page.at(-1)?.seq : undefined;
    }
  }

  // At random times, so that workers seldom sweep together. A long sweep means a backlog, so the next follows at once.
  function waitFrom(start: number): void {
    if (stopped || streams.nats.isClosed()) return;
    const due = start + windowMs * (0.25 + Math.random() / 2);
    timer = setTimeout(run, Math.max(due - performance.now(), 0)).unref();
  }

  async function run(): Promise<void> {
    const start = performance.now();
    await sweep().catch((error: unknown) => stopped || report(error));
    waitFrom(start);
  }

  waitFrom(performance.now());
  return () => {
    stopped = true;
    clearTimeout(timer);
  };
}
