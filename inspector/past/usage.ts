import type { Output } from "../../machines/output.ts";

export interface Usage {
  calls: number;
  /** The calls for which the model's server sent no counts. */
  uncounted: number;
  input: number;
  output: number;
  cached: number;
}

export const NO_USAGE: Usage = { calls: 0, uncounted: 0, input: 0, output: 0, cached: 0 };

export function addUsage(sum: Usage, usage: Extract<Output, { type: "usage" }>): Usage {
  const counts: Partial<typeof usage> = usage.estimated ? {} : usage;
  return {
    calls: sum.calls + 1,
    uncounted: sum.uncounted + Number(counts.inputTokens === undefined),
    input: sum.input + (counts.inputTokens ?? 0),
    output: sum.output + (counts.outputTokens ?? 0),
    cached: sum.cached + (counts.cachedTokens ?? 0),
  };
}
