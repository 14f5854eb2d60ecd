import type { Delta, Output } from "../../actors/index.ts";
import type { CallEvent } from "../../machines/call/context.ts";

type Text = Extract<Delta, { type: "text" }>;
type Ending = Extract<Output, { type: "message" | "reply" | "discarded" }>;

/**
 * Picks the messages to speak out of an agent's outputs and deltas. It leaves out those that were written before the
 * model had read its newest turn, since the agent counts them as unheard.
 */
export class Replies {
  /** The text so far of each message that is being passed on, oldest first. */
  readonly #open = new Map<string, string>();
  /** The id of the newest turn, until the model has read it. */
  #awaited: string | undefined;

  get isCurrent(): boolean {
    return this.#awaited === undefined;
  }

  skipTo(turn: string): void {
    this.#awaited = turn;
    this.#open.clear();
  }

  read(news: Output | Delta): CallEvent[] {
    const answers = news.type === "settled" ? [news.id] : "answers" in news ? news.answers : [];
    if (answers?.some((id) => id === this.#awaited)) this.#awaited = undefined;
    if (news.type === "state") return [{ type: "agent", state: news.state }];
    if (!this.isCurrent) return [];
    // A side session answers whoever wrote to the agent, and not the line.
    if ("turnId" in news && news.turnId?.startsWith("side:")) return [];
    if (news.type === "text") return this.#add(news);
    const ends = news.type === "message" || news.type === "reply" || news.type === "discarded";
    return ends ? this.#end(news) : [];
  }

  #add({ messageId: id, text: more }: Text): CallEvent[] {
    const text = (this.#open.get(id) ?? "") + more;
    this.#open.set(id, text);
    return [{ type: "reply", id, text, complete: false }];
  }

  #end(ending: Ending): CallEvent[] {
    const { messageId: id, text } = ending;
    // A model need not stream.
    if (!this.#open.has(id)) this.#open.set(id, "");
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
