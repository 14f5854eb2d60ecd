import type { AgentState } from "../../machines/context.ts";
import type { Delta, Output } from "../../machines/output.ts";
import type { AgentStatus } from "../../machines/status.ts";
import { describeSaid, gist } from "../view/describe.ts";
import type { Line } from "../view/line.ts";

interface Job {
  name: string;
  isTask: boolean;
  progress?: string | undefined;
}

const PROGRESS_CHARS = 40;

/** What an agent is in the middle of: its state, its running calls and its unfinished messages. */
export class Activity {
  #state: AgentState = "idle";
  readonly #jobs = new Map<string, Job>();
  readonly #drafts = new Map<string, { text: string; parallel?: boolean }>();

  /**
   * The state in `status` is ignored, as it may be stale by the time that the feed opens. The feed reports any state
   * but `idle`.
   */
  constructor({ calls, tasks }: AgentStatus) {
    for (const { id, name, started } of calls) if (started) this.#jobs.set(id, { name, isTask: false });
    for (const { id, name, state, progress } of tasks) {
      if (state === "running") this.#jobs.set(id, { name, isTask: true, progress });
    }
  }

  get isWorking(): boolean {
    return this.#state !== "idle" || this.#jobs.size > 0 || this.#drafts.size > 0;
  }

  get drafts(): Line[] {
    return [...this.#drafts.values()].map(describeSaid);
  }

  get summary(): string {
    const jobs = [...this.#jobs.values()].map(({ name, isTask, progress }) =>
      [isTask && "task", name, progress && `(${gist(progress, PROGRESS_CHARS)})`].filter(Boolean).join(" "),
    );
    return [this.#state, ...jobs].join(" · ");
  }

  hear(update: Output | Delta): void {
    if (update.type === "state") this.#state = update.state;
    else if (update.type === "text") this.#write(update);
    else if ("messageId" in update && update.type !== "reasoning") this.#drafts.delete(update.messageId);
    else if (update.type === "progress") {
      const job = this.#jobs.get(update.callId);
      if (job) job.progress = update.text;
    } else if (update.type === "tool" && update.status !== "notice") {
      const { callId, name, status } = update;
      if (status !== "started" && status !== "background") this.#jobs.delete(callId);
      else this.#jobs.set(callId, { ...this.#jobs.get(callId), name, isTask: status === "background" });
    }
  }

  #write({ messageId, text, parallel }: Extract<Delta, { type: "text" }>): void {
    const before = this.#drafts.get(messageId)?.text ?? "";
    // A worker that dies never discards its draft, and the next one starts the turn afresh.
    if (!before && !parallel) {
      for (const [id, draft] of this.#drafts) if (!draft.parallel) this.#drafts.delete(id);
    }
    this.#drafts.set(messageId, { text: before + text, parallel });
  }
}
