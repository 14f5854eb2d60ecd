// How well the phone's filler rule finds back-channels in SwDA. The method is in docs/internals/benchmarks.md.
import { hasJustAsked, isFiller } from "../machines/call/words.ts";
import { findDataSet, readDataFile } from "../simulator/router/outside/folder.ts";
import { isAnswer, isBackchannel, type Turn, turnsIn } from "../simulator/router/outside/switchboard.ts";

const RULES: Record<string, (turn: Turn) => boolean> = {
  "filler words": ({ text }) => isFiller(text),
  "and no question before": ({ text, said }) => isFiller(text) && !hasJustAsked(said),
};

const [folder] = process.argv.slice(2);
if (!folder) throw new Error("Name the folder of SwDA: npm run bench:fillers -- <folder>");

const { paths } = findDataSet(folder);
const turns = paths.flatMap((path) => readDataFile(path, turnsIn)).filter(({ said }) => said);
const backchannels = turns.filter(isBackchannel).length;
console.log({
  files: paths.length,
  turns: turns.length,
  backchannels,
  answers: turns.filter(isAnswer).length,
});

for (const [rule, matches] of Object.entries(RULES)) {
  const matched = turns.filter(matches);
  const right = matched.filter(isBackchannel).length;
  const others = new Map<string, number>();
  for (const { acts } of matched.filter((turn) => !isBackchannel(turn))) {
    const act = acts.find((each) => each !== "b") ?? "";
    others.set(act, (others.get(act) ?? 0) + 1);
  }
  console.log(rule, {
    matched: matched.length,
    precision: (right / matched.length).toFixed(3),
    recall: (right / backchannels).toFixed(3),
    answers: matched.filter(isAnswer).length,
    commonestMistakes: [...others].sort((a, b) => b[1] - a[1]).slice(0, 5),
  });
}
