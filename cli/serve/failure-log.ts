import type { Address, Plugin } from "../../actors/index.ts";
import type { Exported } from "../module.ts";
import { nameOf } from "../view/describe.ts";
import { oneLine } from "../view/line.ts";
import { type Printer, warn } from "../view/printer.ts";

/** Has each agent's errors printed. They are outputs too, but a server's operator is following none of those. */
export function withFailureLog(module: Exported, printer: Printer): Exported {
  /** A failed turn gives an error, and then settles each of its events with the same text. */
  let lastError = "";

  function log(
    agent: Address,
    failure: { code: string; message: string; waiting?: boolean | undefined },
  ): void {
    const { code, message, waiting } = failure;
    printer.print({ type: "failure", agent, code, message, waiting });
    if (!printer.json)
      warn(`${nameOf(agent)} ${waiting ? "waits" : "failed"} (${code}): ${oneLine(message)}`);
  }
  const plugin: Plugin = {
    name: "safepoint-serve",
    on: {
      error(error, { address }) {
        lastError = nameOf(address) + error.message;
        log(address, error);
      },
      settled({ status, text }, { address }) {
        const isNews = status === "rejected" || (status === "failed" && nameOf(address) + text !== lastError);
        if (isNews) log(address, { code: `event_${status}`, message: text });
      },
    },
  };
  const agents = module.agents.map((agent) =>
    // `createRuntime` says what is wrong with any other value.
    Array.isArray(agent.plugins ?? []) ? { ...agent, plugins: [...(agent.plugins ?? []), plugin] } : agent,
  );
  return { ...module, agents };
}
