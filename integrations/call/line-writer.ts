import type { Json, PluginHost } from "../../actors/index.ts";
import type { Checkpoint } from "../../machines/call/context.ts";
import { asJson, CHECKPOINTS } from "./protocol.ts";

/**
 * Holds speech back until the checkpoint that tells of it is stored. So after a crash the next worker knows all that
 * may have been heard, and nothing is said twice. What comes during one write shares the next.
 */
export class LineWriter {
  readonly #host: Pick<PluginHost, "shared" | "report">;
  readonly #callId: string;
  #checkpoint: Json | undefined;
  #unsent: (() => void)[] = [];
  #written: Promise<unknown> = Promise.resolve();

  constructor(host: PluginHost, callId: string) {
    this.#host = host;
    this.#callId = callId;
  }

  store(checkpoint: Checkpoint & { after: string | undefined }): void {
    this.#checkpoint = asJson(checkpoint);
    this.#schedule();
  }

  send(write: () => void): void {
    this.#unsent.push(write);
    this.#schedule();
  }

  /** The carrier has dropped the utterance, and would take the rest of it for a new one. */
  dropUnsent(): void {
    this.#unsent.length = 0;
  }

  /** Later checkpoints wait for this work too. It must not reject. */
  after(work: Promise<unknown>): void {
    this.#written = Promise.all([this.#written, work]);
  }

  async settled(): Promise<void> {
    await this.#written;
  }

  #schedule(): void {
    this.#written = this.#written.then(async () => {
      const checkpoint = this.#checkpoint;
      const writes = [...this.#unsent];
      this.#checkpoint = undefined;
      // If that fails, silence would do more harm than the small risk of a repeat.
      if (checkpoint)
        await this.#host.shared.set(CHECKPOINTS, this.#callId, checkpoint).catch(this.#host.report);
      for (const write of writes) if (this.#unsent[0] === write) this.#unsent.shift()?.();
    });
  }
}
