// A delete makes a few writes before it erases anything. In a full store those would fail, so some data has to be
// erased first.

import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { LANES } from "../../base/address.ts";
import { idOf } from "../bus.ts";
import { MARKS } from "../catalog.ts";
import { decodeCommand } from "../command.ts";
import { decodeJson } from "./encoding.ts";
import { InboxReader } from "./inbox-reader.ts";
import { type Head, isAckable } from "./journal.ts";
import { lastOutput, removeOutputs } from "./outputs.ts";
import { ID_HEADER } from "./post.ts";
import type { Place, Streams } from "./streams.ts";

export type Deleted = { seq: number; time: Date };

interface Options {
  head: Head;
  /**
   * The message that asks for the delete. Attachments and events that came after it are kept, since they start the
   * agent afresh.
   */
  deleted?: Deleted;
  /**
   * What to remove besides outputs, attachments and read messages. Whoever removes the journal must first have read
   * the agent's children from it.
   */
  also?: "unread" | "journal" | undefined;
}

const spiltSchema = z.object({ blob: z.string() });

/**
 * Removes the data that is not needed to delete an agent. Its last entry and last output stay, since they fence
 * writers.
 */
export async function makeRoom(streams: Streams, agent: AgentKey, options: Options): Promise<void> {
  const { head, deleted, also } = options;
  const remove = (from: Place, seq: number): Promise<void> => streams.remove(from, seq, { overwrite: true });

  const kept = new Set<string | undefined>(["listed", ...MARKS]);
  const journal: Place = { store: "journal", agent, subject: streams.layout.own("journal", agent) };
  for await (const { seq, data } of streams.messages(journal)) {
    if (seq < (also === "journal" ? head.seq : head.base)) await remove(journal, seq);
    else kept.add(spiltSchema.safeParse(decodeJson(data)).data?.blob);
  }

  const blobs: Place = { store: "blobs", agent, subject: `${streams.layout.own("blob", agent)}.>` };
  const chunks = new Set(await streams.subjects(blobs));
  for (const subject of chunks) {
    if (kept.has(subject.slice(blobs.subject.length - 1).split(".")[0])) continue;
    const chunk = await streams.last({ ...blobs, subject });
    // Without its first chunk, it is what remains of a write that has been given up.
    const isAbandoned = also === "unread" && !chunks.has(subject.replace(/\d+$/, "0"));
    if (chunk && (isAbandoned || !deleted || chunk.time <= deleted.time)) await remove(blobs, chunk.seq);
  }

  await removeOutputs(streams, agent, (await lastOutput(streams, agent, { mayLag: true })) - 1);

  const { windowMs } = await streams.config("inbox", agent);
  for (const lane of LANES) {
    const inbox = new InboxReader(streams, agent).place(lane);
    for await (const { seq, header, time } of streams.messages(inbox)) {
      if (
        !isAckable(seq, head) &&
        !(also === "unread" && lane === "input" && seq < (deleted?.seq ?? Infinity))
      )
        break;
      // A replica that restarts learns the ids from the messages, and would disagree with the others.
      if (header.has("Nats-Msg-Id") && Date.now() - time.getTime() < windowMs) break;
      await remove(inbox, seq);
    }
  }
}

/** The delete that the journal has yet to carry out, if the inbox has one. */
export async function pendingDelete(
  streams: Streams,
  agent: AgentKey,
  head: Head,
): Promise<Deleted | undefined> {
  if (!head.listed) return undefined;
  // An agent ignores the repeat of a delete that it has carried out.
  const past = new Set<string>();
  for await (const message of streams.messages(new InboxReader(streams, agent).place("control"))) {
    if (decodeCommand(message.data)?.command !== "delete") continue;
    const id = idOf({ id: message.header.get(ID_HEADER) || undefined, seq: message.seq });
    if (isAckable(message.seq, head)) past.add(id);
    else if (!past.has(id)) return { seq: message.seq, time: message.time };
  }
  return undefined;
}
