// What a request can make an agent do, besides a halt. None of it takes a role, a source or metadata from the browser.

import type { AgentHandle, Envelope, HistoryMessage } from "../../actors/index.ts";
import { blobName } from "../../base/attachment.ts";
import { hasCode } from "../../base/error.ts";
import { type FileRef, type Upload, uploadOf } from "./files.ts";
import { type FrontEndOptions, Refusal } from "./http.ts";
import type { ReplyRef } from "./reply.ts";
import { pastOf } from "./watch.ts";

/** The runtime's own ids start so. An event that took one would have the real one dropped as a repeat. */
const RESERVED_ID = /^(inbox|agent|answer|aside|from-channel|side|timer|turn):/;
const MOST_FILES = 32;

type Stored = Extract<HistoryMessage, { event: unknown }>;

export interface Submission {
  id: string;
  text: string;
  files: readonly FileRef[];
  /**
   * What to do if the chat has a message with this id. `send` leaves it, since this is a retry. `regenerate` goes back
   * to it and sends this one instead, and so does `edit` unless the two are the same.
   */
  mode: "send" | "edit" | "regenerate";
}

/** Stores the user's message, once. */
export async function submit(
  agent: AgentHandle,
  { id, text, files, mode }: Submission,
  options: Pick<FrontEndOptions, "allowFileUrl">,
): Promise<ReplyRef> {
  if (files.length > MOST_FILES) throw new Refusal(400, `A message may have ${MOST_FILES} files.`);
  if (!text.trim() && files.length === 0) throw new Refusal(400, "The message is empty.");
  const attachments: Upload[] = [];
  for (const file of files) attachments.push(await uploadOf(agent, file, options));

  const stored = mode === "send" ? undefined : await findEvent(agent, id);
  if (stored ? stored.role !== "user" : RESERVED_ID.test(id)) throw takenId();
  if (stored && mode === "edit" && isSame(stored, text, attachments))
    return { id, from: stored.id, exists: true };
  const event = { id, content: text, ...(attachments.length > 0 && { attachments }) };
  if (stored) await rewind(agent, event);
  const [newest] = await agent.history({ limit: 1 });
  const { repeat } = await agent.send(event);
  const earlier = repeat ? await findEvent(agent, id) : undefined;
  if (earlier && earlier.role !== "user") throw takenId();
  return { id, from: (earlier ?? newest)?.id, exists: earlier !== undefined, replaces: stored?.id };
}

const takenId = (): Refusal => new Refusal(409, "That message id cannot be used. Send it with another.");

/** Goes back to the message that this event is to replace, unless the event would be refused. */
async function rewind(agent: AgentHandle, event: Envelope & { id: string }): Promise<void> {
  // With a signal that has aborted, `ask` checks the event and sends nothing.
  const signal = AbortSignal.abort();
  await agent.ask(event, { signal }).catch((error: unknown) => {
    if (error !== signal.reason) throw error;
  });
  await agent.rewind({ before: event.id }).catch((error: unknown) => {
    throw hasCode(error, "invalid_request")
      ? new Refusal(409, "That message can no longer be changed.")
      : error;
  });
}

async function findEvent(agent: AgentHandle, id: string): Promise<Stored | undefined> {
  for await (const entry of pastOf(agent)) if ("event" in entry && entry.event.id === id) return entry;
  return undefined;
}

function isSame({ text, event }: Stored, newText: string, uploads: readonly Upload[]): boolean {
  const names = (files: readonly Upload[]): string =>
    files.map((file) => ("data" in file ? blobName(file.data) : "url" in file ? file.url : file.blob)).join();
  return text === newText && names(event.attachments ?? []) === names(uploads);
}

export interface Decision {
  callId: string;
  approved: boolean;
  reason?: string | null | undefined;
}

/** Passes on the decisions on calls that really wait, and ignores the rest. Returns the ids of those calls. */
export async function decide(agent: AgentHandle, decisions: readonly Decision[]): Promise<string[]> {
  const { calls } = await agent.status();
  const decided: string[] = [];
  for (const { id: callId, approval } of calls) {
    const decision = approval && decisions.find((each) => each.callId === callId);
    if (!decision) continue;
    const reason = decision.reason?.slice(0, 2000) || undefined;
    await agent.approve({ callId, approved: decision.approved, reason }).catch((error: unknown) => {
      // Another decision came first, or the call was closed. Its card shows which.
      if (!hasCode(error, "invalid_request")) throw error;
    });
    decided.push(callId);
  }
  return decided;
}
