import type { Model } from "../../actors/model.ts";
import { type RouterScore, routerCases, scoreRouter } from "../../simulator/router/index.ts";
import { loadCases } from "../../simulator/router/outside/folder.ts";
import { CommandError, EXIT, type ExitCode } from "../failure.ts";
import type { Printer } from "../view/printer.ts";
import { progressBar } from "./progress.ts";
import { createRecordFile } from "./record-file.ts";
import { describeRouterScore } from "./router-report.ts";

/** Of the lines in `out`, and of the summary. */
const FORMAT = 1;

/** How many cases of an outside data set are scored, unless told. */
const SAMPLE = 200;

interface Options {
  model: Model;
  /** A file for one JSON line a case. */
  out?: string | undefined;
  /** A folder of outside data, to score in place of the built-in cases. */
  data?: string | undefined;
  /** Chooses the sample of `data`. */
  seed?: number | undefined;
  /** Scores only so many cases. */
  limit?: number | undefined;
  concurrency?: number | undefined;
}

/** The cases to score, and what the report and the summary say of their source. */
function chooseCases({ data, seed, limit }: Options) {
  if (data === undefined) {
    if (seed !== undefined) throw new CommandError("usage", "With --router, --seed needs --data.");
    const source = { labels: "model-labelled" };
    return { cases: routerCases.slice(0, limit), title: "model-labelled cases", source };
  }
  seed ??= 1;
  const { name, cases } = loadCases(data, seed);
  return {
    cases: cases.slice(0, limit ?? SAMPLE),
    title: `of ${cases.length} ${name} cases (seed ${seed}; their labels, our mapping to verdicts)`,
    source: { labels: "mapped", data: { name, total: cases.length, seed } },
  };
}

/** Scores a router model. It fails only if the model gave no verdict at all. */
export async function evalRouter(options: Options, printer: Printer): Promise<ExitCode> {
  const { model, out, limit, concurrency } = options;
  for (const [name, value = 1] of Object.entries({ limit, concurrency })) {
    if (Number.isInteger(value) && value > 0) continue;
    throw new CommandError("usage", `The ${name} must be a whole number above 0.`);
  }
  const { cases, title, source } = chooseCases(options);
  // Before any call is paid for.
  const file = out === undefined ? undefined : createRecordFile(out);
  const bar = progressBar(cases.length);
  let score: RouterScore;
  try {
    score = await scoreRouter({
      model,
      cases,
      concurrency,
      onResult(result) {
        file?.write({ v: FORMAT, ...result });
        bar.tick();
      },
    });
  } finally {
    bar.end();
    file?.close();
  }
  const { results, ...summary } = score;
  printer.print(
    { v: FORMAT, model: model.about?.name, ...source, ...summary },
    ...describeRouterScore(score, title),
  );
  return results.every(({ failure }) => failure) ? EXIT.failed : EXIT.ok;
}
