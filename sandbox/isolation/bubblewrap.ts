import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { arch } from "node:process";
import { packageFolder } from "../../base/bundling.ts";
import type { Isolation, Loopback, Mount, Program, ResourceLimits, Running } from "./isolation.ts";
import { bashArguments, findProgram, launch, succeeds, untilItWorks } from "./launch.ts";
import { Loopbacks } from "./loopbacks.ts";
import { watchMemory } from "./memory-watch.ts";
import { keepLow, NICE, STAY_LOW } from "./priority.ts";
import { canListChildren, treeOf } from "./process-tree.ts";
import { seccompFilter } from "./seccomp.ts";

/** Programs and what they need to run. `/usr/src`, `/usr/local/etc` and most of `/etc` may hold secrets. */
export const SYSTEM_PATHS = [
  ...["bin", "sbin", "lib", "lib64"].flatMap((name) => [`/${name}`, `/usr/${name}`]),
  ...["libexec", "include", "share"].map((name) => `/usr/${name}`),
  ...["bin", "lib", "include", "share"].map((name) => `/usr/local/${name}`),
  ...["alternatives", "ld.so.cache", "fonts", "os-release", "services"].map((name) => `/etc/${name}`),
  ...["ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"].map((name) => `/etc/${name}`),
];

/** Files that replace the host's own inside a sandbox. They share one mount, since each mount takes time. */
const standIns = (): Mount => ({
  source: join(packageFolder("The sandbox"), "sandbox/isolation/assets"),
  target: "/run/etc",
});
const LINKS = ["passwd", "group", "hosts"].flatMap((name) => [
  "--symlink",
  `/run/etc/${name}`,
  `/etc/${name}`,
]);

const NOBODY = { uid: 65534, gid: 65534 };

const INSTALL =
  "Install bubblewrap 0.8 or later (apt install bubblewrap), or set the `container` option to use Docker or Podman.";

const TRIAL: Program = {
  script: "true",
  argv: [],
  cwd: "/",
  env: { PATH: "/usr/bin:/bin" },
  secrets: {},
  mounts: [],
  limits: { memoryBytes: 2 ** 28, processes: 8, fileBytes: 0 },
  lowPriority: true,
};

/** The descriptors that bubblewrap inherits. */
const FILTER_FD = 3;
const LOOPBACK_FD = 4;

/** Isolates with Linux namespaces. Each program has its own, but for a shared loopback, so nothing runs between commands. */
export function bubblewrap(): Isolation {
  const owner = process.getuid?.() === 0 ? NOBODY : undefined;
  const ready = untilItWorks(async () => {
    const bwrap = process.platform === "linux" ? findProgram("bwrap") : undefined;
    if (!bwrap) throw new Error(`There is no sandbox here, so nothing ran. ${INSTALL}`);
    if (!canListChildren())
      throw new Error("The sandbox needs a kernel with CONFIG_PROC_CHILDREN, to limit memory.");
    // A JDK does not start without its settings.
    const java = readdirSync("/etc").flatMap((name) => (/^java(-|$)/.test(name) ? `/etc/${name}` : []));
    const system = [
      ...[...SYSTEM_PATHS, ...java].flatMap(exposing),
      ...LINKS,
      "--symlink",
      "/tmp",
      "/var/tmp",
    ];
    const [plain, nesting] = [seccompFilter({ arch, nests: false }), seccompFilter({ arch, nests: true })];
    const loopbacks = new Loopbacks(bwrap, { asRoot: owner !== undefined });
    const start = (program: Program): Running => {
      const mounts = [standIns(), ...program.mounts];
      const staged = owner ? asNobody(bwrap, mounts) : { argv: [bwrap], mounts };
      const { loopback } = program;
      const argv = [
        ...(program.lowPriority ? NICE : []),
        ...(loopback ? loopbacks.entering(LOOPBACK_FD) : []),
        ...[...staged.argv, ...system, ...confining({ ...program, mounts: staged.mounts })],
      ];
      const files = [program.nests ? nesting : plain, ...(loopback?.files ?? [])];
      return watched(launch(argv, { ...program.env, ...program.secrets }, files), program);
    };
    const trial = (loopback: Loopback): Promise<void> =>
      succeeds(start({ ...TRIAL, loopback })).finally(loopback.leave);
    await loopbacks
      .join("trial")
      .then(trial)
      .catch((cause: Error) => {
        const remedy = `It needs user namespaces, which a container or AppArmor may forbid. ${INSTALL}`;
        throw new Error(`bubblewrap does not work here, so nothing ran: ${cause.message}\n${remedy}`, {
          cause,
        });
      });
    return { start, loopbacks };
  });
  return {
    owner,
    prepare: async () => (await ready()).start,
    joinLoopback: async (name) => (await ready()).loopbacks.join(name),
  };
}

