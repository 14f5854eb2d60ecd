// A loopback is a network namespace. The worker holds it by open files and not by a process, so it needs no
// clean-up when the worker dies, and a process id that is used again cannot lead to another.
import { closeSync, openSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Loopback } from "./isolation.ts";
import { launch } from "./launch.ts";

/** An ordinary user can enter a network namespace only from the user namespace that owns it. */
type Kind = "user" | "net";

interface Shared {
  files: Promise<number[]>;
  users: number;
}

/** Gives programs that run at the same time one loopback for each name. It is gone when the last one leaves. */
export class Loopbacks {
  readonly #bwrap: string;
  readonly #kinds: readonly Kind[];
  readonly #inUse = new Map<string, Shared>();
  /** Making one takes several milliseconds, so the next is made ahead. No program has been in it. */
  #spare: Promise<number[]> | undefined;

  constructor(bwrap: string, { asRoot }: { asRoot: boolean }) {
    this.#bwrap = bwrap;
    this.#kinds = asRoot ? ["net"] : ["user", "net"];
  }

  /** What goes before a program to run it in a loopback whose files it inherits, from descriptor `first` on. */
  entering(first: number): string[] {
    const namespaces = this.#kinds.map((kind, index) => `--${kind}=/proc/self/fd/${first + index}`);
    return ["/usr/bin/nsenter", "--preserve-credentials", ...namespaces, "--"];
  }

  async join(name: string): Promise<Loopback> {
    const shared = this.#inUse.get(name) ?? { files: this.#take(), users: 0 };
    this.#inUse.set(name, shared);
    shared.users++;
    const files = await shared.files.catch((error: unknown) => {
      this.#inUse.delete(name);
      throw error;
    });
    const leave = (): void => {
      if (--shared.users > 0) return;
      this.#inUse.delete(name);
      for (const file of files) closeSync(file);
    };
    return { files, leave };
  }

  async #take(): Promise<number[]> {
    const spare = this.#spare;
    this.#spare = undefined;
    const files = await (spare?.catch(() => this.#make()) ?? this.#make());
    // By then the program that waits for this one has been started.
    setImmediate(() => {
      this.#spare ??= this.#make();
      this.#spare.catch(() => {});
    });
    return files;
  }

  /** Bubblewrap brings the interface up, and its shell lives until the worker has opened the namespaces. */
  async #make(): Promise<number[]> {
    const flags = [...this.#kinds.map((kind) => `--unshare-${kind}`), "--dev-bind", "/", "/"];
    const maker = launch([this.#bwrap, ...flags, "--", "/bin/sh", "-c", "echo $$; read _"], {});
    const files: number[] = [];
    try {
      for await (const pid of createInterface(maker.stdout)) {
        for (const kind of this.#kinds) files.push(openSync(`/proc/${pid}/ns/${kind}`, "r"));
        return files;
      }
      throw new Error(await maker.errorOutput);
    } catch (error) {
      for (const file of files) closeSync(file);
      throw error;
    } finally {
      maker.stdin.end();
      maker.stdout.resume();
    }
  }
}
