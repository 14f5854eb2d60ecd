import { messageOf, SafepointError } from "../../base/error.ts";
import { readRecord } from "../../base/format.ts";
import type { Command } from "../../bus/command.ts";
import { isOfConversation, type Past, readPast, unknownEvent } from "../../bus/conversation.ts";
import { AGENT_MESSAGE_ID } from "../../bus/envelope.ts";
import { problemWithMetadata } from "../../machines/metadata-check.ts";
import type { Outcome, Output, OutputBody } from "../../machines/output.ts";
import { cutAt, holdsEvent } from "../../machines/rewind/cut.ts";
import { type Seed, seedSchema } from "../../machines/rewind/seed.ts";
import type { Agent } from "../agent/agent.ts";
import { ensureCreated } from "../agent/agent.ts";

type Edit = Extract<Command, { command: "rewind" | "seed" }>;

/** What has been read for the command at the inbox's cursor. */
interface Read {
  past?: Past & { through: number };
  seed?: Seed;
  refusal?: string;
}

export const EXISTS = "That agent exists. Choose a new name, or delete the agent first.";

/** The copy keeps its time, and gets a new `seq`. */
const copyOf = ({ v: _, seq: __, ...output }: Output): OutputBody => ({ ...output, copied: true });

/** Whether its sender may repeat it by accident, as a webhook or an outbox does. */
const isRedelivered = ({ id, event }: Extract<Output, { type: "input" }>): boolean =>
  event.channel !== undefined || event.timer !== undefined || id.startsWith(AGENT_MESSAGE_ID);

/**
 * Carries out `rewind` and `seed`, which must first read from the store. The inbox waits meanwhile, and then gives the
 * command again. All that it changes is one journal entry, so after a crash it is either done or still in the inbox.
 */
export class Edits {
  readonly #agent: Agent;
  #read: Read = {};
  #isReading = false;

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  get isReading(): boolean {
    return this.#isReading;
  }

  /** Whether a rewind to this event is sure to succeed, so that the work can be halted before anything is read. */
  holds(id: string): boolean {
    const { trajectory, context } = this.#agent;
    return holdsEvent({ entries: trajectory.entries, queue: context().queue }, id);
  }

  take(id: string, edit: Edit): "pending" | undefined {
    const refusal = this.#agent.journal.damage ?? this.#read.refusal;
    const outcome = refusal
      ? ({ status: "rejected", text: refusal } as const)
      : edit.command === "seed"
        ? this.#seed(edit.blobs)
        : this.#rewind(edit.before);
    if (outcome === "pending") return outcome;
    this.#read = {};
    this.#agent.write({ output: { type: "settled", id, ...outcome } });
    return undefined;
  }

  #rewind(before: string): Outcome | "pending" {
    const { bus, key, journal, trajectory, context, limits, restored, send } = this.#agent;
    const { past } = this.#read;
    const isHeld = this.holds(before);
    if (past ? past.from === undefined : !isHeld && !restored.seen.mayHaveHad(before))
      return { status: "rejected", text: unknownEvent(before).message };
    if (past || isHeld) send({ type: "cancel", mode: "halt" });
    if (past?.from === undefined || past.through < journal.seq) {
      return this.#wait(async () => {
        const through = journal.seq;
        await journal.flush();
        if (past) return { past: await this.#readOn(past, through) };
        const bytes = isHeld ? 0 : limits.queueBytes;
        return { past: { ...(await readPast(bus, key, { through, before, bytes })), through } };
      });
    }
    const { from, outputs } = past;
    const { entries, kept, calls } = cutAt(
      { entries: trajectory.entries, queue: context().queue, outputs },
      from,
    );
    const changed = entries.findIndex((entry, index) => entry !== trajectory.entries[index]);
    const keep = changed < 0 ? entries.length : changed;
    const ids = outputs.flatMap((output) => {
      if (output.type !== "input" || output.dropped || output.seq < from) return [];
      return output.id === before || !isRedelivered(output) ? output.id : [];
    });
    send({
      type: "rewind",
      calls: [...calls],
      entries: [{ type: "rewind", keep }, ...entries.slice(keep)],
      outputs: [{ type: "rewind", before, from, ids }, ...kept.map(copyOf)],
    });
    return { status: "answered", text: "" };
  }

  /** Adds what the agent has put out since it last read, such as the ends of the halted calls. */
  async #readOn(past: NonNullable<Read["past"]>, through: number): Promise<NonNullable<Read["past"]>> {
    const { bus, key } = this.#agent;
    const outputs = [...past.outputs];
    for (let after = past.through; after < through; ) {
      const page = await bus.outputs(key, { after, limit: Math.min(through - after, 64) });
      outputs.push(...page.filter(isOfConversation));
      after = page.at(-1)?.seq ?? through;
    }
    return { ...past, outputs, through };
  }

  #seed([blob = ""]: readonly string[]): Outcome | "pending" {
    const agent = this.#agent;
    const { bus, key, context, write } = agent;
    const { seed } = this.#read;
    if (context().created || context().parent) return { status: "rejected", text: EXISTS };
    if (!seed) {
      return this.#wait(async () => {
        const bytes = await bus.getBlob(key, blob);
        if (!bytes)
          return { refusal: "The conversation was removed before the agent could read it. Try again." };
        try {
          return { seed: readRecord(seedSchema, JSON.parse(Buffer.from(bytes).toString())) };
        } catch (error) {
          return { refusal: messageOf(error) };
        }
      });
    }
    const check = {
      patch: seed.metadata,
      bytes: agent.limits.metadataBytes,
      schema: agent.definition.metadata,
    };
    const problem = problemWithMetadata(context(), check);
    if (problem) return { status: "rejected", text: `Bad request. metadata: ${problem}` };
    for (const entry of seed.entries) write({ entry });
    for (const output of seed.outputs) write({ output: copyOf(output) });
    agent.send({ type: "metadata", patch: seed.metadata });
    ensureCreated(agent);
    return { status: "answered", text: "" };
  }

  /** A failure of the bus stops the agent, and its next owner starts again. */
  #wait(read: () => Promise<Read>): "pending" {
    const { jobs, inbox } = this.#agent;
    this.#isReading = true;
    jobs.start("edit", async () => {
      this.#read = await read().catch((error: unknown) => {
        if (error instanceof SafepointError && error.code === "invalid_request")
          return { refusal: error.message };
        throw error;
      });
      this.#isReading = false;
      inbox.resume();
    });
    return "pending";
  }
}