function exposing(path: string): string[] {
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (!found) return [];
  return found.isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : ["--ro-bind", path, path];
}

function confining({
  script,
  argv,
  cwd,
  mounts,
  limits,
  nests,
  readsAll,
  loopback,
  lowPriority,
}: Program): string[] {
  const scratch = (path: string): string[] => [
    "--size",
    `${Math.ceil(limits.memoryBytes / 4)}`,
    "--tmpfs",
    path,
  ];
  return [
    ...["--unshare-all", "--unshare-user", ...(nests ? [] : ["--disable-userns"])],
    ...(loopback ? ["--share-net"] : []),
    ...["--seccomp", `${FILTER_FD}`],
    ...(readsAll ? ["--cap-add", "CAP_DAC_READ_SEARCH"] : []),
    ...["--uid", "1000", "--gid", "1000", "--hostname", "sandbox"],
    ...["--die-with-parent", "--new-session", "--as-pid-1"],
    ...["--proc", "/proc", "--dev", "/dev", ...scratch("/dev/shm"), ...scratch("/tmp")],
    ...mounts.flatMap(({ source, target, writable }) => [writable ? "--bind" : "--ro-bind", source, target]),
    // Both are in memory, with no limit on their size.
    ...["--remount-ro", "/", "--remount-ro", "/dev", "--chdir", cwd],
    ...[
      "--",
      "/bin/bash",
      ...bashArguments({ script: entry(limits) + (lowPriority ? STAY_LOW : "") + script, argv }),
    ],
  ];
}

/**
 * The first thing to run inside. It closes the worker's open files, which LevelDB for one leaves to any child.
 * Set from inside, the limit on processes counts only this sandbox's.
 */
const entry = ({ processes, fileBytes }: ResourceLimits): string => `
for fd in /proc/self/fd/*; do fd=\${fd##*/}; ((fd > 2)) && exec {fd}>&-; done
ulimit -c 0 -u ${processes} -f ${Math.ceil(fileBytes / 1024)} || exit
`;

/**
 * A sandbox that root starts would write files as root, and escape the limit on processes. So root only puts
 * the mounts where `nobody` can reach them, and `nobody` starts the sandbox as any other user would.
 */
function asNobody(bwrap: string, mounts: readonly Mount[]): { argv: string[]; mounts: Mount[] } {
  const stage = (index: number): string => `/tmp/${index}`;
  return {
    argv: [
      ...[bwrap, "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/tmp"],
      ...mounts.flatMap(({ source }, index) => ["--bind", source, stage(index)]),
      ...["--ro-bind", bwrap, "/tmp/bwrap", "--chdir", "/", "--"],
      // The parent-death signal needs the right to send it, which bubblewrap has given up. So this forks, and its
      // first process stays root.
      ...[
        "/usr/bin/unshare",
        "--fork",
        `--setuid=${NOBODY.uid}`,
        `--setgid=${NOBODY.gid}`,
        "--",
        "/tmp/bwrap",
      ],
    ],
    mounts: mounts.map((mount, index) => ({ ...mount, source: stage(index) })),
  };
}

function watched(running: ReturnType<typeof launch>, { limits, lowPriority }: Program): Running {
  const { pid } = running;
  if (pid === undefined) return running;
  let outOfMemory = false;
  const endWatch = watchMemory(pid, limits.memoryBytes, () => {
    outOfMemory = true;
    running.kill();
  });
  if (lowPriority) void running.ended.then(keepLow(pid));
  return {
    ...running,
    pids: () => treeOf(pid),
    ended: running.ended.then((ending) => ({ ...ending, outOfMemory })).finally(endWatch),
  };
}
