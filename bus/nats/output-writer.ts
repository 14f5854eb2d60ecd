import type { AgentKey } from "../../base/address.ts";
import { clip } from "../../base/text.ts";
import { type Delta, isOutput, type Output } from "../../machines/output.ts";
import { putBlob } from "./blobs.ts";
import { encodeJson, type StoredMsg } from "./encoding.ts";
import { tryAgain } from "./errors.ts";
import { placeOf } from "./outputs.ts";
import { notify } from "./owner-line.ts";
import type { Place, Streams } from "./streams.ts";

const CLIPPED_CHARS = 2000;

/** The most that is sent without waiting for a receipt. */
const BURST = { updates: 64, bytes: 2 ** 20 };

type Encoded = { seq: number; body: Uint8Array; isClipped?: true };

const isEncoded = (update: Encoded | Delta): update is Encoded => "body" in update;

/** A listener reads a clipped output from the store, so it must not hear a later one while that may still be refused. */
function fitInBurst(updates: readonly (Encoded | Delta)[]): boolean {
  const outputs = updates.filter(isEncoded);
  const bytes = outputs.reduce((sum, { body }) => sum + body.length, 0);
  return bytes <= BURST.bytes && !outputs.some(({ isClipped }) => isClipped);
}

/** The newest message of an agent's outputs: its place in the stream, and its own `seq`. */
interface End {
  position: number;
  seq: number;
}

/**
 * Stores an agent's outputs, each on condition that it follows the one before. So their `seq` only rises, as readers
 * assume, even if a frozen owner resumes and sends old ones after the duplicate window.
 *
 * That condition names the earlier output's place, which only its receipt tells. A stream's only writer need not wait
 * for that: it sends a burst, in which each further output names the id that the whole stream must end with. If one
 * is refused, so are all behind it.
 */
export class OutputWriter {
  readonly #streams: Streams;
  readonly #place: Place;
  #end: End | undefined;
  #sending: Promise<void> | undefined;

  constructor(streams: Streams, agent: AgentKey) {
    this.#streams = streams;
    this.#place = placeOf(streams, agent);
  }

  /** Each delta keeps its place among the outputs. */
  async emit(updates: readonly (Output | Delta)[]): Promise<void> {
    if (updates.find(isOutput)?.seq === 1) this.#end ??= { position: 0, seq: 0 };
    for (let start = 0; start < updates.length; start += BURST.updates) {
      const unsent: (Encoded | Delta)[] = [];
      for (const each of updates.slice(start, start + BURST.updates))
        unsent.push(isOutput(each) ? await this.#encode(each) : each);
      this.#sending = this.#sendAll(unsent);
      await this.#sending;
    }
  }

  /** Resolves once each output that a listener may have heard is stored, or has been given up. */
  async settled(): Promise<void> {
    await this.#sending?.catch(() => {});
  }

  emitDelta(delta: Delta): void {
    const streams = this.#streams;
    const body = encodeJson(delta);
    if (body.length <= streams.largestBody)
      notify(streams, streams.layout.wire("delta", this.#place.agent), body);
  }

  async #sendAll(unsent: (Encoded | Delta)[]): Promise<void> {
    while (unsent.length > 0)
      await this.#streams.persist(`store a message on ${this.#place.subject}`, () => this.#sendSome(unsent));
  }

  /** One attempt. It takes what has gone out of `unsent`. */
  async #sendSome(unsent: (Encoded | Delta)[]): Promise<void> {
    const [streams, place] = [this.#streams, this.#place];
    for (; unsent[0] && !isEncoded(unsent[0]); unsent.shift()) this.emitDelta(unsent[0]);
    const [first] = unsent;
    if (!first || !isEncoded(first)) return;
    const end = this.#end ?? (await this.#findEnd());
    this.#end = end;
    if (first.seq <= end.seq) return void unsent.shift();

    this.#end = undefined;
    const burst = unsent.splice(0, fitInBurst(unsent) && streams.mayChain(place) ? unsent.length : 1);
    const outputs = burst.filter(isEncoded);
    const id = (seq: number): string => `${place.agent}:${seq}`;
    const opening = streams.publishAfter(place, first.body, { after: end.position, id: id(first.seq) });
    const receipts = [opening];
    let previous = first;
    for (const each of burst.slice(1)) {
      if (!isEncoded(each)) this.emitDelta(each);
      else {
        const about = { "Nats-Msg-Id": id(each.seq), "Nats-Expected-Last-Msg-Id": id(previous.seq) };
        // Whatever went wrong shows again when it opens the next burst.
        receipts.push(streams.publishOnce(place, each.body, about).catch(() => undefined));
        previous = each;
      }
    }
    try {
      for (const receipt of await Promise.all(receipts)) {
        if (!receipt?.seq) break;
        this.#end = { position: receipt.seq, seq: (outputs.shift() as Encoded).seq };
      }
      if (!this.#end) throw tryAgain();
    } finally {
      unsent.unshift(...outputs);
    }
  }

  async #encode(output: Output): Promise<Encoded> {
    const { seq } = output;
    const body = encodeJson(output);
    if (body.length <= this.#streams.largestStored) return { seq, body };
    const short = Object.entries(output).flatMap(([key, value]) => {
      if (typeof value === "string") return [[key, clip(value, CLIPPED_CHARS)]];
      return typeof value === "object" ? [] : [[key, value]];
    });
    const blob = await putBlob(this.#streams, this.#place.agent, body, { overflow: true });
    return { seq, body: encodeJson({ ...Object.fromEntries(short), blob }), isClipped: true };
  }

  async #findEnd(): Promise<End> {
    const last = await this.#streams.last(this.#place);
    let seq = last ? this.#seqIn(last) : 0;
    if (seq === undefined)
      for await (const message of this.#streams.messages(this.#place)) seq = this.#seqIn(message) ?? seq;
    return { position: last?.seq ?? 0, seq: seq ?? 0 };
  }

  /** By its id, which a stray message on the subject does not have. */
  #seqIn({ header }: StoredMsg): number | undefined {
    const [id, prefix] = [header.get("Nats-Msg-Id"), `${this.#place.agent}:`];
    return id.startsWith(prefix) ? Number.parseInt(id.slice(prefix.length), 10) : undefined;
  }
}
