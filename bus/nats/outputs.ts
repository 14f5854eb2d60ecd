import type { AgentKey } from "../../base/address.ts";
import type { Output } from "../../machines/output.ts";
import { getBlob } from "./blobs.ts";
import { decodeJson, type StoredMsg } from "./encoding.ts";
import { callOwner } from "./owner-line.ts";
import type { Place, Streams } from "./streams.ts";

/** An output that does not fit in a message is sent clipped, and `blob` names the whole. */
type WireOutput = Output & { blob?: string };

export const placeOf = (streams: Streams, agent: AgentKey): Place => ({
  store: "outputs",
  agent,
  subject: streams.layout.wire("output", agent),
});

export function readOutput(bytes: Uint8Array): WireOutput | undefined {
  const output = decodeJson(bytes) as WireOutput | undefined;
  return typeof output?.seq === "number" ? output : undefined;
}

/**
 * The newest stored output. A server passes a message to subscribers before it has stored it, so a listener could hear
 * of an output and then not find it. Unless the store has reached `wanted`, this first waits for the owner's receipts.
 */
async function newest(streams: Streams, agent: AgentKey, wanted: number): Promise<StoredMsg | undefined> {
  const place = placeOf(streams, agent);
  const last = await streams.last(place);
  if (seqOf(last) >= wanted) return last;
  // The store can be read without the owner, and that read reports a broken connection.
  await callOwner(streams, agent, { message: { type: "outputs" } }).catch(() => {});
  return streams.last(place);
}

export async function lastOutput(
  streams: Streams,
  agent: AgentKey,
  { mayLag = false } = {},
): Promise<number> {
  return seqOf(await newest(streams, agent, mayLag ? 0 : Number.POSITIVE_INFINITY));
}

const seqOf = (message: StoredMsg | undefined): number => (message && readOutput(message.data)?.seq) ?? 0;

export async function readOutputs(
  streams: Streams,
  agent: AgentKey,
  { after, limit }: { after: number; limit: number },
): Promise<Output[]> {
  const place = placeOf(streams, agent);
  const last = await newest(streams, agent, after + limit);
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
