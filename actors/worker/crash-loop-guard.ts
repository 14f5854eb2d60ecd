import PQueue from "p-queue";
import type { AgentActor } from "../agent/start-agent.ts";

/** An agent that kills its worker as it resumes does so well within this time. */
const TRIAL_MS = 3000;

/**
 * When one agent keeps killing a worker, every busy agent there has as many crashes to its name. So for
 * their last attempt they resume one at a time, and a crash is charged only to the one whose turn it is.
 */
export class CrashLoopGuard {
  readonly #line = new PQueue({ concurrency: 1 });

  /** Calls `resume` in its turn, and resolves when that turn ends. */
  async try(resume: () => AgentActor | undefined): Promise<void> {
    await this.#line.add(async () => {
      const agent = resume();
      if (!agent) return;
      await new Promise<void>((done) => {
        agent.actor.subscribe({ complete: done, error: () => done() });
        agent.jobs.after("crashLoopGuard", TRIAL_MS, () => {
          // With nobody behind it the charge stands, or one that is slow to crash would never be parked.
          if (this.#line.size === 0) return done();
          agent.send({ type: "cleared", crashes: 1 });
          void agent.journal.sync().then(done);
        });
      });
    });
  }
}
