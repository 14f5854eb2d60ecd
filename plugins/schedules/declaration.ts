import { createHash, randomUUID } from "node:crypto";
import PQueue from "p-queue";
import { z } from "zod";
import type { Client } from "../../actors/client/client.ts";
import { command } from "../../actors/client/commands.ts";
import type { AgentDefinition } from "../../actors/definition.ts";
import { type AgentKey, keyOf } from "../../base/address.ts";
import type { Group, Host } from "../../bus/bus.ts";

/** How often a worker with an older declaration checks that one with a newer is still running. */
const CHECK_MS = 10_000;
const REMEMBERED = 50;

const storedSchema = z.object({
  /** The declaration in force. */
  text: z.string(),
  edition: z.int(),
  /** The digests of the kind's declarations, in the order in which they were first deployed. */
  known: z.array(z.string()).optional(),
  /** Some agents may not have been told of this edition. */
  untold: z.boolean().optional(),
});
type Stored = z.infer<typeof storedSchema>;

/** An edition counts each change of the declaration in force, so a rollback has a higher one too. */
export interface Editions {
  /** The last in which this worker's declaration was in force, or 0. */
  readonly own: number;
  readonly latest: number;
}

interface DeclarationHost extends Host {
  /** The editions have changed. It tells the loaded agents, since one that is being created is on no list yet. */
  onChange(): void;
}

const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex");

function textOf({ schedules = [], heartbeat, identity }: Partial<AgentDefinition>): string {
  // A function's source is all that shows a change in it. It may hold a secret, so only its hash is stored.
  const address = typeof identity === "function" ? digestOf(String(identity)) : identity?.email;
  return JSON.stringify([schedules, heartbeat?.every, ...(address ? [address] : [])]);
}

/**
 * One worker's schedules, heartbeat and address for a kind. The declaration in force is the newest that a running
 * worker has. At its start, an old worker that restarts looks just like a rollback: only who stays tells them apart.
 */
export class Declaration implements Editions {
  own = 0;
  latest = 0;
  readonly #client: Client;
  readonly #definition: AgentDefinition;
  readonly #host: DeclarationHost;
  readonly #text: string;
  #state: "starting" | "serving" | "stopped" = "starting";
  #reviews: Promise<void> = Promise.resolve();
  #isQueued = false;
  #cancelCheck: (() => void) | undefined;

  constructor(client: Client, definition: AgentDefinition, host: DeclarationHost) {
    this.#client = client;
    this.#definition = definition;
    this.#host = host;
    this.#text = textOf(definition);
  }

  /** Call it before the kind is served, since an agent takes up its worker's edition when it is loaded. */
  async join(): Promise<void> {
    for (const name of ["all", digestOf(this.#text)])
      this.#client.bus.groups.join(this.#group(name), () => this.#reviewAgain());
    await this.#decide();
  }

  /** Call it once the kind is served. */
  announce(): Promise<void> {
    this.#state = "serving";
    const first = this.#review({ starting: true });
    this.#reviews = first.catch(() => {});
    return first;
  }

  stop(): void {
    this.#state = "stopped";
    this.#cancelCheck?.();
  }

  #reviewAgain(): void {
    if (this.#state !== "serving" || this.#isQueued) return;
    this.#isQueued = true;
    this.#reviews = this.#reviews
      .then(() => {
        this.#isQueued = false;
        return this.#state === "serving" ? this.#review({ starting: false }) : undefined;
      })
      .catch((error: unknown) => {
        if (this.#state !== "stopped") this.#host.report(error);
        this.#checkLater();
      });
  }

  #checkLater(): void {
    this.#cancelCheck?.();
    if (this.#state === "serving")
      this.#cancelCheck = this.#host.clock.after(CHECK_MS, () => this.#reviewAgain());
  }

  async #review({ starting }: { starting: boolean }): Promise<void> {
    const stored = await this.#decide();
    if (!stored) return this.#checkLater();
    if (!starting && !stored.untold) return;
    const { bus } = this.#client;
    const { name: kind, schedules = [] } = this.#definition;
    const named = schedules.flatMap(({ to }) => (to === undefined ? [] : keyOf({ kind, name: to })));
    for (const agent of named) await command(this.#client, agent, { command: "create", id: randomUUID() });
    if (!stored.untold) return;

    const { edition } = stored;
    const wake = (agent: AgentKey) => () =>
      command(this.#client, agent, { command: "follow", edition, id: randomUUID() });
    const agents = new Set([...named, ...(await bus.list(kind))]);
    await new PQueue({ concurrency: 32 }).addAll([...agents].map(wake));
    const { untold: _, ...now } = await this.#read();
    if (now.edition === edition) await bus.shared.set("schedules", kind, now);
  }

  /** Puts this worker's declaration in force and returns its record, unless a worker with a newer one is running. */
  async #decide(): Promise<Stored | undefined> {
    const { bus } = this.#client;
    const digest = digestOf(this.#text);
    let stored = await this.#read();
    this.#learn({ own: this.own, latest: stored.edition });
    if (stored.text !== this.#text) {
      const known = [...new Set([...(stored.known ?? []), digestOf(stored.text), digest])].slice(-REMEMBERED);
      const newer = known.slice(known.indexOf(digest) + 1);
      const running = await Promise.all(newer.map((each) => bus.groups.call(this.#group(each))));
      if (running.includes(true) || this.#state === "stopped") return undefined;
      stored = { text: this.#text, edition: stored.edition + 1, known, untold: true };
      await bus.shared.set("schedules", this.#definition.name, stored);
      // Older workers now begin to check on this one, and a newer one that was out of reach takes over again.
      await bus.groups.call(this.#group("all"));
    }
    this.#learn({ own: stored.edition, latest: stored.edition });
    return stored;
  }

  #learn({ own, latest }: Editions): void {
    if (own === this.own && latest === this.latest) return;
    Object.assign(this, { own, latest });
    this.#host.onChange();
  }

  async #read(): Promise<Stored> {
    const stored = await this.#client.bus.shared.get("schedules", this.#definition.name);
    return stored === undefined ? { text: textOf({}), edition: 0 } : storedSchema.parse(stored);
  }

  #group(name: string): Group {
    return `${this.#definition.name}.${name}`;
  }
}
