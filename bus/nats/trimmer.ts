import { type AgentKey, isWildcard } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { type Head, isAckable, Journal } from "./journal.ts";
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
    const before = Date.now() - windowMs;
    for await (const { seq, subject, time } of streams.messages(inbox)) {
      if (stopped || time.getTime() > before) return;
      const { agent } = streams.layout.parse(subject);
      if (!isWildcard(agent)) {
        if (heads.size >= HEADS_REMEMBERED) heads.clear();
        const journal = new Journal(streams, agent);
        // One journal that cannot be read must not keep every other agent's messages.
        if (!heads.has(agent)) heads.set(agent, await headOf(journal, agent));
        const head = heads.get(agent);
        if (!head || head.inbox !== identity || !isAckable(seq, head)) continue;
        // An owner trims the journal only at a snapshot, and a quiet agent writes none. So trim it here, and keep its
        // last message until that is done.
        if (seq === head.cursor && !(await journal.trim(head, journalWindowMs))) continue;
      }
      await streams.remove(inbox, seq);
    }
  }

  // At random times, so that workers seldom sweep together.
  function wait(): void {
    if (stopped || streams.nats.isClosed()) return;
    const run = (): unknown =>
      sweep()
        .catch((error: unknown) => stopped || report(error))
        .then(wait);
    timer = setTimeout(run, windowMs * (0.25 + Math.random() / 2)).unref();
  }

  wait();
  return () => {
    stopped = true;
    clearTimeout(timer);
  };
}
