// Gets a turn's request past a server that refuses it. Each change is tried on a copy of the trajectory, and goes
// into the journal only once the request has passed with it.

import { asSafepointError, blameOf, type ModelError, type SafepointError } from "../../base/error.ts";
import type { Entry } from "../../machines/entry.ts";
import type { OfferedTool } from "../../machines/message.ts";
import { findCulprits, type Suspect, suspectsIn, toolSuspect } from "../../machines/suspects.ts";
import type { Trajectory } from "../../machines/trajectory.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import type { Tool } from "../tools/tool.ts";
import { canShrink, compaction, leastRoom, roomAfter, roughCut } from "./compaction.ts";
import type { Generated } from "./generated.ts";

/** One way to make the request. */
export interface Variant {
  trajectory: Trajectory;
  /** It is one of several that may pass, so its text is not streamed. */
  isTrial?: boolean;
  without?: readonly OfferedTool[];
}

interface Turn {
  tools: readonly Tool[];
  /** The tokens of the instructions and the tools. */
  overhead: number;
  signal: AbortSignal;
  send(variant: Variant): Promise<Generated>;
}

/** A request that has passed, and what that took. */
interface Passed {
  generated: Generated;
  edits: readonly Entry[];
  culprits?: readonly Suspect[];
}

export interface Repaired extends Generated {
  /** The events that the model has not read, and why. */
  refused?: { ids: string[]; reason: string };
}

/** Makes a turn's model call. It first summarises a trajectory that nears the window. */
export async function callWithRepairs(agent: Agent, turn: Turn): Promise<Repaired> {
  const { trajectory, limits } = agent;
  const { overhead, signal } = turn;
  const room = Math.max(limits.contextTokens - overhead, limits.contextTokens / 4);
  let edits: readonly Entry[] = [];
  let passed: Passed | undefined;
  let refusal: SafepointError | undefined;
  try {
    if (canShrink(trajectory, room))
      edits = await compaction(agent, { trajectory, room, signal, mayWait: true });
    passed = { generated: await turn.send({ trajectory: trajectory.with(edits) }), edits };
  } catch (thrown) {
    signal.throwIfAborted();
    refusal = asSafepointError(thrown, "model_failed");
    passed = await new Repair(agent, turn, { refusal, edits, room }).find();
    if (!passed) throw refusal;
  }
  signal.throwIfAborted();
  for (const entry of passed.edits) agent.write({ entry });
  agent.thinking.pendingSummary = undefined;
  const { generated, culprits = [] } = passed;
  if (!refusal || culprits.length === 0) return generated;
  const labels = [...new Set(culprits.map(({ label }) => label))].join(", ");
  emitError(
    agent,
    refusal,
    `The agent goes on without ${labels}, as only then does the model take the request.`,
  );
  return {
    ...generated,
    refused: { ids: culprits.flatMap(({ event }) => event ?? []), reason: refusal.message },
  };
}

/** The search for a change that helps, from the least loss to the most. It goes by trials, and uses an error's words only as a hint. */
class Repair {
  readonly #agent: Agent;
  readonly #turn: Turn;
  readonly #refusal: SafepointError;
  /** The compaction that the refused request had, and the trajectory with it. */
  readonly #edits: readonly Entry[];
  readonly #trajectory: Trajectory;
  readonly #room: number;
  /** The turn before this one failed too. */
  readonly #isRepeat: boolean;

  constructor(
    agent: Agent,
    turn: Turn,
    start: { refusal: SafepointError; edits: readonly Entry[]; room: number },
  ) {
    this.#agent = agent;
    this.#turn = turn;
    this.#refusal = start.refusal;
    this.#edits = start.edits;
    this.#trajectory = agent.trajectory.with(start.edits);
    this.#room = start.room;
    const last = agent.trajectory.entries.findLast(({ type }) => type === "assistant" || type === "failure");
    this.#isRepeat = last?.type === "failure";
  }

