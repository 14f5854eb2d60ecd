/** A stream counts as shared for this long after another writer was seen. */
const SHARED_MS = 600_000;

/** Tells from the gaps between its receipts whether this connection is the only one that writes to a stream. */
export class SoleWriter {
  readonly #streams = new Map<string, { seq: number; sharedUntil: number }>();

  note(stream: string, seq: number): void {
    const known = this.#streams.get(stream);
    if (!known) return void this.#streams.set(stream, { seq, sharedUntil: 0 });
    if (seq !== known.seq + 1) known.sharedUntil = performance.now() + SHARED_MS;
    known.seq = seq;
  }

  of(stream: string): boolean {
    return (this.#streams.get(stream)?.sharedUntil ?? Infinity) < performance.now();
  }
}
