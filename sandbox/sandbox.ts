import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { chmod, lchown, mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Mask } from "../base/masking/mask.ts";
import { type Action, type AuditRecord, appendLine, forgetLog, lineOf, readRecords } from "./audit.ts";
import { measure } from "./disk/measure.ts";
import { Quota, type Watched } from "./disk/quota.ts";
import { type DiskLimits, isDiskFull } from "./disk/space.ts";
import { trim } from "./disk/trim.ts";
import { forgetUsage } from "./disk/usage.ts";
import type { Isolation, Loopback, Mount, Program, ResourceLimits, Running } from "./isolation/isolation.ts";
import { succeeds } from "./isolation/launch.ts";
import { ENTER_PROJECT, OUTPUT, SHARED, WORKSPACE } from "./layout.ts";
import type { Gateway } from "./network/gateway.ts";
import { upgradeLayout } from "./upgrade-layout.ts";

export interface SandboxSettings {
  /** An absolute path. It holds a folder for each sandbox. */
  dir: string;
  name: string;
  /** The sandbox whose shared folder this one has. It may be itself. */
  sharesWith: string;
  isolation: Isolation;
  limits: ResourceLimits & DiskLimits;
  /** More of the host that its programs may read. */
  mounts: readonly Mount[];
  /** Its commands find these in their environment. */
  credentials: Readonly<Record<string, string>>;
  /** Other secrets, which are masked wherever the credentials are. */
  maskAlso?: Mask | undefined;
  /** Opens its way to the network, if it has one. */
  openGateway?: ((sandbox: Sandbox, client: { keepsLogins: boolean }) => Promise<Gateway>) | undefined;
}

export interface StartOptions
  extends Partial<Pick<Program, "env" | "mounts" | "nests" | "readsAll" | "secrets" | "lowPriority">> {
  /** A program and its arguments, or the arguments of `script`. */
  argv: readonly string[];
  script?: string;
  limits?: Partial<ResourceLimits>;
  /** It shares the sandbox's loopback. Default: if it is `online`. */
  local?: boolean;
  /** It holds cookies that the sandbox's other programs must not get. */
  keepsLogins?: boolean;
  /** It gets the network, if the sandbox has one. It then finds the proxy in `http_proxy`. */
  online?: boolean;
  /** It sees no workspace: only its own `mounts`. */
  bare?: boolean;
  /** It is killed if it adds to the disk past a limit. */
  watched?: Watched;
}

const ENV = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: WORKSPACE, USER: "agent", LANG: "C.UTF-8" };

/**
 * Another worker's browser keeps writing until it sees that its profile is being removed, so this may take several
 * tries.
 */
const EMPTY = `
for try in $(seq 50); do
  chmod -R u+rwX /files; find /files -mindepth 1 -delete && exit
  sleep 0.2
done
exit 1
`;

/** An agent that has no room may still make short calls, with which it cleans up. */
const SHORT_RECORD_BYTES = 4096;

/** What runs in this process, by the folder of its sandbox. */
const live = new Map<string, Set<Running>>();

/** Readable, and yet different for any two names on a file system that ignores case. */
const folderName = (name: string): string =>
  `${name.replace(/[^\w-]+/g, "-").slice(0, 48)}-${createHash("sha256").update(name).digest("hex").slice(0, 32)}`;

/** The proxy's socket needs room too, and a command that cleans up can do without it. */
function unlessDiskFull(error: unknown): undefined {
  if (!isDiskFull(error)) throw error;
}

/** Returns the name of the workspace's folder. On a full disk the agent cleans up in the old layout. */
function upgradeIfRoom(files: string): string {
  try {
    upgradeLayout(files);
    return "workspace";
  } catch (error) {
    if (isDiskFull(error) && existsSync(join(files, "home"))) return "home";
    throw error;
  }
}

/**
 * One computer. The object is cheap and holds nothing: all that lasts is in its folder.
 *
 * Programs may put anything under `files/`, links included, so the host never opens a path below the folders
 * that it has made there. Whatever touches those files runs in the sandbox.
 */
export class Sandbox {
  /** Its folder on the host. */
  readonly path: string;
  readonly mask: Mask;
  readonly #settings: SandboxSettings;
  /** The folder of the sandbox whose shared folder it has. */
  readonly #root: string;
  readonly #auditLog: string;
  #quota: Quota | undefined;

  constructor(settings: SandboxSettings) {
    this.path = join(settings.dir, folderName(settings.name));
    this.mask = new Mask(settings.credentials, { withParts: true, also: settings.maskAlso });
    this.#settings = settings;
    this.#root = join(settings.dir, folderName(settings.sharesWith));
    this.#auditLog = join(this.path, "audit.jsonl");
  }

