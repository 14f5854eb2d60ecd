import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageFrom } from "./process.ts";
import { natsServer } from "./servers/nats.ts";
import { restateServer } from "./servers/restate.ts";
import { usageOf } from "./servers/server.ts";
import { temporalServer } from "./servers/temporal.ts";
import { type Launch, SUBJECTS, type SubjectName } from "./subjects/catalog.ts";
import type { Probes } from "./worker.ts";

/** A subject's process. */
export interface Worker {
  run<Name extends keyof Probes>(
    probe: Name,
    options: Parameters<Probes[Name]>[1],
  ): Promise<Awaited<ReturnType<Probes[Name]>>>;
  /** What its server has used so far. It is 0 for a subject that has none. */
  serverUsage(): ReturnType<typeof usageOf>;
  stop(): Promise<void>;
}

const SERVERS = { nats: natsServer, restate: restateServer, temporal: temporalServer };

export function serverOf(name: SubjectName) {
  const { server } = SUBJECTS[name];
  return server && SERVERS[server];
}

/** A subject inherits nothing else: no keys, and no proxies. */
const ENV = {
  NODE_ENV: "production",
  DO_NOT_TRACK: "1",
  OTEL_SDK_DISABLED: "true",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
  MASTRA_TELEMETRY_DISABLED: "1",
  MASTRA_OFFLINE: "1",
  MASTRA_AUTO_REFRESH_PROVIDERS: "false",
  PI_TELEMETRY: "0",
  RESTATE_LOGGING: "ERROR",
};

const NODE_FLAGS = [
  "--expose-gc",
  "--max-old-space-size=4096",
  // Or V8 would shrink the heap of a process that is waiting for its turn.
  "--no-memory-reducer",
  `--import=${new URL("loopback-only.js", import.meta.url)}`,
];

/** So short that a sample includes the cost of putting its agents away. */
const IDLE_MS = 50;
/** No probe takes this long unless its subject is stuck. */
const STUCK_MS = 300_000;

async function end(child: ChildProcess): Promise<void> {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

export type Lab = Awaited<ReturnType<typeof openLab>>;

/** The mock server, and the subjects' processes. */
export async function openLab({ warmUpSteps }: { warmUpSteps: number }) {
  const dir = await mkdtemp(join(tmpdir(), "safepoint-bench-"));
  const mock = fork(new URL("mock-server.js", import.meta.url));
  const baseURL = `http://127.0.0.1:${await messageFrom<number>(mock)}/v1`;
  const running = new Set<Worker>();
  const warmed = new Map<SubjectName, Worker>();
  let closed = false;

  async function launch(name: SubjectName, idleMs?: number): Promise<Worker> {
    if (closed) throw new Error("The run was stopped.");
    const server = await serverOf(name)?.start(await mkdtemp(join(dir, "server-")));
    const told: Launch = { name, baseURL, dir, server, idleMs };
    const script = new URL("worker.js", import.meta.url);
    const child = fork(script, [JSON.stringify(told)], { env: ENV, execArgv: NODE_FLAGS });
    const worker: Worker = {
      async run(probe, options) {
        if (!child.connected) throw new Error(`The process of ${name} has ended.`);
        const watchdog = setTimeout(() => child.kill("SIGKILL"), STUCK_MS);
        child.send({ probe, options });
        try {
          return (await messageFrom<{ result: never }>(child)).result;
        } catch (cause) {
          throw new Error(`The process of ${name} ended during ${probe}.`, { cause });
        } finally {
          clearTimeout(watchdog);
        }
      },
      serverUsage: () => (server ? usageOf(server) : { cpuMs: 0, peakMb: 0 }),
      async stop() {
        running.delete(worker);
        await end(child);
        await server?.stop();
      },
    };
    running.add(worker);
    await messageFrom(child);
    return worker;
  }

  async function stopAll(): Promise<void> {
    warmed.clear();
    await Promise.all([...running].map((worker) => worker.stop()));
  }

  return {
    /** The subject's warmed-up process, which scenarios share. */
    async warm(name: SubjectName): Promise<Worker> {
      const known = warmed.get(name);
      if (known) return known;
      const worker = await launch(name, IDLE_MS);
      await worker.run("warmUp", { steps: warmUpSteps, ms: SUBJECTS[name].warmUpMs });
      warmed.set(name, worker);
      return worker;
    },

    /** Ends every subject's process, so that `warm` starts anew. */
    stopAll,

    /** Measures in a new process, with no other subject's alive. Its peak memory is then its own work's. */
    async alone<Result>(name: SubjectName, measure: (worker: Worker) => Promise<Result>): Promise<Result> {
      await stopAll();
      return measure(await launch(name)).finally(stopAll);
    },

    async close(): Promise<void> {
      closed = true;
      await stopAll();
      await end(mock);
      await rm(dir, { recursive: true, force: true });
    },
  };
}
