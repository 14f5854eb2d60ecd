import type { AgentStatus } from "../../actors/agent/status.ts";
import type { AgentHandle } from "../../actors/client/handle.ts";
import type { Delta, Output } from "../../machines/output.ts";

/**
 * Knows which calls the model made after it had read one prompt. No output tells of that reading, and by the
 * time that a background call is heard of, the next safe point has passed. So the proof is a status from
 * before the call, in which the prompt was read already or was sure to be read next.
 */
export class Readership {
  readonly #agent: AgentHandle;
  readonly #id: string;
  /** From when the prompt was sent. It is dropped if anything else may have woken the agent first. */
  #opening: Promise<AgentStatus | undefined> | undefined;
  #arrived = false;
  /** Once there is proof: the calls that there were by then. */
  #earlier: Set<string> | undefined;

  /** Make it once the outputs are followed, and before the prompt with this id is sent. */
  constructor(agent: AgentHandle, id: string) {
    this.#agent = agent;
    this.#id = id;
    this.#opening = agent.status().catch(() => undefined);
  }

  /** Takes all news in order, until the prompt settles. */
  async hear(news: Output | Delta): Promise<void> {
    if (this.#earlier || news.type === "text" || news.type === "progress") return;
    if (news.type === "input" && news.id === this.#id) {
      this.#arrived = true;
      const opening = await this.#opening;
      if (opening?.state === "idle") this.#weigh(opening);
    } else if (news.type === "input" || news.type === "tool") this.#opening = undefined;
    if (this.#arrived && !this.#earlier) this.#weigh(await this.#agent.status());
  }

  /** False when in doubt. */
  preceded(callId: string): boolean {
    return this.#earlier?.has(callId) === false;
  }

  #weigh({ waiting, calls, tasks }: AgentStatus): void {
    if (!waiting.includes(this.#id)) this.#earlier = new Set([...calls, ...tasks].map(({ id }) => id));
  }
}
