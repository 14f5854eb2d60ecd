import { type Route, textOf } from "../../machines/event.ts";
import type { Output } from "../../machines/output.ts";
import { excerpt } from "../commit.ts";
import { isDenial, reasonOfDenial } from "../denial.ts";

/** An event; or, in the same lane, a reset, a rewind, an error or a denial. */
export interface Arrival {
  step: number;
  strategy: Route["strategy"] | "reset" | "rewind" | "error" | "denied";
  /** The rule that chose the strategy, the error's code, or the tool that was denied. */
  rule: string;
  source: string;
  /** Absent in a halt. */
  text: string | undefined;
  verdict?: string;
  outcome?: string;
}

/** What an output puts in the lane of events, if anything. */
export function arrivalOf(output: Output, step: number): Arrival | undefined {
  const command = { step, rule: "command", source: "user" };
  const own = { step, source: "the runtime" };
  switch (output.type) {
    case "input": {
      const { event, strategy, rule } = output;
      const text = event.content === undefined ? undefined : excerpt(textOf(event.content));
      return { step, source: event.parent ? "parent" : excerpt(event.source.type, 40), text, strategy, rule };
    }
    case "reset":
      return { ...command, strategy: "reset", text: "The model forgets" };
    case "rewind":
      return { ...command, strategy: "rewind", text: `To before ${output.before}` };
    case "error":
      return {
        ...own,
        strategy: "error",
        rule: excerpt(output.code, 40),
        text: excerpt(output.message, 400),
      };
    case "tool":
      if (!isDenial(output)) return undefined;
      return {
        ...own,
        strategy: "denied",
        rule: excerpt(output.name, 40),
        text: reasonOfDenial(output.text),
      };
    default:
      return undefined;
  }
}
