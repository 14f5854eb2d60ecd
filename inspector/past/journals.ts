import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { AgentKey } from "../../base/address.ts";
import type { BusConnection } from "../../bus/bus.ts";
import type { Output } from "../../machines/output.ts";
import { type Commit, readCommits } from "../commit.ts";
import { Timeline } from "./timeline.ts";

/** How many stored outputs are read from before the journal's snapshot. */
const EARLIER_OUTPUTS = 5000;
const PAGE = 250;

/** The agents whose past stays in memory. */
const KEPT = 8;

/** An agent's past. Its first steps are made from stored outputs, and the last are its `commits`, one each. */
export interface JournalHistory {
  commits: Commit[];
  timeline: Timeline;
  outputs: Output[];
  /** The `seq` of the last inbox message that the agent has read. */
  cursor: number;
}

interface Followed extends JournalHistory {
  position: number;
}

const empty = (): Followed => ({
  commits: [],
  timeline: new Timeline(),
  position: 0,
  cursor: 0,
  outputs: [],
});

/** Follows the journals of the agents that are being looked at, and reads each entry once. */
export class Journals {
  readonly #bus: BusConnection;
  readonly #reads = new Map<AgentKey, Promise<Followed>>();

  constructor(bus: BusConnection) {
    this.#bus = bus;
  }

  read(agent: AgentKey): Promise<JournalHistory> {
    const before = this.#reads.get(agent)?.catch(empty) ?? Promise.resolve(empty());
    const read = before.then((known) => this.#follow(agent, known));
    this.#reads.delete(agent);
    this.#reads.set(agent, read);
    for (const old of [...this.#reads.keys()].slice(0, -KEPT)) this.#reads.delete(old);
    return read;
  }

  /** A position means nothing in a journal that has been erased, or on a server with a new store. */
  forget(agent?: AgentKey): void {
    if (agent) this.#reads.delete(agent);
    else this.#reads.clear();
  }

  async #follow(agent: AgentKey, known: Followed): Promise<Followed> {
    const { entries, position } = await this.#bus.journalAfter(agent, known.position);
    // A deleted agent's outputs may not have been erased yet, and must not be shown.
    if (entries.at(-1)?.listed === false) return empty();
    const commits = await readCommits(entries);
    const [first] = commits;
    const followed = first && entries[0]?.snapshot ? await this.#before(agent, first, known) : known;
    for (const commit of commits) {
      if (followed.commits.push(commit) % PAGE === 0) await yieldToEventLoop();
      followed.timeline.add(commit);
      for (const output of commit.outputs) followed.outputs.push(output);
    }
    followed.position = position;
    followed.cursor = entries.at(-1)?.cursor ?? followed.cursor;
    return followed;
  }

  async #before(agent: AgentKey, snapshot: Commit, known: JournalHistory): Promise<Followed> {
    const last = snapshot.seq - snapshot.outputs.length;
    // Ask the store for its oldest output, since a delete or retention may have removed some.
    const [oldest] = await this.#bus.outputs(agent, { after: Math.max(last - EARLIER_OUTPUTS, 0), limit: 1 });
    const start = oldest?.seq ?? last + 1;
    const kept = known.outputs.filter(({ seq }) => seq >= start && seq <= last);
    const outputs = kept[0]?.seq === start ? kept : [];
    for (let after = outputs.at(-1)?.seq ?? start - 1; after < last; ) {
      const page = await this.#bus.outputs(agent, { after, limit: Math.min(PAGE, last - after) });
      outputs.push(...page.filter(({ seq }) => seq <= last));
      after = page.at(-1)?.seq ?? last;
    }
    const timeline = new Timeline();
    // A step that a page may be showing stays a step.
    const ends = new Set(known.timeline.steps.map(({ seq }) => seq));
    let group: Output[] = [];
    for (const [index, output] of outputs.entries()) {
      group.push(output);
      if (outputs[index + 1]?.at === output.at && !ends.has(output.seq)) continue;
      timeline.add({ at: output.at, seq: output.seq, outputs: group });
      group = [];
    }
    return { ...empty(), timeline, outputs };
  }
}
