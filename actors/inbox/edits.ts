import { z } from "zod";
import { hasCode, messageOf } from "../../base/error.ts";
import { NEWEST_FORMAT, readRecord } from "../../base/format.ts";
import type { Command } from "../../bus/command.ts";
import { type Past, readOn, readPast, unknownEvent } from "../../bus/conversation.ts";
import { problemWithMetadata } from "../../machines/metadata-check.ts";
import type { Outcome } from "../../machines/output.ts";
import { holdsEvent } from "../../machines/rewind/cut.ts";
import { copyOf, rewindEvent } from "../../machines/rewind/rewind-event.ts";
import { type Seed, seedSchema } from "../../machines/rewind/seed.ts";
import type { Agent } from "../agent/agent.ts";
import { ensureCreated } from "../agent/agent.ts";

type Edit = Extract<Command, { command: "rewind" | "seed" }>;

/** What has been read for the command at the inbox's cursor. */
interface Read {
  past?: Past;
  seed?: Seed;
  refusal?: string;
}

export const EXISTS = "That agent exists. Choose a new name, or delete the agent first.";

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
        if (past) return { past: await readOn(bus, key, { past, through }) };
        const bytes = isHeld ? 0 : limits.queueBytes;
        return { past: await readPast(bus, key, { through, before, bytes }) };
      });
    }
    const conversation = { entries: trajectory.entries, queue: context().queue, outputs: past.outputs };
    send(rewindEvent(conversation, { before, from: past.from }));
    return { status: "answered", text: "" };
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
          return {
            seed: readRecord(
              seedSchema.extend({ v: z.literal(NEWEST_FORMAT) }),
              JSON.parse(Buffer.from(bytes).toString()),
            ),
          };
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
        if (hasCode(error, "invalid_request")) return { refusal: error.message };
        throw error;
      });
      this.#isReading = false;
      inbox.resume();
    });
    return "pending";
  }
}
