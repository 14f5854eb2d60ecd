import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { Job } from "../../base/jobs.ts";
import type { Agent } from "../agent/agent.ts";

/** The keys of the jobs that only think. They can be dropped at any moment, and done again by the next owner. */
export const isThought = (key: string): boolean => key.startsWith("thought ");

interface Thought<Result> extends Pick<Job<Result>, "ms" | "work" | "done"> {
  failed(error: SafepointError): void;
}

/** Runs a job that calls a model. Exactly one of its callbacks follows, unless it is aborted. */
export function think<Result>(agent: Agent, name: string, { ms, work, done, failed }: Thought<Result>): void {
  const { jobs, inbox, plugins } = agent;
  jobs.run(`thought ${name}`, {
    ms,
    async work(signal) {
      // Waiting even when it need not lets the transition end, so that the job sees its context.
      await (agent.mayHaveCrashed() && agent.journal.sync());
      await plugins.ask("beforeModel", (plugin, view) => plugin.beforeModel?.(view, signal));
      if (inbox.isBehind) await new Promise<void>((resolve) => inbox.whenCurrent(resolve));
      if (!signal.aborted && agent.context().closing) stopThinking(agent, name);
      signal.throwIfAborted();
      return work(signal);
    },
    done,
    failed: (error) => failed(asSafepointError(error, "model_failed")),
    timeoutError() {
      const [wait] = agent.thinking.modelWaits.values();
      return new SafepointError(
        "model_timeout",
        `The model gave no answer within ${ms / 1000} s. ${wait?.message ?? ""}`.trim(),
      );
    },
  });
}

export const stopThinking = ({ jobs }: Agent, name: string, reason?: unknown): void =>
  jobs.abort(`thought ${name}`, reason);
