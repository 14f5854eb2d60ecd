import type { AgentKey } from "../../base/address.ts";
import { blobName } from "../../base/attachment.ts";
import { FORMAT } from "../../base/format.ts";
import type { Mark } from "../catalog.ts";
import { encodeJson } from "./encoding.ts";
import type { Place, Streams } from "./streams.ts";

// Blobs are chunks on subjects of their agent, and not objects in NATS's object store. That store removes
// an object with a filtered purge, which before server 2.9.18 can empty the whole stream on a restart.

const CHUNKS = "Safepoint-Chunks";
const OVERFLOW = "Safepoint-Overflow";

const chunk = (streams: Streams, agent: AgentKey, id: string): Place => ({
  store: "blobs",
  agent,
  subject: `${streams.layout.own("blob", agent)}.${id}`,
});

/** An `overflow` holds a journal entry or an output that does not fit in a message, and is no file of the agent's. */
export async function putBlob(
  streams: Streams,
  agent: AgentKey,
  bytes: Uint8Array,
  { overflow = false } = {},
): Promise<string> {
  const name = blobName(bytes);
  const size = streams.largestStored;
  const count = Math.max(1, Math.ceil(bytes.length / size));
  const about = {
    "Safepoint-Format": String(FORMAT),
    [CHUNKS]: String(count),
    ...(overflow && { [OVERFLOW]: "true" }),
  };
  // The first chunk goes last, so that a blob is whole once it can be found.
  for (let index = count - 1; index >= 0; index--) {
    const body = bytes.subarray(index * size, (index + 1) * size);
    await streams.publish(chunk(streams, agent, `${name}.${index}`), body, about);
  }
  return name;
}

export async function getBlob(
  streams: Streams,
  agent: AgentKey,
  name: string,
): Promise<Uint8Array | undefined> {
  const chunks: Uint8Array[] = [];
  for (let count = 1; chunks.length < count; ) {
    const message = await streams.last(chunk(streams, agent, `${name}.${chunks.length}`));
    if (!message) return undefined;
    if (chunks.length === 0) count = Number(message.header.get(CHUNKS));
    chunks.push(message.data);
  }
  const bytes = Buffer.concat(chunks);
  return blobName(bytes) === name ? bytes : undefined;
}

export async function listBlobs(streams: Streams, agent: AgentKey): Promise<string[]> {
  const firstChunks = chunk(streams, agent, "*.0");
  const names: string[] = [];
  for (const subject of await streams.subjects(firstChunks)) {
    const message = await streams.last({ ...firstChunks, subject });
    if (message && !message.header.has(OVERFLOW)) names.push(subject.split(".").at(-2) ?? "");
  }
  return names;
}

/** Removes the chunks of one blob, or of all but some. A chunk that is put once `except` has been called stays. */
export async function removeBlobs(
  streams: Streams,
  agent: AgentKey,
  which: { only: string } | { except(): Promise<ReadonlySet<string | undefined>> },
): Promise<void> {
  const all = chunk(streams, agent, "only" in which ? `${which.only}.*` : ">");
  const found: { name: string; seq: number }[] = [];
  for (const subject of await streams.subjects(all)) {
    const message = await streams.last({ ...all, subject });
    if (message) found.push({ name: subject.split(".").at(-2) ?? "", seq: message.seq });
  }
  const kept = "except" in which ? await which.except() : undefined;
  for (const { name, seq } of found)
    if (!kept?.has(name)) await streams.remove(all, seq, { overwrite: true });
}

/** `marked` is for a kind, and says that its older agents have their marks. */
type AnyMark = Mark | "listed" | "marked";

/** A subject that says something of an agent, by being there. Its journal's cannot, since that outlives a delete. */
export const markOf = (streams: Streams, agent: AgentKey, mark: AnyMark): Place =>
  chunk(streams, agent, mark);

export async function setMarks(streams: Streams, agent: AgentKey, marks: readonly AnyMark[]): Promise<void> {
  for (const mark of marks) await streams.publish(markOf(streams, agent, mark), encodeJson({ v: FORMAT }));
}

export async function listMarked(streams: Streams, kind: string, mark: AnyMark): Promise<AgentKey[]> {
  const subjects = await streams.subjects(markOf(streams, `${kind}.*`, mark));
  const start = streams.layout.own("blob", `${kind}.`).length - kind.length - 1;
  return subjects.map((subject) => subject.slice(start, -mark.length - 1) as AgentKey);
}
