import PQueue from "p-queue";
import type { AgentActor } from "../agent/agent-actor.ts";

/** An agent that kills its worker as it resumes does so well within this time. */
const TRIAL_MS = 3000;

/**
 * When one agent keeps killing a worker, each crash counts against every busy agent there. So for their last
 * attempt they resume one at a time, and a crash counts only against the one that is running.
 */
export class CrashLoopGuard {
  readonly #queue = new PQueue({ concurrency: 1 });

  /** Calls `resume` in its turn, and resolves when that turn ends. */
  async try(resume: () => AgentActor | undefined): Promise<void> {
    await this.#queue.add(async () => {
      const agent = resume();
      if (!agent) return;
      await new Promise<void>((done) => {
        agent.actor.subscribe({ complete: done, error: () => done() });
        agent.jobs.after("crash trial", TRIAL_MS, () => {
          // If no other agent waits, the count stays. An agent that is slow to crash would otherwise never be parked.
          if (this.#queue.size === 0) return done();
          agent.send({ type: "cleared", crashes: 1 });
          void agent.journal.sync().then(done);
        });
      });
    });
  }
}
