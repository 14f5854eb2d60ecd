import { asSafepointError, SafepointError } from "../../../machines/error.ts";
import { subscriptions } from "../../channels/subscriptions.ts";
import { addresses, identityChore } from "../../identity/addresses.ts";
import { messageChore } from "../../messaging/delivery.ts";
import { taskNoticeChore } from "../../messaging/task-notice.ts";
import { heartbeatChore } from "../../time/heartbeat.ts";
import { declarationChore } from "../../time/schedules.ts";
import { timerChore } from "../../time/timers.ts";
import { cleanUpChore } from "../../tools/clean-up.ts";
import { complain } from "../complain.ts";
import { inject } from "../inbox/admission.ts";
import type { Scope } from "../scope.ts";
import { type ChoreType, choresOf, dropChore, putChore, type Sequel } from "./chore.ts";
import { hookChore } from "./hooks.ts";

const typeNamed = (name: string | undefined): ChoreType<unknown> | undefined =>
  (
    [
      timerChore,
      declarationChore,
      heartbeatChore,
      hookChore,
      cleanUpChore,
      subscriptions.chore,
      addresses.chore,
      identityChore,
      messageChore,
      taskNoticeChore,
    ] as ChoreType<unknown>[]
  ).find((type) => type.name === name);

export function runChore(agent: Scope, id: string): void {
  const { jobs, journal, inbox, limits } = agent;
  jobs.start(`chore ${id}`, async (signal) => {
    await journal.sync();
    // A receipt or a cancellation may be waiting, which would make it needless.
    if (inbox.isBehind) await new Promise<void>((resolve) => inbox.whenCurrent(resolve));
    const type = typeNamed(agent.context().chores.find((chore) => chore.id === id)?.type);
    const [chore] = type ? choresOf(agent, type, id) : [];
    if (signal.aborted) return;
    if (!type || !chore) return dropChore(agent, id);

    const code = type.errorCode ?? "hook_failed";
    const finish = (sequel: Sequel<unknown>): void => {
      jobs.abort(`chore deadline ${id}`);
      conclude(agent, { type, id, ended: chore.ending === true }, sequel);
    };
    const fail = (error: unknown): void => {
      complain(agent, asSafepointError(error, code), `The ${type.name} ${id} failed.`);
      finish({ when: type.afterFailure?.(agent, chore.data) });
    };
    const ms = limits[type.limit ?? "toolMs"];
    jobs.after(`chore deadline ${id}`, ms, () => {
      jobs.expire(`chore ${id}`);
      fail(new SafepointError(code, `It did not end within ${ms / 1000} s.`));
    });
    try {
      const sequel = chore.ending
        ? await type.end?.(agent, chore.data)
        : await type.run(agent, chore, signal);
      if (!signal.aborted) finish(sequel ?? {});
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
  });
}

export function abortChore({ jobs }: Scope, id: string): void {
  jobs.abort(`chore deadline ${id}`);
  jobs.abort(`chore ${id}`);
}

function conclude(
  agent: Scope,
  { type, id, ended }: { type: ChoreType<unknown>; id: string; ended: boolean },
  { when, data, event }: Sequel<unknown>,
): void {
  const [chore] = choresOf(agent, type, id);
  // It has been set anew while it ran.
  if (chore?.when !== "now") return;
  if (event) inject(agent, event);
  if (when === undefined || ended) dropChore(agent, id);
  else putChore(agent, type, { id, when, data: data ?? chore.data });
}
