import PQueue from "p-queue";
import { type AgentKey, kindOf } from "../../base/address.ts";
import { hasCode, messageOf, SafepointError } from "../../base/error.ts";
import { type BusConnection, GAP } from "../../bus/bus.ts";
import type { Delta, Output } from "../../machines/output.ts";
import { readCommits } from "../commit.ts";
import { ChangeLog } from "./change-log.ts";
import { type Row, Summary, senderOf } from "./summary.ts";
import { WorkerWatch } from "./worker-watch.ts";

export interface Changes {
  cursor: string;
  /** `rows` are all that there are. */
  whole: boolean;
  /** The tab fell so many changes behind. */
  missed: number;
  rows: Row[];
  gone: AgentKey[];
  /** Some agents are left out, because of `maxAgents`. */
  partial: boolean;
  /** The agents are still being listed. */
  listing: boolean;
  /** What is wrong with the bus. */
  problem: string | undefined;
}

interface Options {
  bus: BusConnection;
  maxAgents: number;
  report(error: unknown): void;
  /** Called when what was read of an agent, or of all of them, may no longer be so. */
  forget(agent?: AgentKey): void;
}

/** A tab gets an answer this often, and so learns soon that a connection has gone silent. */
const POLL_MS = 5000;

/** It stops listening when no tab has asked for this long. */
const LINGER_MS = 60_000;

const RETRY_MS = 3000;
const DROPPED = "The bus is out of reach. The inspector shows what it last knew, and keeps trying.";

