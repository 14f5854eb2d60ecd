import type { Model } from "../../actors/model.ts";
import type { Choice } from "../../models/env/choice.ts";
import { connect, openaiClient } from "../../models/env/connect.ts";
import { responsesModel } from "../../models/responses/responses-model.ts";
import type { SimulatorOptions } from "../../simulator/episodes/settings.ts";
import { builtInScenarios } from "../../simulator/scenarios/built-in.ts";
import { hardScenarios } from "../../simulator/scenarios/hard/index.ts";
import { CommandError } from "../failure.ts";

export type Comparison = "markers" | "thinking" | "native";

export const SUITES = {
  basic: builtInScenarios,
  hard: hardScenarios,
  all: [...builtInScenarios, ...hardScenarios],
};

export type Suite = keyof typeof SUITES;

/** One way to play the episodes. */
export interface Setting extends Pick<SimulatorOptions, "markers" | "thinking"> {
  name: string;
  model: Model;
}

/** The baseline comes first. */
export async function settingsFor(comparison: Comparison | undefined, choice: Choice): Promise<Setting[]> {
  if (comparison === "native") {
    if (choice.provider !== "openai")
      throw new CommandError("usage", "--compare native needs a model on OpenAI's Responses API.");
    const server = { client: await openaiClient(choice), model: choice.model };
    // One API on both sides, so that only the form of a late result differs.
    return [
      { name: "placeholder", model: responsesModel(server) },
      { name: "native", model: responsesModel({ ...server, asyncTools: true }) },
    ];
  }
  const model = await connect(choice);
  switch (comparison) {
    case "markers":
      return [
        { name: "markers-off", model, markers: false },
        { name: "markers-on", model },
      ];
    case "thinking":
      return [
        { name: "discard", model },
        { name: "continuous", model, thinking: "continuous" },
      ];
    case undefined:
      return [{ name: "default", model }];
  }
}
