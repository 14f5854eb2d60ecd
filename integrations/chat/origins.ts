// Which threads an agent's words belong to. Each event, call and timer has the threads that it came of, and hands them on.

import { z } from "zod";
import type { Address, AgentEvent, PluginAgent } from "../../actors/index.ts";
import { timers } from "../../plugins/timers/index.ts";

export const threadsSchema = z.array(z.string());
export type Threads = z.infer<typeof threadsSchema>;

/** Where words go that nobody asked for: the thread in which the user last wrote, or else the first. */
const HOME = "home";
/** The user's last direct chat. */
const PRIVATE = "private";
/** The threads of the late results that this turn has read. */
const WOKEN = "woken";

/** The sources of the agent's own events. Any other is a party that gets its reply elsewhere. */
const OWN_SOURCES = new Set(["timer", "system", "plugin"]);

/** Whether `id` is that of the call, or of a message or a sub-agent that the call has made. */
const isOfCall = (id: string, call: string): boolean =>
  id.startsWith(call) && !/\w/.test(id.charAt(call.length));

export class Origins {
  readonly #agent: PluginAgent<Threads>;

  constructor(agent: PluginAgent<Threads>) {
    this.#agent = agent;
  }

  /** Whether any thread has written to the agent. Until then nothing is stored. */
  get hasThread(): boolean {
    return this.#get(HOME) !== undefined;
  }

  /** Notes a message from a thread. */
  meet(thread: string, { source }: AgentEvent): void {
    if (!this.hasThread) this.#claimTimers([]);
    if (!this.hasThread || source.type === "user") this.#put(HOME, [thread]);
    if (source.type === "user" && source.direct) this.#put(PRIVATE, [thread]);
  }

  /** Notes an event that the model is to answer. */
  open(event: AgentEvent, thread: string | undefined): void {
    const threads = thread ? [thread] : this.#inherited(event);
    if (threads.length > 0) this.#put(`event:${event.id}`, threads);
  }

  /** Forgets an event, and gives its threads. */
  settle(id: string): Threads {
    const threads = this.#get(`event:${id}`) ?? [];
    this.#agent.records.delete(`event:${id}`);
    return threads;
  }

  startCall(id: string, turn: { answers?: string[] | undefined }): void {
    if (!this.#get(`call:${id}`)) this.#put(`call:${id}`, this.ofTurn(turn));
    this.#claimTimers(this.#get(HOME) ?? []);
  }

  endCall(id: string): void {
    this.#claimTimers(this.#ofCall(id));
  }

  /** Notes the late results that the model is about to read, and forgets the calls and timers that are over. */
  read(events: readonly AgentEvent[]): void {
    const late = events.flatMap(({ call }) => (call ? [this.#ofCall(call.id)] : []));
    if (late.length > 0) this.#put(WOKEN, [...new Set([this.#get(WOKEN) ?? [], ...late].flat())]);
    const { calls, tasks } = this.#agent.status();
    const waiting = this.#agent.waitingEvents().flatMap(({ call }) => call ?? []);
    const live = [...calls, ...tasks, ...waiting].map(({ id }) => id);
    const set = new Set(this.#timerIds());
    for (const { id } of this.#agent.records.list()) {
      const isOver = id.startsWith("call:")
        ? !live.some((each) => isOfCall(`call:${each}`, id))
        : id.startsWith("timer:") && !set.has(id);
      if (isOver) this.#agent.records.delete(id);
    }
  }

  /** Forgets the turn, and gives the threads of its late results. */
  endTurn(): Threads {
    const threads = this.#get(WOKEN) ?? [];
    this.#agent.records.delete(WOKEN);
    return threads;
  }

  ofTurn({ answers = [] }: { answers?: string[] | undefined }): Threads {
    if (answers.length === 0) return this.#get(WOKEN) ?? this.#get(HOME) ?? [];
    return [...new Set(answers.flatMap((id) => this.#get(`event:${id}`) ?? []))];
  }

  /** The one thread for a call's message or approval. If the work is not a thread's, only the user may see it. */
  forPerson(id: string, subAgent: Address | undefined): string | undefined {
    const call = subAgent ? subAgent.name.slice(this.#agent.address.name.length + 1) : id;
    return this.#ofCall(call).at(-1) ?? this.#get(PRIVATE)?.[0];
  }

  #inherited({ task, timer, source, channel }: AgentEvent): Threads {
    if (task) return this.#ofCall(task.id);
    if (channel !== undefined || !OWN_SOURCES.has(source.type)) return [];
    return (timer === undefined ? undefined : this.#get(`timer:${timer}`)) ?? this.#get(HOME) ?? [];
  }

  #ofCall(id: string): Threads {
    const made = () => this.#agent.records.list().find((each) => isOfCall(`call:${id}`, each.id))?.data;
    return this.#get(`call:${id}`) ?? made() ?? [];
  }

  /** Gives these threads to each timer that is new since the last look. */
  #claimTimers(threads: Threads): void {
    for (const id of this.#timerIds()) if (!this.#get(id)) this.#put(id, threads);
  }

  #timerIds(): string[] {
    return this.#agent
      .for(timers)
      .records.list()
      .flatMap(({ id, data }) => (data.declared ? [] : id));
  }

  #get(id: string): Threads | undefined {
    return this.#agent.records.get(id)?.data;
  }

  #put(id: string, data: Threads): void {
    if (this.#get(id)?.join() !== data.join()) this.#agent.records.put({ id, data });
  }
}
