import type { AgentHandle, AgentStatus, Delta, Output } from "../../actors/index.ts";

/**
 * Tracks which calls the model made after it had read one prompt. No output says when it reads a prompt, and by the
 * time that a background call is reported, the next safe point has passed. So this relies on a status taken before
 * the call, in which the prompt had been read or was sure to be read next.
 */
export class CallTracker {
  readonly #agent: AgentHandle;
  readonly #id: string;
  /** The status from when the prompt was sent. It is dropped if anything else may have woken the agent first. */
  #opening: Promise<AgentStatus | undefined> | undefined;
  #arrived = false;
  /** The ids of the calls that existed when a status first showed the prompt as read. */
  #earlier: Set<string> | undefined;

  /** Make it once the outputs are followed, and before the prompt with this id is sent. */
  constructor(agent: AgentHandle, id: string) {
    this.#agent = agent;
    this.#id = id;
    this.#opening = agent.status().catch(() => undefined);
  }

  /** Call it with each update, in order, until the prompt settles. */
  async hear(update: Output | Delta): Promise<void> {
    if (this.#earlier || update.type === "text" || update.type === "progress") return;
    if (update.type === "input" && update.id === this.#id) {
      this.#arrived = true;
      const opening = await this.#opening;
      if (opening?.state === "idle") this.#checkStatus(opening);
    } else if (update.type === "input" || update.type === "tool") this.#opening = undefined;
    if (this.#arrived && !this.#earlier) this.#checkStatus(await this.#agent.status());
  }

  /** False when in doubt. */
  followsPrompt(callId: string): boolean {
    return this.#earlier?.has(callId) === false;
  }

  #checkStatus({ waiting, calls, tasks }: AgentStatus): void {
    if (!waiting.includes(this.#id)) this.#earlier = new Set([...calls, ...tasks].map(({ id }) => id));
  }
}