  async find(): Promise<Passed | undefined> {
    const { code, message } = this.#refusal;
    const blame = blameOf(this.#refusal);
    const { mayPass }: Partial<ModelError> = this.#refusal;
    if (blame === "settings" || blame === "server" || mayPass) return undefined;
    const { native, oldImages, freshImages, oldTexts, freshTexts } = suspectsIn(this.#trajectory.entries);
    const images = [...oldImages, ...freshImages];
    const isRepeat = this.#isRepeat;

    if (code === "model_overflow")
      return (
        (await this.#setAside(oldImages)) ??
        (await this.#shorten(freshImages.length > 0)) ??
        this.#setAside(images)
      );
    // A server may also break on a request, drop a large one, or get no reply to it. But an outage looks the same,
    // so text is given up only once two turns have failed, with a model that tells a passing fault from others.
    if (
      code === "model_failed" ||
      (code === "model_unreachable" && /EPIPE|ECONNRESET|other side/.test(message))
    ) {
      const isLikely = isRepeat || blame === "content";
      if (!isLikely) return /image/i.test(message) ? this.#setAside(images) : undefined;
      const helped = (await this.#setAside(images)) ?? (await this.#shorten(true));
      return (
        helped ??
        (isRepeat && mayPass === false ? this.#setAside([...freshImages, ...freshTexts]) : undefined)
      );
    }
    // A firewall answers 403 to a text that it dislikes.
    if (code !== "model_rejected" && !(code === "model_auth" && isRepeat)) return undefined;

    const fresh = [...freshImages, ...freshTexts];
    const tools = this.#turn.tools.map(toolSuspect);
    // Without its tools a model may write a reply that a filter lets through, which does not make them the cause.
    const all = [
      ...native,
      ...oldImages,
      ...(isRepeat ? oldTexts : []),
      ...fresh,
      ...(blame && !isRepeat ? [] : tools),
    ];
    const search = async (): Promise<Passed | undefined> =>
      (await this.#setAside(fresh)) ?? (all.length > fresh.length ? this.#setAside(all) : undefined);
    if (blame === "content") return search();
    return (
      (await this.#setAside(tools.filter(({ tool }) => new RegExp(`\\b${tool?.name}\\b`).test(message)))) ??
      (await this.#setAside([...native, ...oldImages])) ??
      (await this.#shorten(true)) ??
      search()
    );
  }

  #setAside(suspects: readonly Suspect[]): Promise<Passed | undefined> {
    const { code, message } = this.#refusal;
    return findCulprits(suspects, async (culprits) => {
      const omitted = culprits.flatMap(({ omissions = [] }) => omissions);
      const edits: Entry[] = omitted.length > 0 ? [{ type: "failure", code, message, omitted }] : [];
      const passed = await this.#try(edits, {
        isTrial: true,
        without: culprits.flatMap(({ tool }) => tool ?? []),
      });
      return passed && { ...passed, culprits };
    });
  }

  /** Compacts further and further. If length may not be the cause, a rough cut shows that first, at no cost in summaries. */
  async #shorten(inDoubt: boolean): Promise<Passed | undefined> {
    const { signal, overhead } = this.#turn;
    let trajectory = this.#trajectory;
    const least = leastRoom(trajectory);
    if (!canShrink(trajectory, least)) return undefined;
    if (inDoubt) {
      const cut = roughCut(trajectory);
      if (cut.length === 0 || !(await this.#try(cut, { isTrial: true }))) return undefined;
      const unchanged = await this.#try([]);
      if (unchanged) return unchanged;
    }
    const edits: Entry[] = [];
    let room = roomAfter(trajectory, { room: this.#room, least, refusal: this.#refusal, overhead });
    for (;;) {
      const more = await compaction(this.#agent, { trajectory, room, signal, mayWait: false }).catch(
        this.#ifRefused,
      );
      if (!more) return undefined;
      edits.push(...more);
      trajectory = trajectory.with(more);
      const passed = more.length > 0 && (await this.#try(edits));
      if (passed) return passed;
      if (room <= least || !canShrink(trajectory, least)) return undefined;
      room = roomAfter(trajectory, { room, least });
    }
  }

  async #try(
    edits: readonly Entry[],
    options: Omit<Variant, "trajectory"> = {},
  ): Promise<Passed | undefined> {
    const variant = { ...options, trajectory: this.#trajectory.with(edits) };
    const generated = await this.#turn.send(variant).catch(this.#ifRefused);
    return generated && { generated, edits: [...this.#edits, ...edits] };
  }

  /** Any other failure says nothing about the change, and ends the turn. */
  readonly #ifRefused = (thrown: unknown): undefined => {
    this.#turn.signal.throwIfAborted();
    const { code, mayPass, blames }: Partial<ModelError> = asSafepointError(thrown, "model_failed");
    if (mayPass || blames === "server") throw thrown;
    if (code === this.#refusal.code || code === "model_rejected" || code === "model_overflow")
      return undefined;
    throw thrown;
  };
}
