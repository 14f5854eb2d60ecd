// npm run bench:calls. Real worker processes and a real nats-server. This process is the carrier.
// "Last word to request" runs from just before the carrier writes the final `prompt` frame until the model's `generate` is
// called. "First token to carrier" runs from the model's first token until the carrier has read that `text` frame.
// The model runs in the worker, with no HTTP client, and each request and WebSocket goes to a worker at random.
// Every turn after the warm-up counts, and one that is not answered exactly once fails the run.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { z } from "zod";
import { simulatedTwilio } from "../../simulator/index.ts";
import { startNats } from "../../test/support/nats-server.ts";
import { machine, messageFrom } from "../process.ts";
import { figure, table } from "../report/table.ts";
import { now, quantile } from "../workload.ts";
import { converse } from "./caller.ts";
import { WORDS_PER_MINUTE } from "./conversation.ts";
import type { Report } from "./worker.ts";

const USAGE = "Usage: npm run bench:calls -- [--calls=100] [--seconds=60] [--workers=1,2] [--profile]";
const TARGET_MS = 20;
/** Calls start evenly over about one turn's time. */
const RAMP_MS = 10_000;
const WARM_UP_MS = 30_000;
/** The stand-in sends all its requests for this address to the workers. */
const PUBLIC_URL = "https://phone.invalid";

function readArguments() {
  const count = z.coerce.number<string>().int().min(1).max(9999);
  const schema = z.object({
    calls: count.default(100),
    seconds: count.default(60),
    workers: z.array(count).default([1, 2]),
    profile: z.boolean().default(false),
  });
  const text = { type: "string" } as const;
  try {
    const { values } = parseArgs({
      options: { calls: text, seconds: text, workers: text, profile: { type: "boolean" } },
    });
    return schema.parse({ ...values, workers: values.workers?.split(",") });
  } catch (error) {
    console.error(`${error instanceof z.ZodError ? z.prettifyError(error) : error}\n${USAGE}`);
    return process.exit(2);
  }
}

const { calls, seconds, workers: workerCounts, profile } = readArguments();

async function reportsAt(time: number, workers: ChildProcess[]): Promise<Report[]> {
  await sleep(Math.max(0, time - now()));
  for (const worker of workers) worker.send("report");
  return Promise.all(workers.map((worker) => messageFrom<Report>(worker)));
}

async function measure(workerCount: number) {
  const nats = await startNats();
  const ports: number[] = [];
  const twilio = await simulatedTwilio({
    wordsPerMinute: WORDS_PER_MINUTE,
    voiceUrl: `${PUBLIC_URL}/voice`,
    route: (url) =>
      url.replace(PUBLIC_URL, `http://127.0.0.1:${ports[Math.floor(Math.random() * ports.length)]}`),
  });
  const args = [nats.url, JSON.stringify({ ...twilio.account, publicUrl: PUBLIC_URL })];
  const execArgv = profile ? ["--cpu-prof", "--cpu-prof-dir=.bench/results"] : [];
  const workers: ChildProcess[] = [];
  try {
    while (workers.length < workerCount) {
      const worker = fork(new URL("worker.js", import.meta.url), args, { execArgv });
      workers.push(worker);
      ports.push((await messageFrom<Report>(worker)).port);
    }
    const startAt = now() + WARM_UP_MS;
    const endAt = startAt + seconds * 1000;
    const callers = Array.from({ length: calls }, async (_, index) => {
      await sleep((index / calls) * RAMP_MS);
      return converse(await twilio.call({ from: `+${12025550000 + index}` }), endAt);
    });
    const [before, after, ...lines] = await Promise.all([
      reportsAt(startAt, workers),
      reportsAt(endAt, workers),
      ...callers,
    ]);
    twilio.assertDone();
    const modelTimes = (await reportsAt(now(), workers)).flatMap(({ turns }) => turns);
    const turns = lines
      .flat()
      .filter(({ lastWordAt }) => lastWordAt >= startAt && lastWordAt < endAt)
      .map(({ turn, lastWordAt, firstTextAt }) => {
        const [model, ...others] = modelTimes.filter((each) => each.turn === turn);
        if (!model || others.length > 0)
          throw new Error(`The model did not answer turn ${turn} exactly once.`);
        return { ...model, toModel: model.askedAt - lastWordAt, toLine: firstTextAt - model.firstTokenAt };
      });
    const cpuShares = after.map(
      ({ cpuMs }, index) => (cpuMs - (before[index]?.cpuMs ?? 0)) / (seconds * 1000),
    );
    return { turns, cpuShares };
  } finally {
    const running = workers.filter(({ connected }) => connected);
    for (const worker of running) worker.disconnect();
    await Promise.all(running.map((worker) => once(worker, "exit")));
    await twilio.close();
    await nats.stop();
  }
}

const percent = (share: number): string => `${figure(share * 100)}%`;
const spread = (ms: number[]): string =>
  `${[0.5, 0.95, 0.99].map((share) => figure(quantile(ms, share), 1)).join(" / ")} ms`;

console.log(`${machine}. ${calls} calls, for ${seconds} s.\n`);
const rows: string[][] = [];
for (const count of workerCounts) {
  const { turns, cpuShares } = await measure(count);
  const delays = [turns.map(({ toModel }) => toModel), turns.map(({ toLine }) => toLine)];
  if (!delays.every((ms) => quantile(ms, 0.95) < TARGET_MS)) process.exitCode = 1;
  const apart = percent(turns.filter(({ isApart }) => isApart).length / turns.length);
  const cpu = cpuShares.map(percent).join(", ");
  rows.push([
    `${count}`,
    ...delays.map(spread),
    figure(turns.length),
    apart,
    cpu,
    figure(loadavg()[0] ?? 0, 1),
  ]);
}
const delayHeads = ["Last word to request, p50 / p95 / p99", "First token to carrier"];
console.log(
  table(["Workers", ...delayHeads, "Turns", "Line and agent apart", "Workers' CPU", "Load average"], rows),
);
if (process.exitCode) console.error(`\nA p95 is not under ${TARGET_MS} ms.`);
