// An agent exists as soon as it is addressed, so a mistyped name would silently be a new one.
import type { Address } from "../base/address.ts";
import { within } from "../base/clock.ts";
import { CommandError, failureOf } from "./failure.ts";
import type { CommandRuntime } from "./local/protocol.ts";
import { nameOf } from "./view/describe.ts";
import { oneLine } from "./view/line.ts";
import { warn } from "./view/printer.ts";

const NAMES_SHOWN = 5;

/** A NATS user may be allowed to send, and not to search. Its message must not wait long for a refusal. */
const WARNING_MS = 2000;

const listed = (names: string[]): string =>
  names.length > 0 ? ` Others of its kind include: ${names.map(oneLine).join(", ")}.` : "";

export async function mustExist(runtime: CommandRuntime, address: Address): Promise<void> {
  if (!(await exists(runtime, address))) throw await unknownAgentError(runtime, address);
}

export const unknownAgentError = async (runtime: CommandRuntime, address: Address): Promise<CommandError> =>
  new CommandError(
    "unknown_agent",
    `There is no agent ${nameOf(address)}.${listed(await namesNear(runtime, address))}`,
  );

/** The first agent of a kind gets no warning, since no other can have been meant. */
export async function warnIfNew(runtime: CommandRuntime, address: Address): Promise<void> {
  const check = async (): Promise<void> => {
    if (await exists(runtime, address)) return;
    const names = await namesNear(runtime, address);
    // Someone else may have written to it meanwhile.
    if (names.length > 0 && !names.includes(address.name))
      warn(`${nameOf(address)} does not exist yet.${listed(names)}`);
  };
  // The command itself meets any fault that matters, and reports it.
  await within(
    WARNING_MS,
    check().catch(() => {}),
  );
}

async function exists(runtime: CommandRuntime, { kind, name }: Address): Promise<boolean> {
  if ((await runtime.agent(kind, name).history({ limit: 1 })).length > 0) return true;
  const { agents } = await runtime.find({ kind, prefix: name, limit: 1 });
  if (agents[0]?.address.name === name) return true;
  // One that an import has left half written is not listed, and still holds its name.
  return runtime
    .agent(kind, name)
    .status()
    .then(
      () => false,
      (error: unknown) => failureOf(error).code === "unreadable_journal",
    );
}

/** A few names of the same kind: those that start as this one does, if there are any. */
async function namesNear(runtime: CommandRuntime, { kind, name }: Address): Promise<string[]> {
  for (const length of [3, 1, 0]) {
    const prefix = [...name.toLowerCase()].slice(0, length).join("");
    const { agents } = await runtime.find({ kind, prefix, limit: NAMES_SHOWN });
    if (agents.length > 0) return agents.map(({ address }) => address.name);
  }
  return [];
}
