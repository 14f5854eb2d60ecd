import type { ResourceLimits, Running } from "../isolation/isolation.ts";
import type { Limit } from "./account.ts";
import type { Measurement } from "./measure.ts";
import { onlyRemoves } from "./only-removes.ts";
import { type DiskLimits, inWords, type Space, spaceOf, UNITS, type Unit } from "./space.ts";
import { type Tree, type Usage, usageOf } from "./usage.ts";
import { Writer } from "./writer.ts";

interface QuotaSettings {
  /** The folders on the host of the agent, and of the one whose shared folder it has. */
  path: string;
  shared: string;
  limits: DiskLimits & Pick<ResourceLimits, "fileBytes">;
  measure(pids: number[]): Promise<Measurement>;
  /** Removes what the agent cannot, if that takes too much of this quota. */
  trim(quota: number): Promise<void>;
}

export interface Watched {
  /** What it runs, if it is a shell. */
  command?: string;
}

type Disk = Record<Unit, Space>;

const BLOCK = 4096;

/** The free space is read as often as a writer of this speed needs, within these bounds, and less often in a lull. */
const BYTES_PER_MS = 2_000_000;
const [SHORTEST_MS, QUIET_MS, LONGEST_MS] = [4, 100, 250];

/** How often programs are asked whether they have run. */
const [FIRST_LOOK_MS, LOOK_MS] = [200, 1000];

/**
 * The free space misses a write that another's removal hides, or that another worker has watched. So an agent is
 * also measured for this share of a program's time, and after a program for this share of all time.
 */
const SHARE = { during: 1 / 200, after: 1 / 2000 };

/** What a walk takes at the least, once there are files. */
const SHORTEST_WALK_MS = 20;

/** Less than this is a record that reached the audit log during a measurement. */
const LEAST_GROWTH = { bytes: 1024, files: 1 };

const REMEDY = "Until there is room, commands cannot write: list and remove files first (du, ls, rm).";

/**
 * Keeps one agent within its quota, and the disk above its floor, with no help from the file system. It watches the
 * free space, which is cheap, and walks the agent's files only when that says that it may have passed a limit.
 */
export class Quota {
  readonly #settings: QuotaSettings;
  readonly #tree: Tree;
  readonly #usage: Usage;

