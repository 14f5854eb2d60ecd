import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { freePort } from "../../test/support/nats-server.ts";
import { PEERS_DIR } from "../process.ts";
import { type ServerProgram, startProgram } from "./server.ts";

// The binary itself, since the package's own command is a Node process that starts it.
const PACKAGE = `@restatedev/restate-server-${process.platform}-${process.arch}`;
const PROGRAM = fileURLToPath(new URL(`node_modules/${PACKAGE}/bin/restate-server`, PEERS_DIR));

export const restateServer: ServerProgram = {
  missing: () =>
    existsSync(PROGRAM) ? undefined : "Restate's server is not installed. Run `npm ci --prefix bench/peers`",
  async start(dir) {
    const local = async (): Promise<string> => `127.0.0.1:${await freePort()}`;
    const [node, address, adminAddress] = [await local(), await local(), await local()];
    const config = `
      base-dir = "${dir}"
      listen-mode = "tcp"
      bind-address = "${node}"
      advertised-address = "http://${node}/"
      advertised-host = "127.0.0.1"
      disable-telemetry = true
      disable-prometheus = true
      log-filter = "warn"
      # The default of 24 is for a cluster that may grow.
      default-num-partitions = 1
      [ingress]
      bind-address = "${address}"
      [admin]
      bind-address = "${adminAddress}"
      disable-web-ui = true
      [log-server]
      # As nats-server does, it acknowledges a write before it syncs it to disk.
      rocksdb-disable-wal-fsync = true`;
    const file = join(dir, "restate.toml");
    await writeFile(file, config);
    const healthy = async (url: string): Promise<boolean> => (await fetch(`http://${url}`)).ok;
    const running = await startProgram({
      command: [PROGRAM, "--no-logo", "--config-file", file],
      env: { DO_NOT_TRACK: "1" },
      ready: async () => (await healthy(`${adminAddress}/health`)) && healthy(`${address}/restate/health`),
    });
    return { ...running, address, adminAddress };
  },
};
