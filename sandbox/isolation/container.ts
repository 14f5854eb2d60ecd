import { randomUUID } from "node:crypto";
import type { Isolation, Mount, Program, Running } from "./isolation.ts";
import { bashArguments, launch, succeeds, untilItWorks } from "./launch.ts";

/** The disk quota neither suspends a container, nor sees the removed files that it holds open. */
export interface ContainerOptions {
  /** Default: `docker`. */
  engine?: "docker" | "podman";
  /** It needs bash, GNU coreutils and findutils, and socat for the network. It is never pulled. */
  image: string;
}

/** Isolates each program in a container of its own, so none shares its loopback. The engine filters system calls. */
export function container({ engine = "docker", image }: ContainerOptions): Isolation {
  const uid = process.getuid?.() || 1000;
  const gid = process.getgid?.() || 1000;
  const user = [
    "--user",
    `${uid}:${gid}`,
    ...(engine === "podman" && process.getuid?.() ? ["--userns=keep-id"] : []),
  ];
  const ask = (...args: string[]): Promise<void> => succeeds(launch([engine, ...args], process.env));

  function start(program: Program): Running {
    const name = `safepoint-${randomUUID()}`;
    const as = program.readsAll ? ["--user", "0:0", "--cap-add=DAC_READ_SEARCH"] : user;
    const flags = ["--name", name, ...as, ...confining(program), "--entrypoint", "bash"];
    const running = launch([engine, "run", ...flags, image, ...bashArguments(program)], {
      ...process.env,
      ...program.secrets,
    });
    let over = false;
    void running.ended.then(() => {
      over = true;
    });
    // Killing the client alone would leave the container running.
    const kill = (): void => void (over || ask("rm", "--force", name).then(running.kill, running.kill));
    return { ...running, kill };
  }

  return {
    owner: process.getuid?.() === 0 ? { uid, gid } : undefined,
    prepare: untilItWorks(async () => {
      await ask("image", "inspect", image).catch((cause: Error) => {
        const remedy = `Install ${engine}, start it, and run: ${engine} pull ${image}`;
        throw new Error(`There is no sandbox here, so nothing ran: ${cause.message}\n${remedy}`, { cause });
      });
      return start;
    }),
  };
}

function confining({ cwd, env, secrets, mounts, limits, lowPriority }: Program): string[] {
  return [
    ...["--rm", "--interactive", "--pull=never", "--network=none", "--read-only", "--cap-drop=ALL"],
    // The engine would otherwise keep all output, credentials included, in a log.
    ...["--security-opt=no-new-privileges", "--log-driver=none", "--workdir", cwd],
    ...[`--memory=${limits.memoryBytes}`, `--memory-swap=${limits.memoryBytes}`],
    ...[`--pids-limit=${limits.processes}`, `--ulimit=fsize=${limits.fileBytes}`],
    `--tmpfs=/tmp:exec,size=${Math.ceil(limits.memoryBytes / 4)}`,
    ...(lowPriority ? ["--cpu-shares=110", "--oom-score-adj=1000"] : []),
    ...mounts.map(mounting),
    ...Object.entries(env).map(([name, value]) => `--env=${name}=${value}`),
    ...Object.keys(secrets).map((name) => `--env=${name}`),
  ];
}

/** The value is a line of CSV. */
const mounting = ({ source, target, writable }: Mount): string =>
  `--mount=${["type=bind", `source=${source}`, `target=${target}`, ...(writable ? [] : ["readonly"])]
    .map((field) => `"${field.replaceAll('"', '""')}"`)
    .join(",")}`;
