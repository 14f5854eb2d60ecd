// The client's side of `rewind`, `fork` and `seed`.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { blobName } from "../../base/attachment.ts";
import { isoTime } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import { writeJson } from "../../base/json.ts";
import { readRequest } from "../../base/validation.ts";
import type { BusConnection } from "../../bus/bus.ts";
import type { Command } from "../../bus/command.ts";
import { readPast, unknownEvent } from "../../bus/conversation.ts";
import { idSchema, keyword, timeSchema, tolerant } from "../../bus/envelope.ts";
import { type Metadata, metadataSchema } from "../../machines/event.ts";
import { replayOrSalvage } from "../../machines/journal/salvage.ts";
import { isOutput } from "../../machines/output.ts";
import { blobsIn, forkOf, type Seed, seedFrom } from "../../machines/rewind/seed.ts";
import { EXISTS } from "../inbox/edits.ts";
import type { Limits } from "../limits.ts";
import type { Client } from "./client.ts";
import { commandMessage } from "./commands.ts";
import type { MessageWithBlobs } from "./envelope.ts";

/** A conversation that was held elsewhere, oldest message first. */
export interface SeedOptions {
  messages: readonly {
    role: "user" | "assistant";
    text?: string | undefined;
    /** A user's message can be rewound to by it. Default: a random one. */
    id?: string | undefined;
    /** What `history()` shows. Default: now. */
    at?: Date | string | undefined;
    /** The calls that an assistant's message made, each with its result. */
    calls?: readonly { name: string; input?: object | undefined; result: unknown }[] | undefined;
  }[];
  metadata?: Metadata | undefined;
}

const MOST_MESSAGES = 10_000;

export const rewindSchema = tolerant(z.strictObject({ before: idSchema }));
export const forkSchema = tolerant(z.strictObject({ name: z.string().min(1), before: idSchema.optional() }));

const callSchema = z.strictObject({
  name: z.string().regex(/^[\w-]{1,64}$/, "expected a tool's name"),
  input: z.record(z.string(), z.json()).default({}),
  result: z.json().optional(),
});
const messageSchema = z
  .strictObject({
    role: keyword(z.enum(["user", "assistant"])),
    text: z.string().default(""),
    id: idSchema.optional(),
    at: timeSchema.optional(),
    calls: z.array(tolerant(callSchema)).default([]),
  })
  .refine(({ role, calls }) => role === "assistant" || calls.length === 0, "only an assistant makes calls")
  .refine(({ text, calls }) => text.trim() !== "" || calls.length > 0, "expected a text, or calls");
export const seedOptionsSchema = tolerant(
  z.strictObject({
    messages: z.array(tolerant(messageSchema)),
    metadata: metadataSchema.default({}),
  }),
);

const refuse = (problem: string): never => {
  throw new SafepointError("invalid_request", problem);
};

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
  const { limits } = given;
  if (Object(given.options).messages?.length > MOST_MESSAGES)
    refuse(`A seed may have ${MOST_MESSAGES} messages.`);
  const json = toJson(given.options);
  if (Buffer.byteLength(json) > limits.queueBytes)
    refuse(`A seed may take ${limits.queueBytes} bytes (limits.queueBytes).`);
  const { messages, metadata } = readRequest(seedOptionsSchema, JSON.parse(json));
  if (Buffer.byteLength(writeJson(metadata)) > limits.metadataBytes)
    refuse(`The metadata may take ${limits.metadataBytes} bytes (limits.metadataBytes).`);
  const ids = new Set<string>();
  const now = client.clock.now();
  const checked = messages.map((message, index) => {
    const { id, at, text } = message;
    if (id !== undefined && ids.size === ids.add(id).size) refuse(`messages.${index}.id: given twice.`);
    if (Buffer.byteLength(text) > limits.eventBytes)
      refuse(`messages.${index}.text: over ${limits.eventBytes} bytes (limits.eventBytes).`);
    return { ...message, text: text.toWellFormed(), at: isoTime(at ? Date.parse(at) : now) };
  });
  return plant(client, agent, async () => ({ seed: { ...seedFrom(checked, limits), metadata }, files: [] }));
}

function toJson(options: unknown): string {
  try {
    return writeJson(options) ?? "null";
  } catch {
    return refuse("The seed has no JSON form.");
  }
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
    const blobs = [Buffer.from(JSON.stringify(seed)), ...files];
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
  const sent = client.sentTo(source);
  return plant(client, to, async () => {
    await sent;
    let copy = await copyOf(client, source, { before, limits });
    if (!copy) {
      // What it lacks may still be in the source's inbox.
      await carryOut(client, source, async () => ({ command: { command: "sync" } }));
      copy = await copyOf(client, source, { before, limits });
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

/** It reads the journal and the outputs up to there, so the source need not stop. */
async function copyOf(
  client: Client,
  source: AgentKey,
  { before, limits }: Omit<Fork, "to">,
): Promise<Seed | undefined> {
  const { bus } = client;
  await bus.askOwner(source, { flush: true });
  const { context, trajectory, seq, outbox, damage } = replayOrSalvage(await bus.journal(source), 0);
  if (damage) throw new SafepointError("unreadable_journal", damage);
  if (!context.created || context.deleting) return undefined;
  const unsent = outbox.updates.filter(isOutput);
  const { outputs, from } = await readPast(bus, source, {
    through: seq,
    unsent,
    before,
    bytes: 4 * limits.queueBytes,
  });
  if (before !== undefined && from === undefined) return undefined;
  return forkOf({ context, entries: trajectory.entries, queue: context.queue, outputs }, from);
}
