import { asSafepointError, SafepointError } from "../../base/error.ts";
import { created } from "../../plugins/hooks/index.ts";
import type { Agent } from "../agent/agent.ts";

/** The keys of the jobs that only think. They can be dropped at any moment, and done again by the next owner. */
export const isThought = (key: string): boolean => key.startsWith("thought ");

interface Thought<Result> {
  ms: number;
  work(signal: AbortSignal): Promise<Result>;
  done(result: Result): void;
  failed(error: SafepointError): void;
}

/** Runs a job that calls a model. Exactly one of its callbacks follows, unless it is aborted. */
export function think<Result>(agent: Agent, name: string, job: Thought<Result>): void {
  const { jobs, inbox } = agent;
  jobs.after(`thought deadline ${name}`, job.ms, () => {
    const [wait] = agent.modelWaits.values();
    const problem = `The model gave no answer within ${job.ms / 1000} s. ${wait?.message ?? ""}`.trim();
    jobs.expire(`thought ${name}`);
    job.failed(new SafepointError("model_timeout", problem));
  });
  jobs.start(`thought ${name}`, async (signal) => {
    // Waiting even when it need not lets the transition end, so that the job sees its context.
    await (agent.mayHaveCrashed() && agent.journal.sync());
    if (agent.definition.hooks?.onCreate) await created(agent);
    if (inbox.isBehind) await new Promise<void>((resolve) => inbox.whenCurrent(resolve));
    if (signal.aborted) return;
    if (agent.context().closing) return stopThinking(agent, name);
    const finish = await job.work(signal).then(
      (result) => () => job.done(result),
      (error: unknown) => () => job.failed(asSafepointError(error, "model_failed")),
    );
    if (signal.aborted) return;
    jobs.forget(`thought ${name}`);
    jobs.abort(`thought deadline ${name}`);
    finish();
  });
}

export function stopThinking({ jobs }: Agent, name: string, reason?: unknown): void {
  jobs.abort(`thought deadline ${name}`);
  jobs.abort(`thought ${name}`, reason);
}