  get quota(): Quota {
    const { path } = this;
    const shared = path === this.#root ? [] : [join(this.#root, "files", "shared")];
    const holdings = { folders: [join(path, "files"), ...shared], auditLog: this.#auditLog };
    this.#quota ??= new Quota({
      path,
      shared: this.#root,
      limits: this.#settings.limits,
      measure: (pids) => measure(this, holdings, pids),
      trim: (quota) => trim(this, quota),
    });
    return this.#quota;
  }

  get credentials(): SandboxSettings["credentials"] {
    return this.#settings.credentials;
  }

  /** A credential as it is typed. One that was read from a file ends in a line end, which would submit a form. */
  credential(name: string): string {
    const { credentials } = this;
    const value = Object.hasOwn(credentials, name) ? credentials[name] : undefined;
    if (value !== undefined) return value.replace(/[\r\n]+$/, "");
    throw new Error(
      `You have no credential ${name}. You have: ${Object.keys(credentials).join(", ") || "none"}.`,
    );
  }

  /** Starts a program. It gets no credentials unless they are among its `secrets`. */
  async start({
    script = 'exec -- "$@"',
    argv,
    online,
    local = online,
    keepsLogins = false,
    bare,
    watched,
    mounts = [],
    ...own
  }: StartOptions): Promise<Running> {
    const { isolation, limits, openGateway, mounts: extra } = this.#settings;
    if (argv.some((word) => word.includes("\0")))
      throw new Error("A NUL character cannot be passed to a program.");
    const start = await isolation.prepare();
    const workspace = bare ? [] : [...extra, ...(await this.#workspace())];
    const gateway = online ? await openGateway?.(this, { keepsLogins }).catch(unlessDiskFull) : undefined;
    let loopback: Loopback | undefined;
    const release = (): Promise<void> | undefined => {
      loopback?.leave();
      return gateway?.close();
    };
    try {
      loopback = local ? await isolation.joinLoopback?.(this.path) : undefined;
      const running = start({
        script: (bare ? "" : ENTER_PROJECT) + (gateway?.script ?? "") + script,
        argv,
        cwd: bare ? "/" : WORKSPACE,
        env: { ...ENV, ...own.env, ...gateway?.env },
        secrets: own.secrets ?? {},
        mounts: [...workspace, ...mounts, ...(gateway?.mounts ?? [])],
        limits: { ...limits, ...own.limits },
        nests: own.nests,
        lowPriority: own.lowPriority,
        loopback,
        readsAll: own.readsAll,
      });
      const all = live.get(this.path) ?? new Set();
      const ended = running.ended.finally(() => {
        if (all.delete(tracked) && all.size === 0) live.delete(this.path);
        return release();
      });
      const tracked = { ...running, ended };
      live.set(this.path, all.add(tracked));
      return watched ? this.quota.watch(tracked, watched) : tracked;
    } catch (error) {
      await release();
      throw error;
    }
  }

  /** Makes a folder that its programs may write to, if it is mounted. Returns its path on the host. */
  async folder(name: string, of = this.path): Promise<string> {
    await this.#settings.isolation.prepare();
    const path = join(of, "files", name);
    const found = statSync(path, { throwIfNoEntry: false });
    const { owner } = this.#settings.isolation;
    if (found && (found.mode & 0o700) === 0o700 && (!owner || found.uid === owner.uid)) return path;
    await mkdir(of, { recursive: true, mode: 0o700 });
    for (const each of [dirname(path), path]) {
      await mkdir(each, { recursive: true });
      // A program may have locked itself out.
      await Promise.all([this.give(each), chmod(each, 0o755)]);
    }
    return path;
  }

  /** Lets its programs use a file that the host has made. */
  async give(path: string): Promise<void> {
    const { owner } = this.#settings.isolation;
    if (owner) await lchown(path, owner.uid, owner.gid);
  }

  /** Makes its folder, if it has none. On a full disk it rejects: an agent with no folder has nothing to clean up. */
  async create(): Promise<void> {
    if (!existsSync(this.path)) await mkdir(this.path, { recursive: true, mode: 0o700 });
  }

  /** Adds to its audit log, which none of its programs can see. It rejects if the sandbox has no folder. */
  async audit(action: Action): Promise<void> {
    const line = lineOf(this.mask.json(action));
    if (line.length > SHORT_RECORD_BYTES && this.quota.problem) {
      await this.quota.refresh();
      const { problem } = this.quota;
      if (problem) throw new Error(`A call this long does not run, because ${problem}`);
    }
    this.quota.count(line.length);
    await appendLine(this.#auditLog, line);
  }

  records(): AsyncGenerator<AuditRecord> {
    return readRecords(this.#auditLog);
  }

  /** Kills what runs in it here, and removes all that it has. */
  async remove(): Promise<void> {
    const running = [...(live.get(this.path) ?? [])];
    for (const each of running) each.kill();
    await Promise.all(running.map(({ ended }) => ended));
    const source = join(this.path, "files");
    if (existsSync(source)) {
      const argv = ["sh", "-c", EMPTY];
      await succeeds(
        await this.start({ argv, bare: true, mounts: [{ source, target: "/files", writable: true }] }),
      );
    }
    await forgetLog(this.#auditLog);
    // Another worker may be logging the end of a call.
    await rm(this.path, { recursive: true, force: true, maxRetries: 3 });
    forgetUsage(this.path, this.#root);
  }

  async #workspace(): Promise<Mount[]> {
    const name = upgradeIfRoom(join(this.path, "files"));
    const [home, shared, output] = await Promise.all([
      this.folder(name),
      this.folder("shared", this.#root),
      this.folder("logs"),
    ]);
    return [
      { source: home, target: WORKSPACE, writable: true },
      { source: shared, target: SHARED, writable: true },
      { source: output, target: OUTPUT },
    ];
  }
}
