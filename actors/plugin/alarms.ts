import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { Chore } from "../../machines/context.ts";
import { heartbeatChore } from "../../plugins/heartbeat/index.ts";
import { hookChore } from "../../plugins/hooks/index.ts";
import { addresses, identityChore } from "../../plugins/identity/addresses.ts";
import { messageChore } from "../../plugins/messaging/delivery.ts";
import { taskNoticeChore } from "../../plugins/messaging/task-notice.ts";
import { declarationChore } from "../../plugins/schedules/schedules.ts";
import { subscriptions } from "../../plugins/subscriptions/subscriptions.ts";
import { timerChore } from "../../plugins/timers/timers.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/complain.ts";
import { inject } from "../inbox/admission.ts";
import { cleanUpChore } from "../tools/clean-up.ts";
import { type ChoreType, choresOf, dropChore, putChore, type Sequel } from "./records.ts";

const SHORTEST_WAIT_MS = 60_000;
const LONGEST_WAIT_MS = 3_600_000;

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

export function runChore(agent: Agent, id: string): void {
  const { jobs, journal, inbox, limits } = agent;
  jobs.start(`chore ${id}`, async (signal) => {
    await journal.sync();
    // A receipt or a cancellation may be waiting, which would make it needless.
    if (inbox.isBehind) await new Promise<void>((resolve) => inbox.whenCurrent(resolve));
    const stored = agent.context().chores.find((chore) => chore.id === id);
    const type = typeNamed(stored?.type);
    const [chore] = type ? choresOf(agent, type, id) : [];
    if (signal.aborted || !stored) return;
    if (!type || !chore) return postpone(agent, stored);

    const code = type.errorCode ?? "hook_failed";
    const finish = (sequel: Sequel<unknown>): void => {
      jobs.abort(`chore deadline ${id}`);
      conclude(agent, { type, id, ended: chore.ending === true }, sequel);
    };
    const fail = (error: unknown): void => {
      emitError(agent, asSafepointError(error, code), `The ${type.name} ${id} failed.`);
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

/** For an agent that has just been loaded: reports the records that this worker cannot read, even if none is due. */
export function checkChores(agent: Agent): void {
  for (const chore of agent.context().chores) {
    if (
      !chore.unreadable &&
      chore.when !== "now" &&
      !typeNamed(chore.type)?.schema.safeParse(chore.data).success
    )
      setAside(agent, chore);
  }
}

/** Has a worker look at it again later, which may be one that can read it. The wait doubles. */
function postpone(agent: Agent, chore: Chore): void {
  const now = agent.clock.now();
  const { due = now } = chore;
  const wait = Math.min(Math.max(now - due, SHORTEST_WAIT_MS), LONGEST_WAIT_MS);
  setAside(agent, { ...chore, due, when: now + wait });
}

function setAside(agent: Agent, chore: Chore): void {
  if (!chore.unreadable) {
    const error = new SafepointError(
      "unreadable_journal",
      `This worker cannot read the stored ${chore.type} ${JSON.stringify(chore.id)} of ${agent.key}. ` +
        "It is kept until the agent is deleted. Run a worker of the release that wrote it.",
    );
    agent.journal.publish({ type: "error", code: error.code, message: error.message });
    agent.report(error);
  }
  agent.send({ type: "chore.put", chore: { ...chore, unreadable: true } });
  agent.journal.touch();
}

export function abortChore({ jobs }: Agent, id: string): void {
  jobs.abort(`chore deadline ${id}`);
  jobs.abort(`chore ${id}`);
}

function conclude(
  agent: Agent,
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
