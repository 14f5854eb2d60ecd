import { randomUUID } from "node:crypto";
import { MessageChannel, Worker } from "node:worker_threads";
import type { Authenticator, ConnectionOptions } from "nats";
import { dependencyFile, packageFolder } from "../../base/bundling.ts";
import { within } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import { briefly } from "./dial.ts";
import { decodeJson } from "./encoding.ts";
import { explainFailure } from "./errors.ts";
import { ACK_WAIT_MS } from "./layout.ts";
import { answerForBlockedThread, type ThreadData } from "./liveness-thread.ts";
import type { Streams } from "./streams.ts";

const BEAT_MS = 100;
/** Shorter than an owner's time to answer, so a block that made the owner miss a call is always detected. */
const LATE_MS = 300;
const BLOCKED_MS = 60_000;
const START_MS = 10_000;

const subjectOf = ({ layout }: Streams, worker: string): string => layout.own("owner", `worker.${worker}`);

/** Whether a worker lives, and is silent only because its event loop is blocked. */
export function isBusy(streams: Streams, worker: string, timeout: number): Promise<boolean> {
  return streams.nats.request(subjectOf(streams, worker), "", { timeout }).then(
    ({ data }) => decodeJson(data) === true,
    () => false,
  );
}

export interface Liveness {
  /** The name that other workers use to ask whether this one is alive. */
  worker: string;
  stop(): Promise<void>;
}

/**
 * Starts a thread with a connection of its own, which tells other workers that this one is only busy. A kill or a
 * freeze silences it too. If it fails, that is reported, and a blocked worker then counts as frozen.
 */
export async function startLiveness(
  streams: Streams,
  { blockedMs = BLOCKED_MS, report }: { blockedMs?: number | undefined; report(error: unknown): void },
): Promise<Liveness> {
  const worker = randomUUID();
  const { options: given = {} } = streams.nats as { options?: ConnectionOptions };
  const beats = new BigInt64Array(new SharedArrayBuffer(16));
  const signed = new Int32Array(new SharedArrayBuffer(4));
  const { port1: signing, port2: signer } = new MessageChannel();
  let thread: Worker | undefined;
  let stopped = false;

  Atomics.store(beats, 0, process.hrtime.bigint());
  const beating = setInterval(() => {
    const now = process.hrtime.bigint();
    if (Number(now - Atomics.load(beats, 0)) / 1e6 > LATE_MS) Atomics.store(beats, 1, now);
    Atomics.store(beats, 0, now);
  }, BEAT_MS).unref();

  async function stop(): Promise<void> {
    stopped = true;
    clearInterval(beating);
    signing.close();
    if (thread) await briefly(thread.terminate());
  }

  function fail(cause: unknown): void {
    if (stopped) return;
    void stop();
    const { code, message } = explainFailure("keep the worker's second connection to NATS", cause);
    const result = `Without it, a tool that blocks the event loop for ${ACK_WAIT_MS / 1000} s costs this worker its agents.`;
    report(new SafepointError(code, `${message} ${result}`, { cause }));
  }

  signing.on("message", (nonce: string | undefined) => {
    try {
      // The client has merged every kind of credential into this one function.
      signing.postMessage((given.authenticator as Authenticator | undefined)?.(nonce));
    } catch {
      // The server refuses this attempt, and the client makes another.
      signing.postMessage(undefined);
    }
    Atomics.store(signed, 0, 1);
    Atomics.notify(signed, 0);
  });
  signing.unref();

  const started = new Promise<void>((resolve) => {
    const workerData: ThreadData = {
      options: threadOptions(given),
      subject: subjectOf(streams, worker),
      lateMs: LATE_MS,
      latelyMs: ACK_WAIT_MS,
      beats,
      blockedMs,
      signer,
      signed,
    };
    const client = JSON.stringify(
      dependencyFile(packageFolder("The worker's second connection to NATS"), "nats"),
    );
    // tsx wraps functions in a call to `__name`, which gets a number if the file is compiled twice.
    const answer = String(answerForBlockedThread).replace(/\b__name\d*\(/g, "((f) => f)(");
    const source = `(${answer})(require(${client}), require("node:worker_threads"))`;
    // The program's own loaders and instrumentation have no work there.
    const env = { ...process.env, NODE_OPTIONS: "" };
    thread = new Worker(source, { eval: true, workerData, transferList: [signer], execArgv: [], env });
    thread.on("message", (problem?: string) => resolve(problem ? fail(new Error(problem)) : undefined));
    thread.on("error", (error) => resolve(fail(error)));
    thread.unref();
  }).catch(fail);
  // On a very slow machine, go on without the thread. It starts answering once it is ready.
  await within(START_MS, started);
  return { worker, stop };
}

/**
 * The thread's options for connecting to the same servers. It reconnects for ever, whatever the main connection does.
 */
function threadOptions(given: ConnectionOptions): ConnectionOptions {
  // With no address, the client would try its default one.
  if (!given.servers) throw new Error("the given connection does not show its options");
  const { servers, tls, resolve, ignoreClusterUpdates, name = "safepoint" } = given;
  return {
    servers,
    tls,
    ignoreClusterUpdates,
    ...(resolve !== undefined && { resolve }),
    name: `${name}-liveness`,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    pingInterval: 5000,
    timeout: 5000,
  };
}
