import type { AgentKey } from "../base/address.ts";
import { within } from "../base/clock.ts";
import type { Taken } from "../machines/status.ts";
import { type BusConnection, idOf } from "./bus.ts";
import { decodeBody } from "./envelope.ts";

/** So many ids fit in one question. */
const AT_ONCE = 500;
const AGENTS_REMEMBERED = 64;
/** The event is stored, so its sender waits no longer than this to hear whether it was new. */
const CHECK_MS = 10_000;

interface Sent {
  id: string;
  seq: number;
}

/** The ids in an agent's unread messages, so that a backlog is read once however many events are sent after it. */
interface Backlog {
  through: number;
  /** The `seq` of the first unread message with each id, oldest first. */
  first: Map<string, number>;
}

/**
 * Tells whether a stored event repeats an id. The inbox's order decides, so of two senders at once exactly one is
 * first. It needs no worker.
 */
export class RepeatChecker {
  readonly #bus: BusConnection;
  readonly #ask: (agent: AgentKey, ids: string[]) => Promise<Taken | undefined>;
  readonly #waiting = new Map<AgentKey, (Sent & { resolve(isRepeat: boolean): void })[]>();
  readonly #backlogs = new Map<AgentKey, Backlog>();

  constructor(bus: BusConnection, ask: (agent: AgentKey, ids: string[]) => Promise<Taken | undefined>) {
    this.#bus = bus;
    this.#ask = ask;
  }

  /** False if that cannot be found out. It never rejects. */
  async check(agent: AgentKey, sent: Sent): Promise<boolean> {
    const checked = new Promise<boolean>((resolve) => {
      const waiting = this.#waiting.get(agent);
      if (waiting) return void waiting.push({ ...sent, resolve });
      this.#waiting.set(agent, [{ ...sent, resolve }]);
      void this.#drain(agent);
    });
    return (await within(CHECK_MS, checked)) && checked;
  }

  async #drain(agent: AgentKey): Promise<void> {
    for (const waiting = this.#waiting.get(agent) ?? []; waiting.length > 0; ) {
      const batch = waiting.splice(0, AT_ONCE);
      const verdicts = await this.#judge(agent, batch).catch((): boolean[] => []);
      for (const [index, { resolve }] of batch.entries()) resolve(verdicts[index] ?? false);
    }
    this.#waiting.delete(agent);
  }

  async #judge(agent: AgentKey, batch: readonly Sent[]): Promise<boolean[]> {
    const ids = batch.map(({ id }) => id);
    const early = await this.#ask(agent, ids);
    if (!early) return [];
    const unsure = batch.filter(({ seq }, index) => early.receipts[index] === null && seq > early.cursor + 1);
    const last = Math.max(0, ...unsure.map(({ seq }) => seq));
    const backlog = await this.#readBacklog(agent, { after: early.cursor, through: last });
    // A message that the agent has read meanwhile may have left the inbox.
    const { receipts } = (last > 0 && (await this.#ask(agent, ids))) || early;
    return batch.map(({ id, seq }, index) => (receipts[index] ?? backlog.first.get(id) ?? seq) < seq);
  }

  async #readBacklog(
    agent: AgentKey,
    { after, through }: { after: number; through: number },
  ): Promise<Backlog> {
    const backlog = this.#backlogs.get(agent) ?? { through: 0, first: new Map<string, number>() };
    this.#backlogs.delete(agent);
    for (const [id, seq] of backlog.first) {
      if (seq > after) break;
      backlog.first.delete(id);
    }
    backlog.through = Math.max(backlog.through, after);
    while (backlog.through < through) {
      const page = await this.#bus.messages(agent, backlog.through);
      for (const message of page) {
        const { lane, body, seq } = message;
        const decoded = lane === "control" ? undefined : decodeBody(body, { lane, id: idOf(message) });
        if (decoded && "event" in decoded && !backlog.first.has(decoded.id))
          backlog.first.set(decoded.id, seq);
      }
      backlog.through = page.at(-1)?.seq ?? through;
    }
    if (backlog.first.size > 0) this.#backlogs.set(agent, backlog);
    const [oldest = agent] = this.#backlogs.keys();
    if (this.#backlogs.size > AGENTS_REMEMBERED) this.#backlogs.delete(oldest);
    return backlog;
  }
}
