// npm run bench:workers [-- name [agents]]. Real worker processes and a real nats-server, all on loopback.
import { type ChildProcess, fork } from "node:child_process";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../../base/clock.ts";
import { type AgentHandle, type Bus, createRuntime, natsBus } from "../../index.ts";
import { startNats } from "../../test/support/nats-server.ts";
import { machine, messageFrom } from "../process.ts";
import { now, quantile, WEBHOOK_TOKEN } from "../workload.ts";
import type { Signal } from "./worker.ts";

type Worker = ChildProcess & { port: number };

const MILLION = Number(process.argv[3] ?? 1_000_000);

interface Stage {
  server: Awaited<ReturnType<typeof startNats>>;
  bus: Bus;
  launch(): Promise<Worker>;
  agent(name: string, kind?: "bench" | "sleeper"): AgentHandle;
}

const signal = (worker: ChildProcess, type: Signal["type"], count?: number): Promise<Signal> =>
  messageFrom<Signal>(worker, (each) => each.type === type && (count === undefined || each.count === count));

/** Runs a measurement on a fresh server. */
async function staged<Result>(
  measure: (stage: Stage) => Promise<Result>,
  options?: Parameters<typeof startNats>[0],
): Promise<Result> {
  const server = await startNats(options);
  const bus = natsBus({ servers: server.url, namespace: "bench" });
  const client = await createRuntime({ bus });
  const workers: ChildProcess[] = [];
  async function launch(): Promise<Worker> {
    const worker = fork(new URL("worker.js", import.meta.url), [server.url, "bench"]);
    workers.push(worker);
    return Object.assign(worker, { port: (await signal(worker, "ready")).count });
  }
  try {
    return await measure({ server, bus, launch, agent: (name, kind = "bench") => client.agent(kind, name) });
  } finally {
    for (const worker of workers) worker.kill("SIGKILL");
    await client.close();
    await server.stop();
  }
}

/** The median and the worst of five runs, for each figure that a run gives. */
async function fiveTimes(measure: (stage: Stage) => Promise<number[]>): Promise<string> {
  const runs: number[][] = [];
  while (runs.length < 5) runs.push(await staged(measure));
  const figures = (runs[0] ?? []).map((_, index) => runs.map((run) => run[index] ?? Number.NaN));
  return figures
    .map((ms) => `${quantile(ms, 0.5).toFixed(0)} ms (worst ${quantile(ms, 1).toFixed(0)})`)
    .join("; ");
}

async function busy({ launch, agent }: Stage, order: string, tools: number): Promise<ChildProcess> {
  const worker = await launch();
  await Promise.all([signal(worker, "started", tools), agent("root").send(order)]);
  return worker;
}

const failover = (how: NodeJS.Signals) => (): Promise<string> =>
  fiveTimes(async (stage) => {
    const owner = await busy(stage, "hang", 1);
    const heir = await stage.launch();
    await sleep(1000 * (1 + Math.random()));
    const start = now();
    owner.kill(how);
    return [(await signal(heir, "started")).at - start];
  });

function cpuOf(worker: ChildProcess): Promise<Signal> {
  worker.send("cpu");
  return signal(worker, "cpu");
}

/** A process's resident memory now and at its peak, as Linux tells it. */
async function memoryOf(pid: number | undefined): Promise<string> {
  const status = await readFile(`/proc/${pid}/status`, "utf8");
  const megabytes = (key: string) => (Number(status.split(`${key}:`)[1]?.split("kB")[0]) / 1024).toFixed(0);
  return `${megabytes("VmRSS")} MB (peak ${megabytes("VmHWM")})`;
}

/** Does something for each of so many names, 64 at a time. */
async function forCrowd(count: number, action: (name: string) => Promise<void>): Promise<void> {
  let next = 0;
  async function work(): Promise<void> {
    while (next < count) await action(`${next++}`);
  }
  await Promise.all(Array.from({ length: 64 }, work));
}

/** Milliseconds of the worker's CPU for each second in which it is sent nothing. */
async function idleCpu(worker: ChildProcess): Promise<string> {
  const before = await cpuOf(worker);
  await sleep(20_000);
  return `${(((await cpuOf(worker)).count - before.count) / 20).toFixed(1)} ms/s`;
}