  constructor(settings: QuotaSettings) {
    this.#settings = settings;
    ({ tree: this.#tree, usage: this.#usage } = usageOf(settings.path, settings.shared));
  }

  get bytes(): number {
    return this.#disk().bytes.quota;
  }

  /** If the agent has no room, the cause and the remedy. */
  get problem(): string | undefined {
    const disk = this.#disk();
    const passed = this.#passed(disk);
    return passed && `${this.#describe(passed, disk)}. ${REMEDY}`;
  }

  /** Counts a record that the worker adds to the audit log. Unlike a program's own writes, it stops nothing. */
  count(bytes: number): void {
    this.#usage.accounts.bytes.used += bytes;
  }

  /** Makes sure of room for a file that the worker is about to write, or rejects. */
  async reserve(bytes: number, files: number): Promise<void> {
    const needed = { bytes: bytes + BLOCK, files };
    const lacking = (disk: Disk) =>
      this.#find((unit, limit) => this.#usage.accounts[unit].room(disk[unit])[limit] < needed[unit]);
    if (!this.#usage.measured || lacking(this.#disk())) await this.#measureAfresh();
    const disk = this.#disk();
    const lack = lacking(disk);
    if (lack)
      throw new Error(
        `There is no room for ${inWords(needed.bytes)}: ${this.#describe(lack, disk)}. Remove files first.`,
      );
    for (const unit of UNITS)
      this.#tree.suspect(unit, needed[unit], { ...disk[unit], free: disk[unit].free - needed[unit] });
  }

  /**
   * Resolves with the length that a command's files may reach, which is 0 if the agent has no room. The kernel
   * enforces that at once, so no single write can take the disk. It rejects if the command may not run.
   */
  async admit(command: string): Promise<number> {
    await this.refresh();
    const disk = this.#disk();
    const { accounts, longest, restricted } = this.#usage;
    if (!this.#passed(disk)) {
      this.#usage.restricted = false;
      const { bytes } = accounts;
      const aboveFloor = longest + bytes.unmeasured + Math.max(bytes.room(disk.bytes).floor, 0) + 2 * BLOCK;
      return Math.floor(Math.min(disk.bytes.quota, aboveFloor, this.#settings.limits.fileBytes));
    }
    if (!restricted || onlyRemoves(command)) return 0;
    throw new Error(
      `The command did not run, because ${this.problem} Since an earlier command still added files, only plain ` +
        "ls, du, find, cat, chmod and rm run, with no redirection or substitution.",
    );
  }

  /** What the agent should hear after a command that `admit` gave `fileBytes`, and in which a write was perhaps refused. */
  remarkOn({ fileBytes, refused }: { fileBytes: number; refused: boolean }): string | undefined {
    const { problem } = this;
    if (problem) return `You have no room, because ${problem}`;
    if (!refused || fileBytes === this.#settings.limits.fileBytes) return undefined;
    if (fileBytes === 0)
      return "This command could not write, because you had no disk space. The next one can.";
    const disk = this.#disk();
    const cause = this.#describe(["bytes", fileBytes < disk.bytes.quota ? "floor" : "quota"], disk);
    return `A write was stopped at a file of ${inWords(fileBytes)}, because ${cause}. Write less, or remove files first.`;
  }

  /** Measures the agent if what is known does not show that it has room. */
  async refresh(): Promise<void> {
    const disk = this.#disk();
    const passed = this.#passed(disk);
    if (passed?.[1] === "quota") await this.#settings.trim(disk.bytes.quota);
    if (!this.#usage.measured || passed || this.#needsMeasuring(disk)) await this.#measureAfresh();
  }

  /** Kills a program if it adds to the disk past a limit. Its ending then has the cause in `outOfDisk`. */
  watch(running: Running, { command }: Watched): Running {
    const writer = new Writer(running, command !== undefined && onlyRemoves(command));
    const hadRoom = !this.#passed(this.#disk());
    this.#tree.writers++;
    this.#usage.writers.add(writer);
    const startedAt = performance.now();
    this.#tree.lostAt = startedAt;
    let lookAt = startedAt + FIRST_LOOK_MS;
    let watching = true;
    let timer: NodeJS.Timeout;
    const tick = async (): Promise<void> => {
      if (performance.now() > lookAt) {
        lookAt = performance.now() + LOOK_MS;
        writer.look();
        this.#measureInTime(SHARE.during, startedAt);
      }
      const disk = this.#disk();
      if (this.#needsMeasuring(disk)) await this.#check(disk);
      if (watching) timer = setTimeout(tick, this.#interval(disk, writer)).unref();
    };
    timer = setTimeout(tick, this.#interval(this.#disk(), writer)).unref();

    const ended = running.ended.then(async (ending) => {
      watching = false;
      clearTimeout(timer);
      writer.end();
      writer.look();
      const disk = this.#disk();
      this.#tree.writers--;
      if (!hadRoom || this.#needsMeasuring(disk)) await this.#measureAfresh();
      else this.#measureInTime(SHARE.after);
      this.#usage.writers.delete(writer);
      if (writer.stopped && !hadRoom) this.#usage.restricted = true;
      return { ...ending, outOfDisk: writer.stopped };
    });
    return { ...running, ended };
  }

  #disk(): Disk {
    const disk = spaceOf(this.#settings.path, this.#settings.limits);
    this.#tree.observe(disk);
    return disk;
  }

  #find(test: (unit: Unit, limit: Limit) => boolean): [Unit, Limit] | undefined {
    for (const limit of ["quota", "floor"] as const)
      for (const unit of UNITS) if (test(unit, limit)) return [unit, limit];
    return undefined;
  }

  #passed(disk: Disk): [Unit, Limit] | undefined {
    return this.#find((unit, limit) => this.#usage.accounts[unit].passed(disk[unit]) === limit);
  }

  #needsMeasuring(disk: Disk): boolean {
    return UNITS.some((unit) => this.#usage.accounts[unit].needsMeasuring(disk[unit]));
  }

  #describe([unit, limit]: [Unit, Limit], disk: Disk): string {
    const { quota, floor, free } = disk[unit];
    const say = (amount: number): string => inWords(amount, unit);
    return limit === "quota"
      ? `your disk quota is ${say(quota)}, and you use ${say(this.#usage.accounts[unit].used)}, with the shared folder and your logs`
      : `the disk is nearly full: it has free space for ${say(free)}, and must keep it for ${say(floor)}`;
  }

  #interval({ bytes }: Disk, { ranAt }: Writer): number {
    const { quota, floor } = this.#usage.accounts.bytes.room(bytes);
    const busyAt = Math.min(this.#tree.lostAt, ranAt + LOOK_MS);
    const quiet = Math.min((performance.now() - busyAt) / 20, QUIET_MS);
    return Math.min(Math.max(Math.min(quota, floor) / BYTES_PER_MS, quiet, SHORTEST_MS), LONGEST_MS);
  }

  #hasRun(): boolean {
    const { writers, measured } = this.#usage;
    return [...writers].some(({ ranAt }) => ranAt > (measured?.at ?? 0));
  }

  /** A walk takes longer than a fast writer needs to fill a disk, so the agent's programs wait for it. */
  async #check(disk: Disk): Promise<void> {
    const writers = [...this.#usage.writers];
    for (const writer of writers) writer.look();
    if (!this.#hasRun()) {
      for (const unit of UNITS) this.#usage.accounts[unit].tolerate(disk[unit]);
      return;
    }
    const paused = writers.map((writer) => writer.pause());
    await this.#measure();
    for (const resume of paused) resume();
  }

  #measureInTime(share: number, since = 0): void {
    const { at = 0, ms = 0 } = this.#usage.measured ?? {};
    const elapsed = performance.now() - Math.max(at, since);
    if (this.#hasRun() && elapsed > Math.max(ms, SHORTEST_WALK_MS) / share) void this.#measure();
  }

  /** A walk that is under way may have passed the files that matter. */
  async #measureAfresh(): Promise<void> {
    await this.#usage.measuring;
    await this.#measure();
  }

  #measure(): Promise<void> {
    this.#usage.measuring ??= this.#walk().finally(() => {
      this.#usage.measuring = undefined;
    });
    return this.#usage.measuring;
  }

  /** It never rejects: the agent must be able to clean up, whatever else fails. */
  async #walk(): Promise<void> {
    const usage = this.#usage;
    const { bytes, files } = usage.accounts;
    const at = performance.now();
    const enter = { bytes: bytes.measuring(), files: files.measuring() };
    const worst = {
      bytes: bytes.used + bytes.unmeasured,
      files: files.used + files.unmeasured,
      longest: usage.longest + bytes.unmeasured,
    };
    const pids = [...usage.writers].flatMap((writer) => writer.pids());
    const found = await this.#settings.measure(pids).catch(() => worst);
    const disk = this.#disk();
    // What it had before this process first saw it was not added now.
    if (!usage.measured) for (const unit of UNITS) usage.accounts[unit].used = found[unit];
    const added = {
      bytes: enter.bytes(found.bytes, disk.bytes),
      files: enter.files(found.files, disk.files),
    };
    usage.longest = found.longest;
    usage.measured = { at, ms: performance.now() - at };
    const excess = this.#find(
      (unit, limit) =>
        usage.accounts[unit].passed(disk[unit]) === limit && added[unit][limit] >= LEAST_GROWTH[unit],
    );
    if (!excess) return;
    // A server that has slept meanwhile is not the one that wrote.
    const suspects = [...usage.writers].filter(({ harmless }) => !harmless);
    const latest = Math.max(...suspects.map(({ ranAt }) => ranAt));
    for (const writer of suspects)
      if (writer.ranAt > latest - LOOK_MS / 2) writer.stop(`${this.#describe(excess, disk)}. ${REMEDY}`);
  }
}
