import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { freePort } from "../../test/support/nats-server.ts";
import { type ServerProgram, startProgram } from "./server.ts";

const PREFIX = join(homedir(), ".cache/safepoint/temporal");
const PROGRAM = [join(PREFIX, "bin"), ...(process.env.PATH?.split(delimiter) ?? [])]
  .map((folder) => join(folder, "temporal"))
  .find(existsSync);

// As nats-server does, it acknowledges a write before it syncs it to disk.
const PRAGMAS = ["journal_mode=WAL", "synchronous=OFF"];

const SETTINGS = [
  "frontend.enableServerVersionCheck=false",
  "system.enableEagerWorkflowStart=true",
  "system.enableActivityEagerExecution=true",
  // With one worker, more partitions only forward tasks to each other.
  "matching.numTaskqueueReadPartitions=1",
  "matching.numTaskqueueWritePartitions=1",
];

/** The development server of Temporal's CLI: the real services in one process, on a SQLite file. */
export const temporalServer: ServerProgram = {
  missing: () =>
    PROGRAM
      ? undefined
      : `Temporal's CLI is not installed. Run \`micromamba create -p ${PREFIX} -c conda-forge temporalio-cli\``,
  async start(dir) {
    const [port, httpPort] = [await freePort(), await freePort()];
    const running = await startProgram({
      command: [
        ...[PROGRAM ?? "temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1"],
        ...[`--port=${port}`, `--http-port=${httpPort}`, `--db-filename=${join(dir, "temporal.db")}`],
        ...PRAGMAS.map((pragma) => `--sqlite-pragma=${pragma}`),
        ...SETTINGS.map((setting) => `--dynamic-config-value=${setting}`),
      ],
      env: { HOME: dir, TEMPORAL_VERSION_CHECK_DISABLED: "1" },
      ready: async () => (await fetch(`http://127.0.0.1:${httpPort}/api/v1/namespaces/default`)).ok,
    });
    return { ...running, address: `127.0.0.1:${port}` };
  },
};
