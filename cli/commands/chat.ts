import type { Address } from "../../base/address.ts";
import { converse } from "../chat/converse.ts";
import { withAgent } from "../connect.ts";
import { CommandError, type ExitCode } from "../failure.ts";
import type { PlaceFlags } from "../place.ts";
import type { Printer } from "../view/printer.ts";

type ChatOptions = Partial<Address> & PlaceFlags & { module?: string };

export async function chat(
  { kind, name, module, ...flags }: ChatOptions,
  printer: Printer,
): Promise<ExitCode> {
  if (module === undefined) {
    if (kind === undefined || name === undefined) {
      throw new CommandError("usage", "Name the agent as <kind> <name>, or run one with --module <file>.");
    }
    return withAgent({ kind, name, ...flags }, (agent) => converse(agent, printer));
  }
  const { hostModule } = await import("../host.ts");
  const { runtime, kinds, close } = await hostModule(module, flags);
  try {
    if (kind === undefined && kinds.length > 1) {
      throw new CommandError("usage", `${module} has several kinds. Name one of: ${kinds.join(", ")}.`);
    }
    return await converse(runtime.agent(kind ?? kinds.join(), name ?? "me"), printer);
  } finally {
    await close();
  }
}
