import { createRuntime } from "safepoint";
import { addressOf } from "../../base/address.ts";
import { busOn } from "../../bus/local/local-bus.ts";
import { deferred } from "../support/deferred.ts";
import { faultyDisk } from "../support/faulty-database.ts";
import { definitionFor } from "./agents.ts";

const never = () => deferred().promise;
/** How long a start or a close may take on a sound disk. */
const PATIENCE_MS = 20_000;
const MOST_TIMERS = 10_000;

/** A machine with a disk. It runs one process at a time, which has a client and one worker or more. */
export class Host {
  disk = faultyDisk();
  process;
  version = 0;
  /** While it is set, writes wait for it. */
  stall;
  /** The faults of the coming writes, in order. */
  writeFaults = [];
  /** A write has failed in this history. */
  hasFailed = false;
  hadSchedules = false;
  #world;

  constructor(world) {
    this.#world = world;
    this.disk.fault = () => this.writeFaults.shift();
  }

  unstall() {
    this.stall?.resolve();
    this.stall = undefined;
  }

  mend() {
    this.unstall();
    this.disk.full = false;
    this.writeFaults = [];
  }

  /** Starts a process, if none is running. As a supervisor does, it tries again if a fault ends the start. */
  async boot({ serves = true } = {}) {
    while (!this.process || this.process.dead) {
      const { provider, hear } = this.#world;
      const process = { dead: false, workers: [], closing: [], timers: new Set(), timersSet: 0 };
      this.process = process;
      process.model = provider.modelFor(process);
      process.clock = this.#clockFor(process);
      process.bus = busOn(() => this.#openDisk(process), { clock: process.clock });
      const options = this.#options();
      await this.#finish("a start", async () => {
        process.watcher = await process.bus.connect({ clock: process.clock, report() {} });
        const listen = (agent, news) => news.seq && !process.dead && hear(addressOf(agent).name, news);
        process.watcher.observe({ hear: listen, link() {} });
        process.client = await createRuntime(options);
      });
      if (serves) await this.addWorker();
    }
  }

  async addWorker() {
    const { process, version } = this;
    this.hadSchedules ||= version > 0;
    const agents = [definitionFor(this.#world, process, version)];
    const start = async () => process.workers.push(await createRuntime({ ...this.#options(), agents }));
    await this.#finish("a worker's start", () =>
      start().catch((error) => {
        if (error.code !== "bus_failed" || !this.hasFailed) throw error;
        this.#world.count("starts refused by the disk");
        this.mend();
        return start();
      }),
    );
  }

  /** Begins to close the oldest workers, and leaves `keep` of them. */
  retire(keep) {
    const { workers, closing } = this.process;
    closing.push(...workers.splice(0, workers.length - keep).map((worker) => worker.close()));
  }

  closeWorkers() {
    this.retire(0);
    return this.#finish("a worker's close", () => Promise.all(this.process.closing));
  }

  /** Ends the process in good order, which closes the store. */
  async shutDown() {
    const { process } = this;
    await this.closeWorkers();
    process.isClosing = true;
    await this.#finish("a close", () => process.client.close().then(() => process.watcher.close()));
    if (process.dead) return;
    await this.#world.time.quiet();
    if (process.timers.size > 0)
      this.#world.fault(`a close left timers of ${[...process.timers].map(({ ms }) => ms)} ms`);
    const jobs = [
      ...this.#world.provider.open(),
      ...this.#world.openRuns().filter(({ context }) => !context.signal.aborted),
    ];
    for (const job of jobs) this.#world.fault(`a close left a ${job.purpose ?? job.name} call running`);
    this.#kill(process);
  }

  /** Kills the process now, or once `afterWrites` more have landed and before it learns of the last. */
  crash({ afterWrites, losesPower }) {
    const { process } = this;
    process.writesLeft = afterWrites;
    process.crash = () => {
      this.#world.count(afterWrites > 0 ? "crashes in a write" : "crashes");
      this.#kill(process);
      this.#world.mayRewrite();
      if (losesPower && this.disk.losePower() > 0) this.#world.count("unsynced writes lost");
    };
    if (afterWrites === 0) process.crash();
  }

  #kill(process) {
    process.dead = true;
    for (const { cancel } of process.timers) cancel();
  }

  /** Runs time until the work ends, or its process does. Only a fault of the disk may hold it up. */
  async #finish(what, work) {
    const { process } = this;
    if (process.dead) return;
    let outcome;
    work().then(
      () => (outcome = {}),
      (error) => (outcome = { error }),
    );
    const isOver = () => outcome || process.dead;
    const { time } = this.#world;
    if (!(await time.runUntil(isOver, 0))) this.unstall();
    if (!(await time.runUntil(isOver, 7000))) this.mend();
    if (!(await time.runUntil(isOver, PATIENCE_MS))) throw new Error(`${what} never ends`);
    if (outcome?.error) throw outcome.error;
  }

  #options() {
    const { bus, clock } = this.process;
    const { process } = this;
    const logger = { error: ({ err }) => process.dead || this.#world.logged.push(err) };
    return { bus, clock, logger, limits: this.#world.settings.limits };
  }

  #clockFor(process) {
    const { time, settings, fault } = this.#world;
    return {
      // Only the histories with plugins have jumps.
      steady: !settings.plugins,
      now: time.now,
      after(ms, callback) {
        if (++process.timersSet === MOST_TIMERS) {
          fault(`the process spins on timers of ${ms} ms`);
          process.dead = true;
        }
        if (process.dead) return () => {};
        const timer = { ms, cancel: time.awake.after(ms, () => process.timers.delete(timer) && callback()) };
        process.timers.add(timer);
        return () => void (process.timers.delete(timer) && timer.cancel());
      },
    };
  }

  /** The disk as one process sees it. It gives a dead process no answer, which stops all that the process does. */
  async #openDisk(process) {
    const { count, settings } = this.#world;
    const db = await this.disk.open();
    process.db = db;
    const slowly =
      (use) =>
      async (...all) => {
        if (settings.diskTakesTurn) await new Promise(setImmediate);
        if (process.dead) return never();
        const result = await use(...all);
        return process.dead ? never() : result;
      };
    const write = async (operations, options) => {
      if (this.stall) count("slow writes");
      await this.stall?.promise;
      if (process.dead) return;
      const fault = this.disk.full && !options.useReserve ? "full" : this.writeFaults[0];
      if (fault) {
        count(`writes: ${fault}`);
        this.hasFailed = true;
        this.#world.mayRewrite();
      } else if (this.disk.full) count("writes to the reserve");
      await db.write(operations, options);
      if (--process.writesLeft === 0) process.crash();
    };
    return { ...db, get: slowly(db.get), read: slowly(db.read), write: slowly(write) };
  }
}
