// The client's side of `rewind`, `fork` and `seed`.

import { randomUUID } from "node:crypto";
import type { AgentKey } from "../../base/address.ts";
import { blobName } from "../../base/attachment.ts";
import { SafepointError } from "../../base/error.ts";
import { NEWEST_FORMAT } from "../../base/format.ts";
import { readRequest } from "../../base/validation.ts";
import type { BusConnection } from "../../bus/bus.ts";
import type { Command } from "../../bus/command.ts";
import { readCopy, unknownEvent } from "../../bus/conversation.ts";
import { readSeed, refuse, rewindSchema } from "../../bus/edit-requests.ts";
import { blobsIn, type Seed } from "../../machines/rewind/seed.ts";
import { EXISTS } from "../inbox/edits.ts";
import type { Limits } from "../limits.ts";
import type { Client } from "./client.ts";
import { commandMessage } from "./commands.ts";
import type { MessageWithBlobs } from "./envelope.ts";

/** Stores a command, and waits until the agent has carried it out. It takes its place in line at once. */
async function carryOut(
  client: Client,
  agent: AgentKey,
  write: (bus: BusConnection) => Promise<{ command: Command; blobs?: Uint8Array[] }>,
): Promise<void> {
  const id = randomUUID();
  const post = (): Promise<unknown> =>
    client.post(agent, async (bus): Promise<MessageWithBlobs> => {
      const { command, blobs } = await write(bus);
      return { ...commandMessage(command, id), blobs };
    });
  const { status, text } = await client.ask(agent, { id, mayRepeat: false, post });
  if (status === "rejected") refuse(text);
}

export function rewind(client: Client, agent: AgentKey, options: unknown): Promise<void> {
  const { before } = readRequest(rewindSchema, options);
  const done = carryOut(client, agent, async () => ({ command: { command: "rewind", before } }));
  client.reusesIdsAfter(agent, done);
  return done;
}

export function seed(
  client: Client,
  agent: AgentKey,
  given: { options: unknown; limits: Limits },
): Promise<void> {
  const seed = readSeed(given.options, { limits: given.limits, now: client.clock.now() });
  return plant(client, agent, async () => ({ seed, files: [] }));
}

/** The seed goes as a blob, so it may be of any size. The agent exists only once it has read all of it. */
function plant(
  client: Client,
  agent: AgentKey,
  make: () => Promise<{ seed: Seed; files: Uint8Array[] }>,
): Promise<void> {
  // An earlier delete of this client's may be about to free the name.
  const isAlone = !client.awaits(agent);
  return carryOut(client, agent, async () => {
    // The agent decides. This only spares one that exists the blobs.
    if (isAlone && (await client.inspect(agent)).exists) refuse(EXISTS);
    const { seed, files } = await make();
    const blobs = [Buffer.from(JSON.stringify({ v: NEWEST_FORMAT, ...seed })), ...files];
    return { command: { command: "seed", blobs: blobs.map(blobName) }, blobs };
  });
}

interface Fork {
  to: AgentKey;
  before: string | undefined;
  limits: Limits;
}

export function fork(client: Client, source: AgentKey, { to, before, limits }: Fork): Promise<void> {
  if (to === source) refuse(EXISTS);
  const range = { before, bytes: 4 * limits.queueBytes };
  const sent = client.sentTo(source);
  return plant(client, to, async () => {
    await sent;
    let copy = await readCopy(client.bus, source, range);
    if (!copy) {
      // What it lacks may still be in the source's inbox.
      await carryOut(client, source, async () => ({ command: { command: "sync" } }));
      copy = await readCopy(client.bus, source, range);
    }
    if (!copy) throw before === undefined ? noSource() : unknownEvent(before);
    const files: Uint8Array[] = [];
    for (const name of blobsIn(copy)) {
      const bytes = await client.bus.getBlob(source, name);
      if (bytes) files.push(bytes);
    }
    return { seed: copy, files };
  });
}

const noSource = (): SafepointError =>
  new SafepointError(
    "invalid_request",
    "There is nothing to fork: the agent has had no event, or was deleted.",
  );
