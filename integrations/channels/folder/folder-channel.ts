import { once } from "node:events";
import { existsSync, type Stats } from "node:fs";
import { opendir, realpath } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { sleep } from "../../../base/clock.ts";
import { messageOf, SafepointError } from "../../../base/error.ts";
import { readOptions } from "../../../base/validation.ts";
import type { Channel, ChannelLink, ChannelOptions } from "../../../plugins/channels/index.ts";
import { splitOptions } from "../../../plugins/channels/index.ts";
import { isIgnored, statFile, walk } from "./files.ts";
import { createIntake, type FileContent } from "./intake.ts";

/** The options of `folderChannel`. */
export interface FolderOptions extends ChannelOptions<FileContent> {
  /** The folder to watch, with its subfolders. It must exist. */
  dir: string;
  /** What becomes of the files that are there on the very first run. Default: `skip`. */
  existing?: "skip" | "deliver";
  /** How long a file must stay as it is. Default: 1 second. At least 100. */
  settleMs?: number;
  /** The largest text file that goes in the event itself. Default: 16 KiB. */
  textBytes?: number;
  /** The largest file that is attached. Keep it within `limits.attachmentBytes`. Default: 10 MiB. */
  maxBytes?: number;
}

const optionsSchema = z.object({
  dir: z.string().min(1),
  existing: z.enum(["skip", "deliver"]).default("skip"),
  // The watcher drops a change that comes within 50 ms of another, and the second look must find it.
  settleMs: z.int().min(100).default(1000),
  textBytes: z
    .int()
    .min(0)
    .default(16 * 2 ** 10),
  maxBytes: z
    .int()
    .min(0)
    .default(10 * 2 ** 20),
});

/**
 * Events from the new and changed files in a folder, including those that came while no worker ran.
 *
 * A version of a file is known by its name, size and modification time, so workers that see the same files give one event.
 *
 * @example
 * folderChannel({ dir: "inbox", to: { kind: "clerk", name: "main" } });
 */
export function folderChannel(options: FolderOptions): Channel<FileContent> {
  const { dir, existing, ...settings } = readOptions("folderChannel", optionsSchema, options);
  const [common, { name = "folder" }] = splitOptions(options);
  const folder = resolve(dir);

  async function run(link: ChannelLink<FileContent>): Promise<void> {
    const { signal, clock, state } = link;
    const { watch } = await import("chokidar");
    const root = await findFolder(folder);
    const report = (error: unknown): void => link.report(error);
    const intake = createIntake(root, settings, link);
    const watcher = watch(root, {
      ignoreInitial: true,
      followSymlinks: false,
      ignorePermissionErrors: true,
      ignored: (path) => resolve(path) !== root && isIgnored(basename(path)),
    }).on("error", report);

    async function sweep(under: string): Promise<void> {
      for await (const path of walk(under, report)) intake.notice(path);
    }

    async function begin(): Promise<void> {
      const found = new Map<string, Stats | undefined>();
      if (existing === "skip")
        for await (const path of walk(root, report)) found.set(path, await statFile(path));
      // Another worker may have started the channel during the walk. Files that came since then are new, and must not
      // be skipped.
      if (await state.get("begun")) return;
      for (const [path, stats] of found) if (stats) await intake.skip(path, stats);
      await state.set("begun", true);
    }

    try {
      await new Promise<void>((ready) => watcher.once("ready", ready));
      if (!(await state.get("begun"))) await begin();
      watcher.on("add", intake.notice).on("change", intake.notice).on("unlink", intake.notice);
      // The watcher lists a new folder before it watches it, and misses what lands in between.
      watcher.on("addDir", (path) => {
        sleep(clock, settings.settleMs, signal).then(
          () => sweep(path),
          () => {},
        );
      });
      // The watcher reports nothing more once the folder has gone, even if another takes its name.
      const lost = new Promise<boolean>((done) => {
        watcher.on("raw", (kind, entry, details) => {
          if ((details as { watchedPath?: string }).watchedPath !== root) return;
          // The system reports the folder's own removal or move as a rename, under its own name.
          if (kind === "rename" && entry === basename(root) && !existsSync(join(root, entry))) done(true);
        });
      });
      await sweep(root);
      link.ready();
      if (!signal.aborted && (await Promise.race([lost, once(signal, "abort").then(() => false)]))) {
        throw new SafepointError(
          "invalid_config",
          `The watched folder ${folder} was moved or removed. Put it back.`,
        );
      }
    } finally {
      await Promise.all([watcher.close(), intake.close()]);
    }
  }

  return { name, ...common, run };
}

async function findFolder(dir: string): Promise<string> {
  try {
    await (await opendir(dir)).close();
    return await realpath(dir);
  } catch (cause) {
    const problem = `folderChannel cannot read ${dir} (${messageOf(cause)}). Create it, or check its permissions.`;
    throw new SafepointError("invalid_config", problem, { cause });
  }
}