const MEASURES: Record<string, () => Promise<string>> = {
  "kill: a busy agent resumes on another worker": failover("SIGKILL"),
  "freeze: the same": failover("SIGSTOP"),

  "cascade: 1,000 sub-agents' tools aborted; all confirmed at the root": () =>
    fiveTimes(async (stage) => {
      const worker = await busy(stage, "spawn 1000", 1000);
      await sleep(2000);
      const outputs = stage.agent("root").outputs();
      const start = now();
      const [aborted] = await Promise.all([signal(worker, "aborted", 1000), stage.agent("root").interrupt()]);
      for await (const news of outputs) {
        if (news.type !== "stopped") continue;
        if (news.confirmed.length === 1000) break;
        throw new Error(`${news.unconfirmed.length} did not confirm.`);
      }
      return [aborted.at - start, now() - start];
    }),

  "backlog: a halt behind 10,000 events aborts the tool": () =>
    fiveTimes(async (stage) => {
      const worker = await busy(stage, "hang", 1);
      const root = stage.agent("root");
      for (let sent = 0; sent < 10_000; sent++)
        await root.send({ source: { type: "feed" }, content: "News." });
      const start = now();
      const [aborted] = await Promise.all([signal(worker, "aborted"), root.interrupt()]);
      return [aborted.at - start];
    }),

  "million: agents that have each answered once, at rest on one worker": () =>
    staged(
      async ({ launch, agent, server }) => {
        const worker = await launch();
        async function ask(name: string): Promise<void> {
          const { status } = await agent(name).ask("Hello.");
          if (status !== "answered") throw new Error(`An event was ${status}.`);
        }
        const start = now();
        await forCrowd(MILLION, ask);
        const minutes = (now() - start) / 60_000;
        console.error("All have answered.");
        // Long enough for the last of them to leave memory.
        await sleep(90_000);
        const [ours, theirs] = [await memoryOf(worker.pid), await memoryOf(server.pid)];
        const idle = await idleCpu(worker);
        const wakes: number[] = [];
        for (let name = 0; name < MILLION; name += MILLION / 200) {
          await sleep(20);
          const asked = now();
          await ask(`${name}`);
          wakes.push(now() - asked);
        }
        const [p50, p95] = [0.5, 0.95].map((share) => quantile(wakes, share).toFixed(1));
        return `made in ${minutes.toFixed(0)} min; worker ${ours}, idle at ${idle}; server ${theirs}; one wakes and answers in ${p50} ms (p95 ${p95})`;
      },
      { current: true },
    ),

  "webhook: from the POST to the model's request": () =>
    staged(async ({ launch }) => {
      const worker = await launch();
      const request = { method: "POST", headers: { authorization: `Bearer ${WEBHOOK_TOKEN}` } };
      const trials: number[] = [];
      while (trials.length < 300) {
        await sleep(20);
        const start = now();
        const posted = fetch(`http://127.0.0.1:${worker.port}`, { ...request, body: `${trials.length}` });
        const stored = posted.then(({ ok, status }) => ok || Promise.reject(new Error(`It got ${status}.`)));
        const [asked] = await Promise.all([signal(worker, "asked"), stored]);
        trials.push(asked.at - start);
      }
      const [p50, p95] = [0.5, 0.95].map((share) => quantile(trials.slice(100), share).toFixed(1));
      return `${p50} ms (p95 ${p95})`;
    }),

  "timers: a worker's idle CPU with none, and with 100,000; a 2 s timer among them rings after": () =>
    staged(async ({ launch, agent, bus }) => {
      const worker = await launch();
      const ring = () => Promise.all([signal(worker, "asked"), agent("soon", "sleeper").send("wait 2s")]);
      const none = await idleCpu(worker);
      // An agent at rest costs the bus one alarm, however many timers it has.
      const store = await bus.connect({ clock: systemClock, report: console.error });
      const letter = { lane: "input", body: Buffer.from("Up.") } as const;
      await forCrowd(100_000, (name) =>
        store.schedule(`sleeper.${name}`, letter, Date.now() + 45 * 86_400_000),
      );
      await store.close();
      // Alarms are read in order, so once this one has rung, the worker has seen them all.
      await ring();
      const many = await idleCpu(worker);
      const start = now();
      const [rung] = await ring();
      return `${none}; ${many}; ${(rung.at - start).toFixed(0)} ms`;
    }),
};

console.log(`${machine}\n\n| Measure | Result |\n|---|---|`);
for (const [name, measure] of Object.entries(MEASURES)) {
  // A million agents take over a quarter of an hour, so they run only when asked for.
  const wanted = process.argv[2] ? name.startsWith(process.argv[2]) : !name.startsWith("million");
  if (wanted) console.log(`| ${name} | ${await measure()} |`);
}
