import type { FindOptions, FoundAgent } from "../../bus/find.ts";
import { withRuntime } from "../connect.ts";
import { EXIT, type ExitCode } from "../failure.ts";
import type { CommandRuntime } from "../local/protocol.ts";
import type { PlaceFlags } from "../place.ts";
import { nameOf } from "../view/describe.ts";
import { type Printer, warn } from "../view/printer.ts";

type Search = Pick<FindOptions, "kind" | "prefix" | "state" | "need">;

const PAGE = 1000;
const STATE_WIDTH = "tool-running  ".length;

export function list(options: PlaceFlags & Search & { limit?: number }, printer: Printer): Promise<ExitCode> {
  const { kind, prefix, state, need, limit } = options;
  return withRuntime(options, "store", async ({ runtime }) => {
    let count = 0;
    for await (const agent of findAll(runtime, { kind, prefix, state, need }, limit)) {
      const needs = agent.needs.length > 0 ? `needs: ${agent.needs.join(", ")}` : undefined;
      const text = agent.state.padEnd(STATE_WIDTH) + nameOf(agent.address);
      printer.print(agent, { text, note: needs, color: needs ? "yellow" : undefined });
      count++;
    }
    if (count === 0 && !printer.json) warn("No agent matches.");
    return EXIT.ok;
  });
}

async function* findAll(
  runtime: CommandRuntime,
  search: Search,
  most = Number.POSITIVE_INFINITY,
): AsyncGenerator<FoundAgent> {
  let left = most;
  let after: string | undefined;
  do {
    const page = await runtime.find({ ...search, after, limit: Math.min(left, PAGE) });
    yield* page.agents;
    left -= page.agents.length;
    after = page.next;
  } while (after !== undefined && left > 0);
}
