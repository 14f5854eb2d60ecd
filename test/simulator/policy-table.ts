// Prints the table of docs/simulator.md.
import { SCORE_NAMES } from "../../simulator/episodes/score.ts";
import { runEpisode } from "../../simulator/index.ts";
import { mean } from "../../simulator/statistics.ts";
import { policy } from "./policies.ts";

const POLICIES = [
  ...["perfect", "last-event-only", "makes-up-results", "forgets-its-task", "ignores-stop"],
  ...["does-nothing", "claims-success", "dumps-everything"],
];
const columns = ["reward", ...SCORE_NAMES];
const print = (cells) => console.log(`| ${cells.join(" | ")} |`);

print(["Policy", ...columns.map((name) => `\`${name}\``)]);
console.log(`${"|---".repeat(columns.length + 1)}|`);
for (const name of POLICIES) {
  const rows = [];
  for (let episode = 0; episode < 600; episode++) {
    const { reward, scores } = await runEpisode({ model: policy(name), seed: 1, episode });
    rows.push({ reward, ...scores });
  }
  print([name, ...columns.map((column) => mean(rows.flatMap((row) => row[column] ?? [])).toFixed(2))]);
}
