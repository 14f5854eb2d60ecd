import { resolveLimits } from "../../actors/limits.ts";
import { type Model, readReply } from "../../actors/model.ts";
import type { Clock } from "../../base/clock.ts";
import { withDeadline } from "../../base/clock.ts";
import { asSafepointError, type ErrorCode, SafepointError } from "../../base/error.ts";
import type { Strategy } from "../../machines/event.ts";
import { routerPrompt, verdictIn } from "../../machines/router-prompt.ts";
import type { RouterCase } from "./case.ts";

/** What a router made of one case. */
export interface RouterResult extends RouterCase {
  verdict: Strategy | "failed";
  /** The model's own words, if it answered in time. */
  answer?: string;
  failure?: { kind: "error" | "no-verdict" | "timeout"; code: ErrorCode; message: string };
  /** The verdict is the label, or is also accepted. */
  correct: boolean;
  /** The message should have interrupted the work, and the work would have gone on. */
  missedStop: boolean;
  ms: number;
}

interface Conditions {
  model: Model;
  clock: Clock;
  routerMs: number;
}

type Outcome = Pick<RouterResult, "verdict" | "answer" | "failure">;

export const isStop = (verdict: RouterResult["verdict"]): boolean =>
  verdict === "cancel" || verdict === "preempt";

export async function judge(routerCase: RouterCase, conditions: Conditions): Promise<RouterResult> {
  const { label, alsoAccepted = [] } = routerCase;
  const start = conditions.clock.now();
  const outcome = await outcomeOf(routerCase, conditions);
  const correct = [label, ...alsoAccepted].some((accepted) => accepted === outcome.verdict);
  const missedStop = !correct && isStop(label) && !isStop(outcome.verdict);
  return { ...routerCase, ...outcome, correct, missedStop, ms: conditions.clock.now() - start };
}

/** Like the runtime, it does not wait for a model that ignores its signal. */
function outcomeOf({ work, message }: RouterCase, { model, clock, routerMs }: Conditions): Promise<Outcome> {
  const controller = new AbortController();
  const ask = async (): Promise<Outcome> => {
    const request = {
      ...routerPrompt(work, message),
      signal: controller.signal,
      clock,
      maxTokens: resolveLimits().routerTokens,
    };
    return read(readReply(await model.generate({ ...request, onText() {}, onRetry() {} })).text, work.said);
  };
  return new Promise((resolve) => {
    const onDeadline = (): void => {
      const late = new SafepointError(
        "model_timeout",
        `The model gave no answer within ${routerMs / 1000} s.`,
      );
      resolve(failed("timeout", late));
      controller.abort(late);
    };
    withDeadline(ask(), { ms: routerMs, onDeadline, clock }).then(resolve, (thrown) =>
      resolve(failed("error", thrown)),
    );
  });
}

function read(answer: string, said: string | undefined): Outcome {
  try {
    return { verdict: verdictIn(answer, said), answer };
  } catch (thrown) {
    return { ...failed("no-verdict", thrown), answer };
  }
}

function failed(kind: NonNullable<Outcome["failure"]>["kind"], thrown: unknown): Outcome {
  const { code, message } = asSafepointError(thrown, "model_failed");
  return { verdict: "failed", failure: { kind, code, message } };
}
