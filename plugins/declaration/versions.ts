import { createHash } from "node:crypto";
import PQueue from "p-queue";
import { z } from "zod";
import type { AgentDefinition, PluginHost } from "../../actors/index.ts";

/** How often a worker with an older declaration checks that one with a newer is still running. */
const CHECK_MS = 10_000;
const REMEMBERED = 50;

const storedSchema = z.object({
  /** The declaration in force. */
  text: z.string(),
  /** Its version. */
  edition: z.int(),
  /** The digests of the kind's declarations, in the order in which they were first deployed. */
  known: z.array(z.string()).optional(),
  /** Some agents may not have been told of this version. */
  untold: z.boolean().optional(),
});
type Stored = z.infer<typeof storedSchema>;

const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex");

function textOf({ schedules = [], heartbeat, identity, expire }: Partial<AgentDefinition>): string {
  // A function's source is all that shows a change in it. It may hold a secret, so only its hash is stored.
  const address = typeof identity === "function" ? digestOf(String(identity)) : identity?.email;
  return JSON.stringify([
    schedules,
    heartbeat?.every,
    ...(address ? [address] : []),
    ...(expire ? [expire] : []),
  ]);
}

/**
 * One worker's schedules, heartbeat, address and expiry for a kind. The declaration in force is the newest that a running
 * worker has. At its start, an old worker that restarts looks just like a rollback: only who stays tells them apart.
 */
export class Versions {
  /** The last version in which this worker's declaration was in force, or 0. Each change counts, so a rollback has a higher one too. */
  own = 0;
  latest = 0;
  readonly #definition: AgentDefinition;
  readonly #host: PluginHost;
  readonly #onChange: () => void;
  readonly #text: string;
  #state: "starting" | "serving" | "stopped" = "starting";
  #reconciling: Promise<void> = Promise.resolve();
  #isQueued = false;
  #cancelCheck: (() => void) | undefined;

  constructor(definition: AgentDefinition, host: PluginHost, onChange: () => void) {
    this.#onChange = onChange;
    this.#definition = definition;
    this.#host = host;
    this.#text = textOf(definition);
  }

  /** Call it before the kind is served, since an agent takes up its worker's version when it is loaded. */
  async join(): Promise<void> {
    for (const name of ["all", digestOf(this.#text)])
      this.#host.groups.join(this.#group(name), () => this.#reconcileAgain());
    this.#host.signal.addEventListener("abort", () => this.#stop());
    this.#host.onServing(() => this.#serve());
    await this.#decide();
  }

  #serve(): Promise<void> {
    this.#state = "serving";
    const first = this.#reconcile({ starting: true });
    this.#reconciling = first.catch(() => {});
    return first;
  }

  #stop(): void {
    this.#state = "stopped";
    this.#cancelCheck?.();
  }

  #reconcileAgain(): void {
    if (this.#state !== "serving" || this.#isQueued) return;
    this.#isQueued = true;
    this.#reconciling = this.#reconciling
      .then(() => {
        this.#isQueued = false;
        return this.#state === "serving" ? this.#reconcile({ starting: false }) : undefined;
      })
      .catch((error: unknown) => {
        if (this.#state !== "stopped") this.#host.report(error);
        this.#checkLater();
      });
  }

  #checkLater(): void {
    this.#cancelCheck?.();
    if (this.#state === "serving")
      this.#cancelCheck = this.#host.clock.after(CHECK_MS, () => this.#reconcileAgain());
  }

  async #reconcile({ starting }: { starting: boolean }): Promise<void> {
    const stored = await this.#decide();
    if (!stored) return this.#checkLater();
    if (!starting && !stored.untold) return;
    const host = this.#host;
    const { name: kind, schedules = [] } = this.#definition;
    const named = schedules.flatMap(({ to }) => (to === undefined ? [] : to));
    for (const name of named) await host.create(name);
    if (!stored.untold) return;

    const { edition } = stored;
    const wake = (name: string) => () => host.agent(kind, name).command("declaration", "follow", { edition });
    const agents = new Set([...named, ...(await host.list({ kind })).map(({ name }) => name)]);
    await new PQueue({ concurrency: 32 }).addAll([...agents].map(wake));
    const { untold: _, ...now } = await this.#read();
    if (now.edition === edition) await host.shared.set("schedules", kind, now);
  }

  /** Puts this worker's declaration in force and returns its record, unless a worker with a newer one is running. */
  async #decide(): Promise<Stored | undefined> {
    const host = this.#host;
    const digest = digestOf(this.#text);
    let stored = await this.#read();
    this.#learn({ own: this.own, latest: stored.edition });
    if (stored.text !== this.#text) {
      const known = [...new Set([...(stored.known ?? []), digestOf(stored.text), digest])].slice(-REMEMBERED);
      const newer = known.slice(known.indexOf(digest) + 1);
      const running = await Promise.all(newer.map((each) => host.groups.call(this.#group(each))));
      if (running.includes(true) || this.#state === "stopped") return undefined;
      stored = { text: this.#text, edition: stored.edition + 1, known, untold: true };
      await host.shared.set("schedules", this.#definition.name, stored);
      // Older workers now begin to check on this one, and a newer one that was out of reach takes over again.
      await host.groups.call(this.#group("all"));
    }
    this.#learn({ own: stored.edition, latest: stored.edition });
    return stored;
  }

  #learn({ own, latest }: Pick<Versions, "own" | "latest">): void {
    if (own === this.own && latest === this.latest) return;
    Object.assign(this, { own, latest });
    this.#onChange();
  }

  async #read(): Promise<Stored> {
    const stored = await this.#host.shared.get("schedules", this.#definition.name);
    return stored === undefined ? { text: textOf({}), edition: 0 } : storedSchema.parse(stored);
  }

  #group(name: string): `${string}.${string}` {
    return `${this.#definition.name}.${name}`;
  }
}
