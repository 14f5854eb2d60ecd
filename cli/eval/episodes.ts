import { runEpisode } from "../../simulator/episodes/run-episode.ts";
import type { Scenario } from "../../simulator/episodes/scenario.ts";
import { EXIT, type ExitCode } from "../failure.ts";
import { stopOnSignal } from "../signals.ts";
import { type Printer, warn } from "../view/printer.ts";
import { inOrder } from "./in-order.ts";
import { progressBar } from "./progress.ts";
import { createRecordFile } from "./record-file.ts";
import type { Setting } from "./settings.ts";
import { isFailed, type Result, summarise } from "./summary.ts";
import { summaryTable } from "./summary-table.ts";

/** So many in a row mean that the server, the key or the model's name is wrong. */
const ERRORS_TO_GIVE_UP = 5;

interface Evaluation {
  model: string;
  settings: readonly Setting[];
  scenarios: readonly Scenario[];
  episodes: number;
  seed: number;
  /** The number of the first episode. */
  start: number;
  concurrency: number;
  out: string | undefined;
}

/** Plays each episode in each setting, writes the records, and prints the summary. */
export async function evalEpisodes(evaluation: Evaluation, printer: Printer): Promise<ExitCode> {
  const { model, settings, episodes, seed } = evaluation;
  const total = episodes * settings.length;
  const results = await play(evaluation, total);
  const names = settings.map(({ name }) => name);
  const summary = summarise(names, results);
  const complete = results.length === total;
  printer.print(
    { type: "summary", model, seed, episodes, complete, ...summary },
    { text: `${model}, seed ${seed}`, color: "bold" },
    { text: summaryTable(summary).join("\n") },
  );
  const failed = results.filter(isFailed);
  if (failed[0])
    warn(
      `The model failed in ${failed.length} of ${results.length} episodes. The first: ${failed[0].error.message}`,
    );
  if (!complete) warn(`Stopped after ${results.length} of ${total} episodes.`);
  return complete && failed.length === 0 ? EXIT.ok : EXIT.failed;
}

async function play(evaluation: Evaluation, total: number): Promise<Result[]> {
  const { model, settings, scenarios, seed, start, concurrency, out } = evaluation;
  const stop = stopOnSignal();
  const file = out === undefined ? undefined : createRecordFile(out);
  const progress = progressBar(total);
  const results: Result[] = [];
  try {
    await inOrder({
      count: total,
      concurrency,
      signal: stop.signal,
      // The settings alternate, so that a run which is cut short still has pairs.
      async run(index, signal) {
        const { name, ...setting } = settings[index % settings.length] as Setting;
        const episode = start + Math.floor(index / settings.length);
        const { v, ...record } = await runEpisode({ ...setting, scenarios, seed, episode, signal });
        progress.tick();
        return { v, model, setting: name, ...record };
      },
      take(record) {
        file?.write(record);
        const { messages: _messages, steps: _steps, tools: _tools, ...result } = record;
        results.push(result);
        if (results.slice(-ERRORS_TO_GIVE_UP).filter(isFailed).length === ERRORS_TO_GIVE_UP) stop.abort();
      },
    });
    return results;
  } finally {
    progress.end();
    file?.close();
  }
}
