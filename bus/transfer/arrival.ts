import type { AgentKey } from "../../base/address.ts";
import { blobName } from "../../base/attachment.ts";
import { SafepointError } from "../../base/error.ts";
import type { StoredRecord } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import { arrivedId, arrivedOutput, arrivedSnapshot, reservation } from "../../machines/journal/transfer.ts";
import type { BusConnection, BusMessage, Lease, SharedValues } from "../bus.ts";
import { idOf, unreadMessages } from "../bus.ts";
import type { Command } from "../command.ts";
import { unpackMessage } from "../format.ts";
import type { BusHolder } from "./export.ts";
import { itemsIn } from "./spool.ts";
import type { Staged } from "./staging.ts";
import { standingIn } from "./standing.ts";

export interface ArrivalOptions {
  holder: BusHolder;
  /** Lets plugins fit their records to this bus, and write what it must have of them. It may run more than once. */
  adoptRecords(agent: AgentKey, records: StoredRecord[], shared: SharedValues): Promise<StoredRecord[]>;
}

/** It has a worker load the agent, resume its work and set its alarm. */
const wakeFor = ({ digest }: Staged): BusMessage => ({
  lane: "control",
  id: `import:${digest}`,
  body: Buffer.from(JSON.stringify({ command: "wake", at: 0 } satisfies Command)),
});

/**
 * Writes one staged agent to a bus. A reservation in its journal keeps workers off until `commit` replaces that.
 * Each step between the two looks at what is there, so after a crash it goes on from where it stopped.
 */
export class Arrival {
  readonly #staged: Staged;
  readonly #options: ArrivalOptions;
  readonly #places = new Map<number, number>();
  #held: Lease | undefined;
  #eviction: SafepointError | undefined;
  #cursor = 0;
  #shift = 0;

  constructor(staged: Staged, options: ArrivalOptions) {
    this.#staged = staged;
    this.#options = options;
  }

  async reserve(): Promise<void> {
    const { agent, digest, state, pages } = this.#staged;
    await this.#bus.claim(agent, (lease) => {
      this.#held = lease;
      return {
        notify() {},
        answer: async () => undefined,
        evict: (reason) => {
          this.#eviction = reason;
          lease.release();
        },
      };
    });
    const standing = await standingIn(await this.#lease.load(), this.#bus, this.#staged);
    if (standing.is !== "free") throw this.#overtaken();
    const { seq, children } = await state();
    const first = (await pages.output[0]?.())?.[0]?.seq ?? seq + 1;
    this.#cursor = standing.cursor;
    this.#shift = Math.max(standing.seq + 1 - first, 0);
    await this.#lease.append(reservation({ ...standing, digest }, children));
  }

  async fill(): Promise<void> {
    await this.#putFiles();
    await this.#putOutputs();
    await this.#putUnread();
  }

  async commit(): Promise<void> {
    const { agent, digest, state, pages } = this.#staged;
    const exported = await state();
    const chores = await this.#options.adoptRecords(agent, exported.context.chores, this.#bus.shared);
    const entries: Entry[] = [];
    for await (const entry of itemsIn(pages.entry)) entries.push(entry);
    const placement = { digest, shift: this.#shift, cursor: this.#cursor, places: this.#places };
    await this.#lease.append(
      arrivedSnapshot({ ...exported, context: { ...exported.context, chores } }, entries, placement),
    );
  }

  release(): void {
    this.#held?.release();
  }

  get #bus(): BusConnection {
    if (this.#eviction) throw this.#overtaken();
    return this.#options.holder.bus;
  }

  get #lease(): Lease {
    if (!this.#bus || !this.#held) throw this.#overtaken();
    return this.#held;
  }

  #overtaken(): SafepointError {
    const problem = `A worker or another import has taken ${this.#staged.agent} meanwhile. Import it again.`;
    return new SafepointError("fenced", problem, { cause: this.#eviction });
  }

  async #putFiles(): Promise<void> {
    const { agent, pages } = this.#staged;
    let bytes = Buffer.alloc(0);
    for await (const { size, offset, base64 } of itemsIn(pages.file)) {
      if (offset === 0) bytes = Buffer.alloc(size);
      if (offset + bytes.write(base64, offset, "base64") === size)
        await this.#bus.putBlob(agent, bytes, { waits: true });
    }
  }

  async #putOutputs(): Promise<void> {
    const { agent, digest, pages } = this.#staged;
    const stored = await this.#bus.lastOutput(agent);
    for (const page of pages.output) {
      const outputs = (await page()).map((output) => arrivedOutput(output, { digest, shift: this.#shift }));
      await this.#lease.emit(outputs.filter(({ seq }) => seq > stored));
    }
  }

  /** Nobody reads the inbox of a reserved agent, so what an earlier attempt has put there is still there. */
  async #putUnread(): Promise<void> {
    const { agent, pages } = this.#staged;
    const nameOf = ({ lane, id = "", body }: BusMessage): string =>
      `${lane} ${blobName(body)} ${arrivedId(id, this.#staged)}`;
    const waiting = new Map<string, number[]>();
    const inbox = { read: (after: number) => this.#bus.messages(agent, after) };
    for await (const message of unreadMessages(inbox, this.#cursor)) {
      const name = nameOf({ ...message, id: idOf(message) });
      waiting.set(name, [...(waiting.get(name) ?? []), message.seq]);
    }
    const put = async (message: BusMessage): Promise<number> =>
      waiting.get(nameOf(message))?.shift() ?? this.#bus.publish(agent, message, { mayWait: true });
    for await (const unread of itemsIn(pages.unread)) {
      const message = unpackMessage(unread.message);
      this.#places.set(
        unread.seq,
        await put({ ...message, id: message.id && arrivedId(message.id, this.#staged) }),
      );
    }
    await put(wakeFor(this.#staged));
  }
}
