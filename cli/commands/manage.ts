// The commands that change an agent. Each ends only once the change has taken effect.
import { setTimeout as sleep } from "node:timers/promises";
import { within } from "../../base/clock.ts";
import type { AgentStatus } from "../../machines/status.ts";
import { type Connection, type Target, whyUnserved, withAgent } from "../connect.ts";
import { CommandError, EXIT, type ExitCode, notRunningError } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import { placeOf } from "../place.ts";
import { confirm, pipedText, promptFor, userName } from "../prompt.ts";
import { describeApproval, describeQuestion, nameOf } from "../view/describe.ts";
import type { Printer } from "../view/printer.ts";
import { Waiting } from "../waiting.ts";

interface Options extends Target {
  module?: string;
  /** In seconds. */
  timeout?: number;
  yes?: boolean;
}

const TIMEOUT_SECONDS = 60;
const POLL_MS = 50;

export async function approve(
  options: Options & { call?: string; deny?: boolean; reason?: string; by?: string },
  printer: Printer,
): Promise<ExitCode> {
  const { deny, reason, by = userName() } = options;
  // Whoever gives a reason and forgets --deny must not approve by that.
  if (reason !== undefined && !deny) throw new CommandError("usage", "--reason goes with --deny.");
  return manage(options, async (agent) => {
    const call = new Waiting(await agent.status()).approval(options.call, "approve <kind> <name> <call>");
    const { callId, name } = call;
    await inTime(agent.approve({ callId, approved: !deny, reason, by }), options);
    const label = deny ? "denied" : "approved";
    printer.print({ callId, name, approved: !deny }, { ...describeApproval(call), label });
    return true;
  });
}

export function answer(
  options: Options & { words: string[]; id?: string },
  printer: Printer,
): Promise<ExitCode> {
  return manage(options, async (agent, { unserved }) => {
    const question = new Waiting(await agent.status()).question(options.id, "--id <id>");
    const { id, secret } = question;
    if (secret && options.words.length > 0) {
      const remedy = "Leave it out to be asked for it, or pipe it in.";
      throw new CommandError(
        "usage",
        `That answer is a secret, and other users can read arguments. ${remedy}`,
      );
    }
    if (secret && unserved) {
      throw notRunningError(placeOf(options).dir, "A secret is never stored, so start one first.");
    }
    const read = (): Promise<string> =>
      process.stdin.isTTY
        ? promptFor(`${describeQuestion(question).text}\n${secret ? "secret" : ""}> `, { hidden: secret })
        : pipedText();
    const text = options.words.join(" ") || (await read());
    if (text.trim() === "") throw new CommandError("usage", "The answer is empty.");
    await agent.answer({ id, text });
    await takesEffect(agent, ({ questions }) => !questions?.some((each) => each.id === id), options);
    printer.print({ id, answered: true }, { ...describeQuestion(question), label: "answered" });
    return true;
  });
}

export function resume(options: Options, printer: Printer): Promise<ExitCode> {
  return manage(options, async (agent) => {
    const { address } = agent;
    const { parked } = await agent.status();
    if (parked) {
      await agent.resume();
      await takesEffect(agent, (now) => !now.parked, options);
    }
    const text = `${nameOf(address)} ${parked ? "has resumed" : "is not parked"}.`;
    printer.print({ address, resumed: parked }, { text });
    return parked;
  });
}

export function reset(options: Options, printer: Printer): Promise<ExitCode> {
  return manage(options, async (agent) => {
    const { address } = agent;
    await confirm(`This halts ${nameOf(address)}, and its model forgets the conversation.`, options);
    await inTime(agent.reset(), options);
    printer.print({ address, reset: true }, { text: `${nameOf(address)} has been reset.` });
    return false;
  });
}

export function remove(options: Options, printer: Printer): Promise<ExitCode> {
  return manage(options, async (agent) => {
    const { address } = agent;
    await confirm(`This deletes ${nameOf(address)} for good, with its files and its sub-agents.`, options);
    await inTime(agent.delete(), options);
    printer.print({ address, deleted: true }, { text: `${nameOf(address)} has been deleted.` });
    return false;
  });
}

/** `change` resolves with whether the agent now has work to go on with. */
function manage(
  options: Options,
  change: (agent: CommandHandle, connection: Connection) => Promise<boolean>,
): Promise<ExitCode> {
  return withAgent(options, "module", async (agent, connection) => {
    const { runtime, unserved } = connection;
    // On NATS the change would be stored, and take effect whenever a worker starts.
    const noWorker = await whyUnserved(runtime, options.kind);
    if (noWorker) throw new CommandError("not_running", `${noWorker} Nothing was changed.`);
    const goesOn = await change(agent, connection);
    // This process is its worker, so leaving at once would cut off the call that has just been approved.
    if (unserved && goesOn) await reaches(agent, isResting, options);
    return EXIT.ok;
  });
}

/** It has nothing to do, or nothing that it can do without a person. */
function isResting({ state, calls, tasks, questions = [] }: AgentStatus): boolean {
  const asked = [...calls.filter(({ approval }) => approval), ...questions];
  // A sub-agent that asks holds up the call that waits for it.
  if (asked.some(({ agent }) => agent)) return state !== "thinking";
  const running = [
    ...calls.filter(({ started }) => started),
    ...tasks.filter((task) => task.state === "running"),
  ];
  const isBusy = running.some(({ id }) => !asked.some((each) => each.id === id));
  return (
    !isBusy && (state === "idle" || (state === "tool-running" && calls.some(({ approval }) => approval)))
  );
}

async function reaches(
  agent: CommandHandle,
  isDone: (status: AgentStatus) => boolean,
  { timeout = TIMEOUT_SECONDS }: Options,
): Promise<boolean> {
  for (const end = performance.now() + timeout * 1000; !isDone(await agent.status()); await sleep(POLL_MS)) {
    if (performance.now() > end) return false;
  }
  return true;
}

async function takesEffect(...[agent, isDone, options]: Parameters<typeof reaches>): Promise<void> {
  if (!(await reaches(agent, isDone, options))) throw lateError(options);
}

async function inTime(request: Promise<void>, options: Options): Promise<void> {
  const { timeout = TIMEOUT_SECONDS } = options;
  if (!(await within(Math.ceil(timeout * 1000), request))) throw lateError(options);
}

function lateError({ timeout = TIMEOUT_SECONDS }: Options): CommandError {
  return new CommandError(
    "timeout",
    `It has not taken effect within ${timeout} s, and still may. See: safepoint status`,
  );
}
