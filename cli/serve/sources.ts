import { once } from "node:events";
import { type FSWatcher, statSync, watch } from "node:fs";
import modules, { createRequire } from "node:module";
import { dirname, extname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { packageFolder } from "../../base/bundling.ts";
import { ENV_FILE, loadEnvFile } from "../env-file.ts";
import { type Exported, loadModule, registerTsx } from "../module.ts";
import { isUsersFile, QUERY, resolve as resolveHook } from "./fresh-imports.ts";

/** An editor saves in several steps, and a formatter may follow. */
const SETTLE_MS = 100;

const HOOK_FILE = `cli/serve/fresh-imports${extname(import.meta.filename)}`;

const SOURCE = /^\.([cm]?[jt]sx?|json)$/;

/** A module with the files that it imports, and `.env`. It can be loaded again, and tells when one has been saved. */
export class Sources {
  readonly #file: string;
  readonly #files = new Set<string>();
  readonly #folders = new Set<string>();
  /** It watches folders, since many editors save by putting a new file in place of the old. */
  readonly #watchers = new Map<string, FSWatcher>();
  readonly #required = createRequire(import.meta.url).cache;
  readonly #ours = new Set(Object.keys(this.#required));
  #saved = new AbortController();
  #loads = 0;
  #loadedAt = Date.now();
  /** The cause may be a file that is not there yet, or that was never reached. */
  #isBroken = false;

  constructor(file: string) {
    this.#file = file;
    registerTsx((url) => isUsersFile(url) && url.includes(QUERY) && this.#add(fileURLToPath(url)));
    // The same kind of hook as tsx has just registered, so that this one runs first.
    const { registerHooks } = modules as { registerHooks?(hooks: object): void };
    if (registerHooks) registerHooks({ resolve: resolveHook });
    else modules.register(pathToFileURL(join(packageFolder("The command"), HOOK_FILE)));
    for (const each of [file, ENV_FILE]) this.#files.add(resolve(each));
  }

  async load(): Promise<Exported> {
    this.#saved = new AbortController();
    this.#loadedAt = Date.now();
    this.#isBroken = true;
    // A folder that has been removed and made again, as by a checkout, needs a new watcher.
    this.close();
    for (const path of this.#files) {
      delete this.#required[path];
      this.#add(path);
    }
    loadEnvFile();
    try {
      const module = await loadModule(this.#file, `?${QUERY}=${++this.#loads}`);
      this.#isBroken = false;
      return module;
    } finally {
      for (const path of Object.keys(this.#required)) {
        if (!this.#ours.has(path) && isUsersFile(pathToFileURL(path).href)) this.#add(path);
      }
    }
  }

  /** Resolves with true once a file has been saved since the last load began, or with false once `stop` has aborted. */
  async saved(stop: AbortSignal): Promise<boolean> {
    const { signal } = this.#saved;
    if (!signal.aborted) await once(signal, "abort", { signal: stop }).catch(() => {});
    if (!stop.aborted) await sleep(SETTLE_MS);
    return !stop.aborted;
  }

  close(): void {
    for (const watcher of this.#watchers.values()) watcher.close();
    this.#watchers.clear();
  }

  #add(path: string): void {
    const isNew = !this.#files.has(path);
    this.#files.add(path);
    const folder = dirname(path);
    this.#folders.add(folder);
    if (!statSync(folder, { throwIfNoEntry: false })) return;
    if (!this.#watchers.has(folder)) this.#watch(folder);
    // It may have been saved after it was read, and before it was watched.
    if (isNew && (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > this.#loadedAt)
      this.#saved.abort();
  }

  #watch(folder: string): void {
    const watcher = watch(folder, (_, name) => {
      const path = join(folder, name ?? "");
      const mayMend = this.#isBroken && (SOURCE.test(extname(path)) || this.#folders.has(path));
      if (mayMend || this.#files.has(path)) this.#saved.abort();
    });
    this.#watchers.set(
      folder,
      watcher.on("error", () => this.#saved.abort()),
    );
  }
}
