import { compiled } from "../../base/validation.ts";
import { spend } from "../../machines/budget.ts";
import type { Usage } from "../../machines/message.ts";
import type { Agent } from "../agent/agent.ts";
import { type ModelRequest, usageSchema } from "../model.ts";

const countsSchema = compiled(usageSchema.partial());

type Report = Parameters<Required<ModelRequest>["onUsage"]>[0];

interface MeteredCall {
  purpose: ModelRequest["purpose"];
  model: string | undefined;
  estimateInput(): number;
  /** Charges a budget that is shared. */
  charge: ((tokens: number) => void) | undefined;
}

/** Counts one model call: each attempt that has cost something gives a `usage` output, and is charged to the budget. */
export class UsageMeter {
  readonly #agent: Agent;
  readonly #call: MeteredCall;
  /** The model that has the current attempt. */
  model: string | undefined;
  #counts: Partial<Usage> = {};

  constructor(agent: Agent, call: MeteredCall) {
    this.#agent = agent;
    this.#call = call;
    this.model = call.model;
  }

  note({ model, ...counts }: Report): void {
    if (typeof model === "string") this.model = model;
    this.#counts = { ...this.#counts, ...counts };
  }

  /** `written` is our estimate of the tokens that the attempt has streamed. */
  end(how: "finished" | "stopped" | "failed" | "retried", written: number): void {
    // It goes into the journal, which must stay readable whatever a model reports.
    const counts = countsSchema.safeParse(this.#counts).data ?? {};
    this.#counts = {};
    const isFree =
      counts.inputTokens === undefined && written === 0 && (how === "failed" || how === "retried");
    if (isFree && how === "retried") return;
    const isCounted =
      counts.inputTokens !== undefined && counts.outputTokens !== undefined && how !== "stopped";
    const inputTokens = counts.inputTokens ?? (isFree ? 0 : this.#call.estimateInput());
    const outputTokens = isCounted ? (counts.outputTokens ?? 0) : Math.max(counts.outputTokens ?? 0, written);
    spend(this.#agent.restored.spent, inputTokens + outputTokens);
    this.#call.charge?.(inputTokens + outputTokens);
    this.#agent.write({
      output: {
        type: "usage",
        purpose: this.#call.purpose,
        ...(typeof this.model === "string" && { model: this.model }),
        ...counts,
        ...(!isCounted && !isFree && how !== "finished" && { inputTokens, outputTokens, estimated: true }),
        ...(how === "stopped" && { stopped: true }),
      },
    });
  }
}
