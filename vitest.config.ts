import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { sep } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig, type ViteUserConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const INSTALL = "test/package/install.test.ts";

/** The unit project's files, less one that is slow throughout. Any other belongs to the integration project. */
const UNIT = /^test\/(base|machines|actors|plugins|models)\/(?!interleaving\.test)/;

/** Integration files that need a process of their own: they take over its timers, or count what it holds. */
const ISOLATED = ["test/simulation/interleaving.test.ts", "test/actors/faults.test.ts"];

const files = readdirSync(source("test"), { recursive: true, encoding: "utf8" })
  .map((path) => `test/${path.replaceAll(sep, "/")}`)
  // `npm run test:next` installs packages below `test`, and some bring their own tests.
  .filter((path) => path.endsWith(".test.ts") && path !== INSTALL && !path.includes("/node_modules/"));
const unitFiles = files.filter((path) => UNIT.test(path));
/** Unit files that hand some of their suites to the integration project, as test/support/runner.ts explains. */
const splitFiles = unitFiles.filter((path) =>
  /support\/buses\.ts"|tags: "integration"/.test(readFileSync(source(path), "utf8")),
);

const integrationFiles = [...files.filter((path) => !UNIT.test(path)), ...splitFiles];

const project = (test: ViteUserConfig["test"]) => ({
  extends: true as const,
  test: { runner: "test/support/runner.ts", provide: { splitFiles: splitFiles.map(source) }, ...test },
});

/** By `--mode`. */
const SUITES: Record<string, ViteUserConfig["test"]> = {
  test: {
    projects: [
      project({ name: "unit", include: unitFiles }),
      project({ name: "integration", include: integrationFiles, exclude: ISOLATED }),
      project({ name: "integration-isolated", include: ISOLATED, isolate: true }),
    ],
  },
  // Apart from the rest, since it needs the registry.
  package: { include: [INSTALL] },
  // In this mode they ask a real model. In the default one they replay its recorded answers.
  live: { include: ["test/live/*.test.ts"], fileParallelism: false, reporters: "verbose" },
  lts: {
    include: [
      "test/actors/{recovery,runtime,scenes,strategies,tools}.test.ts",
      "test/models/{errors,requests,streams}.test.ts",
      "test/bus/{contract,stored-formats}.test.ts",
    ],
    alias: [{ find: /^openai(?=\/|$)/, replacement: "openai7" }],
    setupFiles: "test/support/lts-setup.ts",
  },
};

/** A worker ends when the next file is another project's, so each project's files stay together. */
const PROJECTS = ["integration-isolated", "integration", "unit"];

/**
 * With no record of durations Vitest starts the largest files first, and one of these would run alone at the end.
 * Those that mostly wait (cluster, chaos) are spread out, so that each runs beside some that compute.
 */
const SLOW = [
  "cluster/workers",
  "machines/every-transition",
  "sandbox/desktop",
  "sandbox/login",
  "cli/commands",
  "chaos/chaos",
  "cli/serve",
  "examples/publishers",
  "examples/verifiers",
  "cli/eval",
  "cluster/storage",
  "machines/random-walk",
];

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const projectOf = ({ project }: TestSpecification): number => PROJECTS.indexOf(project.name);
    const rank = ({ moduleId }: TestSpecification): number => {
      const index = SLOW.findIndex((name) => moduleId.endsWith(`/${name}.test.ts`));
      return index === -1 ? SLOW.length : index;
    };
    return (await super.sort(files)).sort((a, b) => projectOf(a) - projectOf(b) || rank(a) - rank(b));
  }
}

/** How long a test waits for a condition. A real model is slow. */
const waitMs = (mode: string): number => (mode === "live" ? 300_000 : 30_000);

export default defineConfig(({ mode }) => ({
  resolve: {
    alias: {
      "safepoint/ag-ui": source("integrations/ag-ui/index.ts"),
      "safepoint/ai-sdk/browser": source("integrations/ai-sdk/browser/index.ts"),
      "safepoint/ai-sdk": source("integrations/ai-sdk/index.ts"),
      "safepoint/anthropic": source("models/anthropic/index.ts"),
      "safepoint/call": source("integrations/call/index.ts"),
      "safepoint/chat": source("integrations/chat/index.ts"),
      "safepoint/email": source("integrations/email/index.ts"),
      "safepoint/mcp": source("integrations/mcp/index.ts"),
      "safepoint/inspector": source("inspector/index.ts"),
      "safepoint/sandbox": source("integrations/sandbox/index.ts"),
      "safepoint/simulator": source("simulator/index.ts"),
      safepoint: source("index.ts"),
    },
  },
  test: {
    ...SUITES[mode],
    tags: [{ name: "integration", description: "It needs a disk or another program, or it is slow." }],
    // A worker imports the package once for all of its files, since that costs more than most files' tests.
    isolate: false,
    // With the default of 16 MB, the tests that compute much spend a tenth of their time collecting garbage.
    execArgv: ["--max-semi-space-size=64"],
    globalSetup: "test/support/global-setup.ts",
    // Most of the slow tests wait for real servers, so they overlap well even on two cores.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: SlowFirst },
    // Generous on purpose: tests wait for conditions, and none asserts a speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { requireAssertions: true, poll: { timeout: waitMs(mode), interval: 25 } },
    provide: { waitMs: waitMs(mode) },
  },
}));
