import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineTool, memoryBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { expect, inject, onTestFinished } from "vitest";
import { z } from "zod";
import { systemClock } from "../../base/clock.ts";
import { deferred } from "./deferred.ts";

export { deferred };

export function tempDir(parent = tmpdir()) {
  const dir = mkdtempSync(join(parent, "safepoint-"));
  // `start` closes its runtime without waiting for tools, so one may still be logging its end here.
  onTestFinished(() => rm(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/**
 * Resolves with the first truthy value of `read`, which may throw until then. It looks less and less often, since a
 * long wait for another process would otherwise take the CPU from that process.
 */
export async function until(read) {
  const start = performance.now();
  for (;;) {
    const waited = performance.now() - start;
    try {
      const value = await read();
      if (value || waited > inject("waitMs")) {
        expect(value, `waiting for ${read}`).toBeTruthy();
        return value;
      }
    } catch (error) {
      if (waited > inject("waitMs")) throw error;
    }
    await sleep(Math.min(2 + waited / 10, 100));
  }
}

/** A tool that the test finishes by hand. It stops on abort, unless it is `stubborn`. */
export function manualTool(name, { stubborn = false, ...options } = {}) {
  const runs = [];
  const tool = defineTool({
    name,
    description: `The ${name} tool.`,
    input: z.looseObject({}),
    ...options,
    run(input, context) {
      const run = { input, context, signal: context.signal, ...deferred() };
      if (!stubborn) context.signal.addEventListener("abort", () => run.reject(new Error("stopped")));
      runs.push(run);
      return run.promise;
    },
  });
  return Object.assign(tool, { runs, started: (index = 0) => until(() => runs[index]) });
}

/** A script step that the test answers by hand. */
export function manualStep() {
  const answer = deferred();
  const asked = deferred();
  const step = (request) => {
    asked.resolve(request);
    return answer.promise;
  };
  return Object.assign(step, { asked: asked.promise, answer: answer.resolve, fail: answer.reject });
}

export const call = (name, input = {}) => ({ calls: [{ name, input }] });
export const calls = (...names) => ({ calls: names.map((name) => ({ name })) });

/** Gathers what an agent emits. */
export function record(agent, options) {
  const all = [];
  const done = (async () => {
    for await (const news of agent.outputs(options)) all.push(news);
  })();
  const of = (type) => all.filter((news) => news.type === type);
  return {
    all,
    done,
    of,
    states: () => of("state").map(({ state }) => state),
    settled: (id) => until(() => of("settled").find((output) => output.id === id)),
    next: (type, match = {}) =>
      until(() =>
        of(type).find((news) => Object.entries(match).every(([key, value]) => news[key] === value)),
      ),
  };
}

/** One agent on a runtime that closes with the test. Anything that the runtime logs fails the test. */
export async function start({
  script = [],
  bus = memoryBus(),
  clock,
  name = "alice",
  errors,
  channels,
  offered,
  ...definition
} = {}) {
  const model = scriptedModel(script);
  const logged = errors ?? [];
  const runtime = await createRuntime({
    agents: [{ name: "assistant", model, channels: offered, ...definition }],
    channels,
    bus,
    clock,
    limits: { closeMs: 0 },
    logger: { error: ({ err }) => logged.push(err) },
  });
  const agent = runtime.agent("assistant", name);
  const news = record(agent);
  // A test that expects errors may take the bus away while this reader is still opening.
  news.done.catch((error) => {
    if (!errors || !["unknown_kind", "bus_unreachable"].includes(error.code)) throw error;
  });
  onTestFinished(async () => {
    await runtime.close();
    if (!errors) expect(logged).toEqual([]);
  });
  const turns = () => model.requests.filter(({ purpose }) => purpose === "turn");
  return {
    runtime,
    agent,
    model,
    news,
    bus,
    turns,
    /** The transcript of the last turn, or of the one with this index. */
    transcript: (index = -1) => turns().at(index).messages,
    idle: () => until(async () => (await agent.status()).state === "idle"),
  };
}

export const roles = (messages) => messages.map(({ role }) => role);

/** A bus whose leases pass through `change`, to slow or break them. */
export function tap(bus, change) {
  return {
    async connect(host) {
      const connection = await bus.connect(host);
      const wrap = (lease) => {
        const methods = ["load", "read", "append", "emit", "emitDelta", "erase", "release"];
        const bound = Object.fromEntries(methods.map((name) => [name, lease[name].bind(lease)]));
        const whole = { agent: lease.agent, inherited: lease.inherited, ...bound };
        return { ...whole, ...change(whole) };
      };
      return {
        ...connection,
        serve: (kind, worker) =>
          connection.serve(kind, { ...worker, own: (lease) => worker.own(wrap(lease)) }),
      };
    },
  };
}

/** A connection of the test's own, to look at what is stored. */
export async function peek(bus) {
  const connection = await bus.connect({ clock: systemClock, report() {} });
  onTestFinished(() => connection.close());
  return connection;
}

/** A bus on which the test can kill a runtime: it writes and sends nothing more, and hands nothing over. */
export function mortal(bus, diesAt = () => false) {
  const life = { dead: false };
  const testOver = deferred();
  const never = () => testOver.promise;
  const connect = async (host) => {
    const leases = [];
    const tapped = tap(bus, (lease) => {
      leases.push(lease);
      const append = async (entry) => {
        if (life.dead) return never();
        await lease.append(entry);
        if (diesAt(entry, lease.agent)) await life.kill().then(never);
      };
      return { append, emit: (news) => (life.dead ? never() : lease.emit(news)) };
    });
    const connection = await tapped.connect(host);
    life.kill = async () => {
      life.dead = true;
      await connection.drain();
      for (const lease of leases) lease.release();
    };
    return { ...connection, drain: () => connection.drain().then(testOver.resolve) };
  };
  return Object.assign(life, { connect, bus });
}

/**
 * Resolves once agents on a bus in memory have nothing left to do. Apart from their clock, they wait only for promises
 * and immediates, and promises drain before any immediate runs.
 */
async function quiet() {
  do await new Promise(setImmediate);
  while (process.getActiveResourcesInfo().includes("Immediate"));
}

/** Moves a clock in steps, and after each lets agents on a bus in memory do all that has fallen due. */
export async function pass(clock, ms, step = ms) {
  for (let left = ms; left > 0; left -= step) {
    await clock.advance(Math.min(step, left));
    await quiet();
  }
}

/** A bus whose worker is running, but is given no agents until the test calls `serve()`. */
export function standby(bus) {
  const gate = {
    async connect(host) {
      const connection = await bus.connect(host);
      return { ...connection, serve: async (...all) => void (gate.serve = () => connection.serve(...all)) };
    },
  };
  return gate;
}
