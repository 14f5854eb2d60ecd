import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { messageOf, SafepointError } from "../../../base/error.ts";
import { seededRandom } from "../../episodes/random.ts";
import { alternate, type RouterCase } from "../case.ts";
import type { DataSet } from "./data-set.ts";
import { interruptBench } from "./interrupt-bench.ts";
import { switchboard } from "./switchboard.ts";

const DATA_SETS = [interruptBench, switchboard];

/** Enough for a clone of either, and few enough that a wrong folder is soon refused. */
const DEPTH = 3;

const refusal = (message: string): SafepointError => new SafepointError("invalid_config", message);

function reading<Value>(path: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    throw refusal(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

const filesUnder = (folder: string, depth: number): string[] =>
  reading(folder, () => readdirSync(folder, { withFileTypes: true }))
    .filter(({ name }) => !name.startsWith("."))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      if (!entry.isDirectory()) return path;
      return depth > 0 ? filesUnder(path, depth - 1) : [];
    });

/** The one data set in a folder, and its files. They are in order of name, so that their layout changes no sample. */
export function findDataSet(folder: string): { dataSet: DataSet; paths: string[] } {
  const all = filesUnder(folder, DEPTH).sort((a, b) => (basename(a) < basename(b) ? -1 : 1));
  const [found, other] = DATA_SETS.map((dataSet) => ({
    dataSet,
    paths: all.filter((path) => dataSet.files.test(basename(path))),
  })).filter(({ paths }) => paths.length > 0);
  if (!found) {
    const wanted = DATA_SETS.map(({ name, example }) => `${name} (such as ${example})`).join(" or ");
    throw refusal(
      `${folder} has no files of ${wanted}, down to ${DEPTH} folders deep. Unpack any zip first.`,
    );
  }
  if (other)
    throw refusal(
      `${folder} holds both ${found.dataSet.name} and ${other.dataSet.name}. Name the folder of one.`,
    );
  const copy = found.paths.find((path, index) => basename(path) === basename(found.paths[index - 1] ?? ""));
  if (copy) throw refusal(`${folder} holds ${basename(copy)} twice. Name the folder of one copy.`);
  return found;
}

/** `read` gets the text without a byte order mark. Whatever it throws is reported with the path. */
export const readDataFile = <Value>(path: string, read: (text: string) => Value): Value =>
  reading(path, () => read(new TextDecoder().decode(readFileSync(path))));

/** Every case in a folder, shuffled. The labels take turns, so that the first few hold as many of each. */
export function loadCases(folder: string, seed: number): { name: string; cases: RouterCase[] } {
  const { dataSet, paths } = findDataSet(folder);
  const all = paths.flatMap((path) =>
    readDataFile(path, (text) => dataSet.casesIn(text, basename(path).replace(/\..*/, ""))),
  );
  if (all.length === 0) throw refusal(`The ${dataSet.name} files in ${folder} have no message to score.`);
  const shuffled = seededRandom(`router/${seed}`).shuffle(all);
  const labels = [...new Set(all.map(({ label }) => label))];
  const groups = labels.map((label) => shuffled.filter((each) => each.label === label));
  return { name: dataSet.name, cases: alternate(groups) };
}
