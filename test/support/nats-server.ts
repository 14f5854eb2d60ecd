import { type ChildProcessByStdio, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "nats";

const versionOf = (name: string): string => spawnSync(name, ["-v"], { encoding: "utf8" }).stdout ?? "";

// Debian installs it in /usr/sbin, which is not on every user's PATH.
const system = ["nats-server", "/usr/sbin/nats-server"].find(versionOf);
/** The one that the setup builds, or else any that is safe in a cluster. */
export const currentServer = [join(homedir(), ".cache/safepoint/nats/bin/nats-server"), system].find(
  (name) => name && /v2\.\d\d/.test(versionOf(name)),
);
const MISSING = "nats-server is not installed, or none is 2.10 or later. Run: npm run setup";

/** Tests that need the server are skipped without it, and their title says so. In CI they fail. */
export const hasNats = Boolean((system && currentServer) || process.env.CI);
export const NATS = hasNats ? "on NATS" : `on NATS (skipped: ${MISSING})`;

const PORTS = { first: 12_000, workers: 20, each: 1000 };
let portsTried = process.pid;

/**
 * A loopback port that stays free until it is used, and while its server restarts: it lies below those that the
 * system hands out, and each of Vitest's workers has its own.
 */
export async function freePort(): Promise<number> {
  const worker = Number(process.env.VITEST_POOL_ID ?? 0) % PORTS.workers;
  for (let left = PORTS.each; ; left--) {
    const port = PORTS.first + worker * PORTS.each + (portsTried++ % PORTS.each);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      if (left === 0) throw error;
    }
  }
}

interface ServerOptions {
  /** Lines for its configuration file. */
  config?: string;
  jetstream?: string | false;
  /** Runs the current server, and not the one on the PATH. That is the default in a cluster. */
  current?: boolean;
}

/** A real server on a free loopback port. */
export async function startNats({ config = "", jetstream = "", current = false }: ServerOptions = {}) {
  const program = current ? currentServer : system;
  const dir = mkdtempSync(join(tmpdir(), "safepoint-nats-"));
  let child: ChildProcessByStdio<null, null, Readable>;
  const server = {
    port: await freePort(),
    /** Where it takes leaf nodes, if it does. */
    leafPort: Number.NaN,
    get url(): string {
      return `127.0.0.1:${server.port}`;
    },
    async start(): Promise<void> {
      if (!program) throw new Error(MISSING);
      const file = join(dir, "server.conf");
      const store = jetstream === false ? "" : `jetstream { store_dir: "${dir}"\n${jetstream} }`;
      writeFileSync(file, `host: 127.0.0.1\nport: ${server.port}\n${store}\n${config}`);
      child = spawn(program, ["-c", file], { stdio: ["ignore", "ignore", "pipe"] });
      let log = "";
      await new Promise<void>((resolve, reject) => {
        child.once("exit", () => reject(new Error(`nats-server did not start:\n${log}`)));
        child.stderr.on("data", function read(chunk) {
          log += chunk;
          if (!log.includes("Server is ready")) return;
          child.stderr.off("data", read).resume();
          resolve();
        });
      });
      server.port = Number(/client connections on [\d.]+:(\d+)/.exec(log)?.[1]);
      server.leafPort = Number(/leafnode connections on [\d.]+:(\d+)/.exec(log)?.[1]);
    },
    get pid(): number | undefined {
      return child.pid;
    },
    signal: (name: NodeJS.Signals) => child.kill(name),
    async kill(): Promise<void> {
      if (child.exitCode !== null || child.signalCode !== null) return;
      child.kill("SIGKILL");
      await once(child, "exit");
    },
    async stop(): Promise<void> {
      await server.kill();
      rmSync(dir, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}

interface ClusterOptions extends ServerOptions {
  /** Gives the address by which one node reaches the port of another. It is then their only way. */
  via?(line: { from: number; to: number; port: number }): Promise<string>;
}

/** Three real servers on free loopback ports. It resolves once they can hold a stream with three replicas. */
export async function startCluster(options: ClusterOptions = {}) {
  // On 2.10, a node that comes up just as the others elect their first leader may never be counted in.
  const attempt = () => tryCluster(options);
  return attempt().catch(attempt).catch(attempt);
}

async function tryCluster({ via, ...options }: ClusterOptions) {
  const ports = [await freePort(), await freePort(), await freePort()];
  // Nodes tell each other where they listen, and would find a way round.
  const advertise = via ? `advertise: "127.0.0.1:${await freePort()}"` : "";
  const nodes: Awaited<ReturnType<typeof startNats>>[] = [];
  const cluster = {
    /** Each can be killed, and started again on the same port with the same store. */
    nodes,
    get urls(): string[] {
      return nodes.map(({ url }) => url);
    },
    stop: async (): Promise<void> => void (await Promise.all(nodes.map((node) => node.stop()))),
  };
  try {
    for (const [from, own] of ports.entries()) {
      const addresses = ports.map((port, to) =>
        via && to !== from ? via({ from, to, port }) : `127.0.0.1:${port}`,
      );
      const routes = (await Promise.all(addresses)).map((address) => `"nats://${address}"`).join(", ");
      const peers = `cluster { name: test, listen: "127.0.0.1:${own}", routes: [${routes}]\n${advertise} }`;
      const config = `server_name: n${from}\n${peers}\n${options.config ?? ""}`;
      nodes.push(await startNats({ current: true, ...options, config }));
    }
    await formed(cluster.urls);
    return cluster;
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}

async function formed(servers: string[]): Promise<void> {
  const nats = await connect({ servers });
  try {
    const { streams } = await nats.jetstreamManager({ checkAPI: false, timeout: 1000 });
    for (const deadline = Date.now() + 15_000; ; await sleep(100)) {
      try {
        await streams.add({ name: "PROBE", num_replicas: 3 });
        await streams.delete("PROBE");
        return;
      } catch (cause) {
        if (Date.now() > deadline) throw new Error("The cluster did not form.", { cause });
      }
    }
  } finally {
    await nats.close();
  }
}

/** One server or three, behind the same interface. */
export async function startNodes(count: number, options?: ClusterOptions): ReturnType<typeof startCluster> {
  if (count === 3) return startCluster(options);
  const server = await startNats(options);
  return { nodes: [server], urls: [server.url], stop: server.stop };
}