/** Every agent on the bus, for as long as a tab is open. It reads each journal once, and then only listens. */
export class Roster {
  readonly #options: Options;
  /** The one that has been quiet longest comes first. */
  readonly #agents = new Map<AgentKey, Summary>();
  readonly #reads = new PQueue({ concurrency: 4 });
  /** The agents that wait for a read; and, once that is under way, the news that came meanwhile. */
  readonly #reading = new Map<AgentKey, (Output | Delta | typeof GAP)[] | undefined>();
  #log = new ChangeLog();
  #workers: WorkerWatch | undefined;
  #stopListening: (() => void) | undefined;
  #linger: NodeJS.Timeout | undefined;
  #retry: NodeJS.Timeout | undefined;
  #problem: string | undefined;
  #partial = false;
  #listing = true;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Waits until there is something that a tab with this cursor has not seen. */
  async changes(cursor: string | undefined, signal: AbortSignal): Promise<Changes> {
    this.#start();
    if (cursor === this.#log.cursor) await this.#log.next(POLL_MS, signal);
    if (!this.#stopListening) throw new SafepointError("closed", "The inspector is closed.");
    const since = this.#log.since(cursor);
    const keys = [...("changed" in since ? since.changed : this.#agents.keys())];
    const missed = "missed" in since ? since.missed : 0;
    if (missed > 0)
      this.#options.report(new Error(`An inspector tab fell ${missed} changes behind, and starts afresh.`));
    return {
      cursor: this.#log.cursor,
      whole: "missed" in since,
      missed,
      rows: keys
        .flatMap((key) => this.#agents.get(key)?.row ?? [])
        .map((row) => ({ ...row, unserved: this.#workers?.lacks(row.kind) })),
      gone: keys.filter((key) => !this.#agents.has(key)),
      partial: this.#partial,
      listing: this.#listing,
      problem: this.#problem,
    };
  }

  stop(): void {
    this.#stopListening?.();
    this.#workers?.stop();
    this.#stopListening = this.#problem = undefined;
    clearTimeout(this.#linger);
    clearTimeout(this.#retry);
    for (const each of [this.#reads, this.#reading, this.#agents]) each.clear();
    this.#options.forget();
    this.#log.flush();
    this.#log = new ChangeLog();
  }

  #start(): void {
    clearTimeout(this.#linger);
    this.#linger = setTimeout(() => this.stop(), LINGER_MS).unref();
    if (this.#stopListening) return;
    this.#listing = true;
    this.#workers = new WorkerWatch(this.#options.bus, (kind) => {
      for (const agent of this.#agents.keys()) if (kindOf(agent) === kind) this.#log.touch(agent);
    });
    this.#stopListening = this.#options.bus.observe({
      hear: (agent, news) => this.#hear(agent, news),
      link: (up) => (up ? void this.#scan() : this.#fail(new SafepointError("bus_unreachable", DROPPED))),
    });
    void this.#scan();
  }

  #fail(error: unknown): void {
    if (this.#problem !== undefined) return;
    this.#problem = messageOf(error);
    this.#options.report(error);
    this.#log.touch();
  }

  /** At the start, and after a time in which news was lost. */
  async #scan(): Promise<void> {
    const { bus, maxAgents } = this.#options;
    const log = this.#log;
    clearTimeout(this.#retry);
    try {
      const listed: AgentKey[][] = [];
      for (const kind of await bus.kinds()) listed.push(await bus.list(kind));
      if (log !== this.#log) return;
      if (this.#problem !== undefined) this.#options.forget();
      const all = new Set([...this.#agents.keys(), ...listed.flat()]);
      for (const agent of [...all].slice(0, maxAgents)) this.#read(agent, this.#summaryOf(agent));
      this.#partial = all.size > maxAgents;
      this.#problem = undefined;
      this.#listing = false;
      log.touch();
    } catch (error) {
      if (log !== this.#log) return;
      this.#fail(error);
      clearTimeout(this.#retry);
      this.#retry = setTimeout(() => this.#scan(), RETRY_MS).unref();
    }
  }

  #summaryOf(agent: AgentKey): Summary {
    const summary = this.#agents.get(agent) ?? new Summary(agent);
    this.#agents.delete(agent);
    this.#agents.set(agent, summary);
    this.#log.touch(agent);
    if (this.#agents.size > this.#options.maxAgents) {
      const [quietest = agent] = this.#agents.keys();
      this.#partial = true;
      this.#remove(quietest);
    }
    return summary;
  }

  #remove(agent: AgentKey): void {
    this.#agents.delete(agent);
    this.#reading.delete(agent);
    this.#options.forget(agent);
    this.#log.touch(agent);
  }

  #hear(agent: AgentKey, news: Output | Delta | typeof GAP): void {
    const summary = this.#summaryOf(agent);
    const held = this.#reading.get(agent);
    // Text that streams is not in the journal, so a read cannot undo it.
    if (held && (news === GAP || !["text", "reasoning", "progress"].includes(news.type)))
      return void held.push(news);
    try {
      if (news === GAP || !summary.hear(news)) this.#read(agent, summary);
      if (news !== GAP && news.type === "input") this.#hearReport(news);
    } catch {
      // Anyone who may publish can put anything on a subject. The journal has the truth.
      this.#read(agent, summary);
    }
  }

  /** A child's own outputs do not say that it has reported. */
  #hearReport({ event }: Extract<Output, { type: "input" }>): void {
    if (event.source.type !== "agent" || !event.task || event.task.status === "running") return;
    const child = senderOf(event);
    this.#agents.get(child)?.change({ ended: event.task.status === "completed" ? "done" : "stopped" });
    this.#log.touch(child);
  }

  #read(agent: AgentKey, summary: Summary): void {
    if (this.#reading.has(agent)) return;
    this.#reading.set(agent, undefined);
    const isCurrent = (): boolean => this.#agents.get(agent) === summary;
    void this.#reads.add(async () => {
      if (!isCurrent()) return;
      const held: (Output | Delta | typeof GAP)[] = [];
      this.#reading.set(agent, held);
      let exists = true;
      try {
        const journal = await this.#options.bus.journal(agent);
        exists = journal.at(-1)?.listed ?? false;
        summary.load(await readCommits(journal));
      } catch (error) {
        exists = !hasCode(error, "unknown_kind");
        summary.change({ problem: messageOf(error) });
      }
      if (!isCurrent()) return;
      this.#reading.delete(agent);
      this.#log.touch(agent);
      if (!exists) this.#remove(agent);
      for (const news of held) this.#hear(agent, news);
    });
  }
}
