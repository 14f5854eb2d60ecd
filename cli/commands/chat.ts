import type { Address } from "../../base/address.ts";
import { converse } from "../chat/converse.ts";
import { withAnyAgent } from "../connect.ts";
import { warnIfNew } from "../existence.ts";
import { CommandError, type ExitCode } from "../failure.ts";
import type { PlaceFlags } from "../place.ts";
import type { Printer } from "../view/printer.ts";

type ChatOptions = Partial<Address> & PlaceFlags & { module?: string };

export async function chat(
  { kind, name, module: file, ...flags }: ChatOptions,
  printer: Printer,
): Promise<ExitCode> {
  if (file === undefined) {
    if (kind === undefined || name === undefined) {
      throw new CommandError("usage", "Name the agent as <kind> <name>, or run one with --module <file>.");
    }
    return withAnyAgent({ kind, name, ...flags }, (agent) => converse(agent, printer));
  }
  const { closeWithNotice, siteOf, startModule } = await import("../host.ts");
  const module = await (await import("../module.ts")).loadModule(file);
  const kinds = module.agents.map((each) => each.name);
  if (kind === undefined && kinds.length > 1) {
    throw new CommandError("usage", `${file} has several kinds. Name one of: ${kinds.join(", ")}.`);
  }
  const address = { kind: kind ?? kinds.join(), name: name ?? "me" };
  const site = await siteOf(file, module, flags);
  const runtime = await startModule(module, site.bus);
  let withdraw: (() => void) | undefined;
  try {
    withdraw = await site.offer(runtime);
    await warnIfNew(runtime, address);
    return await converse(runtime.agent(address.kind, address.name), printer);
  } finally {
    await closeWithNotice(runtime);
    withdraw?.();
  }
}
