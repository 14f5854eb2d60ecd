import { messageOf } from "../../base/error.ts";
import { type Choice, choose, isModelNamed } from "../../models/env/choice.ts";
import { connect } from "../../models/env/connect.ts";
import { evalEpisodes } from "../eval/episodes.ts";
import { type Comparison, SUITES, type Suite, settingsFor } from "../eval/settings.ts";
import { CommandError, type ExitCode } from "../failure.ts";
import type { Printer } from "../view/printer.ts";

interface EvalFlags {
  model?: string;
  episodes?: number;
  seed?: number;
  out?: string;
  compare?: Comparison;
  suite?: Suite;
  scenarios?: string;
  concurrency?: number;
  router?: boolean;
  data?: string;
}

export async function evaluate(flags: EvalFlags, printer: Printer): Promise<ExitCode> {
  const { episodes = 60, seed = 1, concurrency = 4, out } = flags;
  const choice = chosenModel(flags.model?.trim() || undefined);
  if (flags.router) {
    const { evalRouter } = await import("../eval/router.ts");
    const sample = { data: flags.data, seed: flags.seed, limit: flags.episodes };
    return evalRouter({ model: await connect(choice), out, concurrency, ...sample }, printer);
  }
  const settings = await settingsFor(flags.compare, choice);
  const scenarios =
    flags.scenarios === undefined
      ? SUITES[flags.suite ?? "all"]
      : await (await import("../eval/scenarios.ts")).loadScenarios(flags.scenarios);
  return evalEpisodes(
    { model: choice.model, settings, scenarios, episodes, seed, concurrency, out },
    printer,
  );
}

function chosenModel(name: string | undefined): Choice {
  try {
    return choose(name);
  } catch (error) {
    const flag = name || isModelNamed() ? "" : " Or name the model with --model.";
    throw new CommandError("usage", messageOf(error) + flag);
  }
}
