import type { AgentKey } from "../../base/address.ts";
import { clip } from "../../base/text.ts";
import type { Output } from "../../machines/output.ts";
import { getBlob, putBlob } from "./blobs.ts";
import { decodeJson, encodeJson, type StoredMsg } from "./encoding.ts";
import { tryAgain } from "./errors.ts";
import type { Place, Streams } from "./streams.ts";

/** An output that does not fit in a message is sent clipped, and `blob` names the whole. */
type WireOutput = Output & { blob?: string };

const CLIPPED_CHARS = 2000;

const placeOf = (streams: Streams, agent: AgentKey): Place => ({
  store: "outputs",
  agent,
  subject: streams.layout.wire("output", agent),
});

export function readOutput(bytes: Uint8Array): WireOutput | undefined {
  const output = decodeJson(bytes) as WireOutput | undefined;
  return typeof output?.seq === "number" ? output : undefined;
}

async function bodyOf(streams: Streams, agent: AgentKey, output: Output): Promise<Uint8Array> {
  const body = encodeJson(output);
  if (body.length <= streams.largestStored) return body;
  const short = Object.entries(output).flatMap(([key, value]) => {
    if (typeof value === "string") return [[key, clip(value, CLIPPED_CHARS)]];
    return typeof value === "object" ? [] : [[key, value]];
  });
  return encodeJson({
    ...Object.fromEntries(short),
    blob: await putBlob(streams, agent, body, { overflow: true }),
  });
}

/** The newest message of an agent's outputs: its place in the stream, and its own `seq`. */
interface End {
  position: number;
  seq: number;
}

/**
 * Stores an agent's outputs, each on condition that it follows the last one that this writer knows of. So their `seq`
 * only rises, as readers assume, even if a frozen owner resumes and sends old ones after the duplicate window.
 */
export class OutputWriter {
  readonly #streams: Streams;
  readonly #place: Place;
  #end: End | undefined;

  constructor(streams: Streams, agent: AgentKey) {
    this.#streams = streams;
    this.#place = placeOf(streams, agent);
  }

  async store(output: Output): Promise<void> {
    const [streams, place, { seq }] = [this.#streams, this.#place, output];
    const body = await bodyOf(streams, place.agent, output);
    if (seq === 1) this.#end ??= { position: 0, seq: 0 };
    await streams.persist(`store a message on ${place.subject}`, async () => {
      const end = this.#end ?? (await this.#findEnd());
      this.#end = end;
      if (seq <= end.seq) return;
      this.#end = undefined;
      const receipt = await streams.publishAfter(place, body, {
        after: end.position,
        id: `${place.agent}:${seq}`,
      });
      if (!receipt) throw tryAgain();
      this.#end = { position: receipt.seq, seq };
    });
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

export async function lastOutput(streams: Streams, agent: AgentKey): Promise<number> {
  return seqOf(await streams.last(placeOf(streams, agent)));
}

const seqOf = (message: StoredMsg | undefined): number => (message && readOutput(message.data)?.seq) ?? 0;

export async function readOutputs(
  streams: Streams,
  agent: AgentKey,
  { after, limit }: { after: number; limit: number },
): Promise<Output[]> {
  const place = placeOf(streams, agent);
  const last = await streams.last(place);
  if (!last || seqOf(last) <= after) return [];

  // An agent's `seq` rises with the stream's, so a binary search finds where to start.
  let position = 0;
  for (let high = after > 0 ? last.seq - 1 : 0; position < high; ) {
    const middle = Math.ceil((position + high) / 2);
    const probe = await streams.next(place, middle - 1);
    if (probe && seqOf(probe) <= after) position = probe.seq;
    else high = middle - 1;
  }

  const outputs: Output[] = [];
  while (outputs.length < limit && position < last.seq) {
    const message = await streams.next(place, position);
    if (!message) break;
    position = message.seq;
    const output = readOutput(message.data);
    if (!output || output.seq <= (outputs.at(-1)?.seq ?? after)) continue;
    const whole = output.blob === undefined ? undefined : await getBlob(streams, agent, output.blob);
    outputs.push((whole && readOutput(whole)) ?? output);
  }
  return outputs;
}

export async function removeOutputs(streams: Streams, agent: AgentKey, through: number): Promise<void> {
  const place = placeOf(streams, agent);
  for await (const message of streams.messages(place)) {
    if (seqOf(message) > through) return;
    await streams.remove(place, message.seq, { overwrite: true });
  }
}
