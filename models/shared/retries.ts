import type { ModelError, ModelReply, ModelRequest } from "../../actors/index.ts";
import { sleep } from "../../base/clock.ts";
import { renderCorrection } from "../../base/text.ts";
import { askedWait, pauseAfter } from "./backoff.ts";
import { Failure, type Verdict } from "./failure.ts";
import { tinyRequest } from "./tiny-request.ts";

const RETRIES = 3;
/** The most retries of replies that break off, since each of them is paid for. */
const PAID_RETRIES = 8;
/** The longest wait for a call with no deadline. After this, its caller is better served by an error. */
const LONGEST_WAIT_MS = 300_000;
/** The request is blamed once it has failed this many times in a row while the server accepted a tiny request. */
const CHECKS = 8;
/** Once the retries are used, a server that keeps asking for a tiny wait is not asked in a tight loop. */
const SHORTEST_WAIT_MS = 1000;

interface Options {
  retries: number | undefined;
  /** One attempt. `waits` says that the call waits out faults. It rejects with a `Failure`, or with the signal's reason. */
  send(request: ModelRequest, waits: boolean): Promise<ModelReply>;
  report(failure: Failure, verdict: Verdict): Promise<ModelError>;
}

/** Repeats an attempt while its failures may pass: `retries` times, or else until the request's deadline. */
export async function withRetries(
  request: ModelRequest,
  { retries, send, report }: Options,
): Promise<ModelReply> {
  const { signal, clock, deadline, hasFallback } = request;
  const waits = retries === undefined && deadline !== undefined && !hasFallback;
  const most = retries ?? (hasFallback ? 0 : RETRIES);
  let next = request;
  // Attempts that are no sign of an outage, those that were paid for, and checks that the server has passed.
  let [faults, paid, checks] = [0, 0, 0];

  for (let attempts = 1; ; attempts++) {
    const failure = await send(next, waits).catch(ifFailure);
    if (!(failure instanceof Failure)) return failure;
    const { retry } = failure;
    const isOutage = retry === "wait";
    const giveUp = async (note = "", verdict: Partial<Verdict> = {}): Promise<never> => {
      const tried = attempts > 1 ? `Gave up after ${attempts} attempts. ` : "";
      throw await report(failure, {
        note: tried + note,
        mayPass: isOutage && retries === undefined,
        ...verdict,
      });
    };
    if (!retry) return giveUp();
    if (waits && isOutage) {
      if (failure.wasPaid && ++paid > PAID_RETRIES) return giveUp("", { mayPass: false });
    } else if (++faults > most) return giveUp();

    if (typeof retry === "object") {
      // A model that is asked the same again often makes the same mistake.
      next = {
        ...request,
        messages: [...request.messages, { role: "user", text: renderCorrection(retry.correction) }],
      };
      request.onRetry();
      continue;
    }
    if (waits && failure.mayBeRequest && attempts > RETRIES) {
      if (checks === CHECKS)
        return giveUp("It takes other requests. ", { mayPass: false, blames: "content" });
      checks = (await send(tinyRequest(request), waits).catch(ifFailure)) instanceof Failure ? 0 : checks + 1;
    } else checks = 0;
    const left = deadline === undefined ? Infinity : deadline - clock.now();
    const asked = askedWait(failure, clock);
    if (asked !== undefined && asked > (waits ? left : LONGEST_WAIT_MS))
      return giveUp(`It asks for a wait of ${Math.ceil(asked / 1000)} s, which is too long. `);
    const least = attempts > RETRIES && waits ? SHORTEST_WAIT_MS : 0;
    const pause = checks > 0 ? 0 : asked === undefined ? pauseAfter(attempts, left) : Math.max(asked, least);
    if (pause === undefined) return giveUp();
    request.onRetry();
    if (waits) request.onWait?.(await report(failure, { isFinal: false }), clock.now() + pause);
    await sleep(clock, pause, signal);
  }
}

function ifFailure(thrown: unknown): Failure {
  if (thrown instanceof Failure) return thrown;
  throw thrown;
}
