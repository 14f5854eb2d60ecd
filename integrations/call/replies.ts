import type { Delta, Output } from "../../actors/index.ts";
import type { CallEvent } from "../../machines/call/context.ts";

type Text = Extract<Delta, { type: "text" }>;
type Ending = Extract<Output, { type: "message" | "reply" | "discarded" }>;

/**
 * Picks the messages to speak out of an agent's outputs and deltas. It leaves out those that were written before the
 * agent had its newest turn, since the agent counts them as unheard. Deltas do not wait for the journal, so one may
 * come before an output that was written earlier.
 */
export class Replies {
  /** The text so far of each message that is being passed on, oldest first. */
  readonly #open = new Map<string, string>();
  readonly #known = new Set<string>();
  /** The newest turn, until its `input` output comes. */
  #awaited: { turn: string; isAnswered: boolean } | undefined;

  /** Whether outputs now come from after the newest turn. */
  get isCurrent(): boolean {
    return !this.#awaited;
  }

  /** Leaves out all until the agent has the event with this id. */
  skipTo(turn: string): void {
    this.#awaited = { turn, isAnswered: false };
    this.#open.clear();
  }

  read(news: Output | Delta): CallEvent[] {
    if (news.type === "input" && news.id === this.#awaited?.turn) this.#awaited = undefined;
    if (news.type === "state") return [{ type: "agent", state: news.state }];
    // A side session answers whoever wrote to the agent, and not the line.
    if ("turnId" in news && news.turnId?.startsWith("side:")) return [];
    if (news.type === "text") return this.#add(news);
    const ends = news.type === "message" || news.type === "reply" || news.type === "discarded";
    return ends ? this.#end(news) : [];
  }

  #add({ messageId: id, text: more, answers }: Text): CallEvent[] {
    const awaited = this.#awaited;
    if (awaited && answers?.includes(awaited.turn)) awaited.isAnswered = true;
    if (!this.#known.has(id) && (!awaited || awaited.isAnswered)) this.#open.set(id, "");
    this.#known.add(id);
    const before = this.#open.get(id);
    if (before === undefined) return [];
    this.#open.set(id, before + more);
    return [{ type: "reply", id, text: before + more, complete: false }];
  }

  #end(ending: Ending): CallEvent[] {
    const { messageId: id, text } = ending;
    // A model need not stream.
    if (!this.#known.has(id) && this.isCurrent && ending.type !== "discarded") this.#open.set(id, "");
    this.#known.add(id);
    if (!this.#open.has(id)) return [];
    const isKept = ending.type !== "discarded" || ending.kept;
    const events: CallEvent[] = [];
    for (const [each, streamed] of this.#open) {
      this.#open.delete(each);
      // Outputs come in order, so an earlier message that has none went down with its worker.
      if (each !== id || !isKept) events.push({ type: "reply.lost", id: each });
      else
        events.push({ type: "reply", id, text: text.startsWith(streamed) ? text : streamed, complete: true });
      if (each === id) break;
    }
    return events;
  }
}
