import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { serverOf } from "./lab.ts";
import { PEERS_DIR } from "./process.ts";
import { backlog } from "./scenarios/backlog.ts";
import { behaviour } from "./scenarios/behaviour.ts";
import { concurrent } from "./scenarios/concurrent.ts";
import { importing } from "./scenarios/import.ts";
import { interrupt } from "./scenarios/interrupt.ts";
import { large } from "./scenarios/large.ts";
import { memory } from "./scenarios/memory.ts";
import { ALL, type Scenario } from "./scenarios/scenario.ts";
import { soak } from "./scenarios/soak.ts";
import { steps } from "./scenarios/steps.ts";
import { SUBJECTS, type SubjectName } from "./subjects/catalog.ts";

// The order is the one they run in. `interrupt` leaves tools hanging, so it follows what they would disturb.
const USUAL = { steps, memory, interrupt, behaviour, concurrent, backlog, import: importing };
const SCENARIOS: Record<string, Scenario> = { ...USUAL, large, soak };

/** What `--targets` runs. It leaves out the subjects that no target names. */
const COMPARED = ALL.filter((name) => name !== "node-http" && name !== "embeddedBus");
const TARGETS: Record<string, SubjectName[]> = {
  steps: COMPARED,
  interrupt: COMPARED,
  concurrent: COMPARED,
  backlog: ["embeddedBus", "natsBus"],
  import: importing.subjects,
};

const USAGE = `npm run bench -- [scenario ...] [options]

Scenarios: ${Object.keys(USUAL).join(", ")}, and only if named: large, soak
  --targets     only what the table of targets needs: no long or paced conversations, and fewer subjects
  --only=a,b    subjects: ${ALL.join(", ")}
  --rounds=n    instead of each scenario's own number
  --heats=n     how many times steps runs, each with new processes (default 3)
  --warm-up=n   steps that each subject takes first (default 3000)
  --events=n    the size of the backlog (default 100000)
  --minutes=n   the length of the soak (default 10)
  --profile     with steps: also write a .cpuprofile for each of Safepoint's buses
  --write       put the tables and the plot in docs/`;

const OPTIONS = {
  targets: { type: "boolean", default: false },
  only: { type: "string" },
  rounds: { type: "string" },
  heats: { type: "string", default: "3" },
  "warm-up": { type: "string", default: "3000" },
  events: { type: "string", default: "100000" },
  minutes: { type: "string", default: "10" },
  profile: { type: "boolean", default: false },
  write: { type: "boolean", default: false },
  help: { type: "boolean", default: false },
} as const;

function refuse(reason: string): never {
  console.error(reason);
  process.exit(2);
}

const misuse = (reason: string): never => refuse(`${reason}\n\n${USAGE}`);

function parse() {
  try {
    return parseArgs({ options: OPTIONS, allowPositionals: true });
  } catch (error) {
    return misuse((error as Error).message);
  }
}

const positive = (option: string, text: string): number =>
  Number(text) > 0 ? Number(text) : misuse(`--${option} must be a number above 0.`);

function checkMachine(names: SubjectName[]): void {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major < 22 || (major === 22 && minor < 19))
    refuse(
      `The peers and openai 7 need Node 22.19 or later, and this is ${process.version}. Put a newer one first on ` +
        "the PATH, such as the one from: micromamba create -p <folder> -c conda-forge nodejs=24",
    );
  if (
    names.some((name) => SUBJECTS[name].family === "peer") &&
    !existsSync(new URL("node_modules", PEERS_DIR))
  )
    refuse("The peers are not installed. Run `npm ci --prefix bench/peers`, or leave them out with --only.");
  for (const name of names) {
    const remedy = serverOf(name)?.missing();
    if (remedy) refuse(`${remedy}, or leave ${name} out with --only.`);
  }
}

/** What to run. It ends the process, with the remedy, if that cannot be done. */
export function readCommandLine() {
  const { values, positionals } = parse();
  if (values.help) {
    console.log(USAGE);
    process.exit();
  }
  const wanted = positionals.length ? positionals : Object.keys(values.targets ? TARGETS : USUAL);
  const only = values.only?.split(",");
  for (const name of wanted) if (!Object.hasOwn(SCENARIOS, name)) misuse(`There is no scenario "${name}".`);
  for (const name of only ?? []) if (!Object.hasOwn(SUBJECTS, name)) misuse(`There is no subject "${name}".`);
  if (values.write && only) misuse("--write replaces whole tables, so it cannot go with --only.");

  const runs = Object.entries(SCENARIOS)
    .filter(([name]) => wanted.includes(name))
    .map(([name, scenario]) => {
      const chosen = only && (scenario.able ?? ALL).filter((each) => only.includes(each));
      return {
        name,
        scenario,
        names: chosen ?? (values.targets ? TARGETS[name] : undefined) ?? scenario.subjects,
      };
    })
    .filter(({ names }) => names.length > 0);
  if (runs.length === 0) misuse("None of these subjects takes part in these scenarios.");
  checkMachine(runs.flatMap(({ names }) => names));

  return {
    runs,
    cascade: values.targets && positionals.length === 0,
    shortOnly: values.targets,
    rounds: values.rounds === undefined ? undefined : positive("rounds", values.rounds),
    heats: positive("heats", values.heats),
    warmUpSteps: positive("warm-up", values["warm-up"]),
    events: Math.ceil(positive("events", values.events)),
    minutes: positive("minutes", values.minutes),
    profile: values.profile,
    write: values.write,
  };
}
