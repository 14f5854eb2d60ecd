import type { Address } from "../../base/address.ts";
import { withAgent, withRuntime } from "../connect.ts";
import { CommandError, EXIT, type ExitCode, exitCodeOf, failureOf, notRunningError } from "../failure.ts";
import { type PlaceFlags, placeOf } from "../place.ts";
import type { Printer } from "../view/printer.ts";
import { describeStatus } from "../view/status.ts";
import { Waiting } from "../waiting.ts";

type Reason = { code: string; message: string };

const OUT_OF_REACH = ["not_running", "no_worker", "bus_unreachable", "bus_locked", "closed"];

export function status(
  { kind, name, ...flags }: PlaceFlags & Partial<Address>,
  printer: Printer,
): Promise<ExitCode> {
  if (kind === undefined || name === undefined) return health({ kind, ...flags }, printer);
  return withAgent({ kind, name, ...flags }, "store", async (agent, { runtime, unserved }) => {
    const { address } = agent;
    const now = await agent.status();
    const { agents } = await runtime.find({ kind, prefix: name, limit: 1 });
    const needs = agents.find((each) => each.address.name === name)?.needs ?? [];
    printer.print(
      { address, ...now, needs },
      ...describeStatus(address, now, needs),
      ...new Waiting(now, await agent.inbox()).lines,
      unserved
        ? { label: "server", text: "None is running, so this is how it was left.", color: "red" }
        : undefined,
    );
    return EXIT.ok;
  });
}

/** With a kind, it also asks whether a worker serves that. */
async function health(
  { kind, ...flags }: PlaceFlags & { kind: string | undefined },
  printer: Printer,
): Promise<ExitCode> {
  const reasons = await withRuntime<Reason[]>(flags, "store", async ({ runtime, unserved }) => {
    const found = await runtime.health({ kinds: kind === undefined || unserved ? [] : [kind] });
    const misuse = found.reasons.find(({ code }) => code === "invalid_request");
    if (misuse) throw new CommandError("usage", misuse.message);
    return unserved ? [failureOf(notRunningError(placeOf(flags).dir)), ...found.reasons] : found.reasons;
  }).catch((error: unknown) => {
    const failure = failureOf(error);
    if (exitCodeOf(failure) === EXIT.usage) throw error;
    return [failure];
  });
  const ok = reasons.length === 0;
  printer.print(
    { ok, reasons },
    ok ? { text: "Healthy.", color: "green" } : undefined,
    ...reasons.map(({ code, message }) => ({
      label: "problem",
      text: message,
      note: code,
      color: "red" as const,
    })),
  );
  if (ok) return EXIT.ok;
  return reasons.some(({ code }) => OUT_OF_REACH.includes(code)) ? EXIT.unreachable : EXIT.failed;
}
