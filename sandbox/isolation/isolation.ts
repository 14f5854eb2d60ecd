import type { Readable, Writable } from "node:stream";

/** A folder or a file of the host's, and where a program finds it. */
export interface Mount {
  source: string;
  target: string;
  writable?: boolean;
}

export interface ResourceLimits {
  /**
   * The memory of all of a command's processes. It is checked four times a second, so a command can briefly pass it.
   * `/tmp` and `/dev/shm` may each hold a quarter as much again. Default: 2 GiB.
   */
  memoryBytes: number;
  /** Processes and threads at once. Before Linux 5.14 it counts all of the user's. Default: 512. */
  processes: number;
  /** The size of any one file that it writes. Default: 4 GiB. */
  fileBytes: number;
}

/** A network with nothing but `localhost`. */
export interface Loopback {
  /** The open files of its namespaces. */
  readonly files: readonly number[];
  /** Call it once, when the program has ended. */
  leave(): void;
}

export interface Program {
  /** What bash runs. Each start of bash takes 2 ms, so a back end puts its own first steps in the same one. */
  script: string;
  /** The script's arguments. */
  argv: readonly string[];
  /** The working folder, as the program sees it. */
  cwd: string;
  env: Readonly<Record<string, string>>;
  /** More of its environment, which must show in no command line on the host. */
  secrets: Readonly<Record<string, string>>;
  /** In order: a later one may lie within an earlier one. */
  mounts: readonly Mount[];
  limits: ResourceLimits;
  /** It may make namespaces of its own, as a browser does to contain its pages. */
  nests?: boolean | undefined;
  /** Default: one of its own. */
  loopback?: Loopback | undefined;
  /** It gets the processors after the worker, and is the first to be killed when the machine is out of memory. */
  lowPriority?: boolean | undefined;
  /** It may read its mounts whatever their permissions. Only for our own scripts. */
  readsAll?: boolean | undefined;
}

interface Ending {
  /** 128 plus the signal's number, if one ended it. */
  exitCode: number;
  outOfMemory: boolean;
  /** If it was killed for what it added to the disk, the cause and the remedy. */
  outOfDisk?: string | undefined;
}

export interface Running {
  /** It closes when the worker dies. A write to a program that has ended is dropped. */
  readonly stdin: Writable;
  readonly stdout: Readable;
  /** Resolves with the end of what it, or the back end, wrote to its standard error. */
  readonly errorOutput: Promise<string>;
  /** Resolves once no process of it is left, and `stdout` has been read or destroyed. It never rejects. */
  readonly ended: Promise<Ending>;
  /** The ids of its processes on the host, if the back end knows them. */
  pids?(): number[];
  /** Kills all its processes at once. */
  kill(): void;
  /** Lets the worker exit while it runs. */
  unref(): void;
}

/**
 * Runs programs apart from the host. A program sees the system's programs, its mounts and an empty `/tmp`.
 * It has no network but a loopback, and no other process. It runs as process 1, so whatever it starts ends with it.
 */
export interface Isolation {
  /** Who must own what a program writes to, if that is not the worker's own user. */
  readonly owner?: { uid: number; gid: number } | undefined;
  /**
   * Resolves with the function that starts programs. If it cannot isolate them it rejects, saying what to
   * install: a program never runs on the host instead.
   */
  prepare(): Promise<(program: Program) => Running>;
  /** Those who give the same name share one loopback, until the last has left. A back end may lack this. */
  joinLoopback?(name: string): Promise<Loopback>;
}
