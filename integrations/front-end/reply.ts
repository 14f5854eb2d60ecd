import type { AgentHandle } from "../../actors/index.ts";
import { type Conversation, isUnsettled } from "./conversation.ts";
import type { AssistantMessage, ToolPart } from "./messages.ts";
import { endedEarly, watch } from "./watch.ts";
import { NOT_ANSWERED } from "./wording.ts";

/** What one request of a request-and-response protocol streams. */
export interface Reply {
  messages: AssistantMessage[];
  /** Anything but `running` ends the response. With `approval`, the work goes on once a person has decided. */
  state: "running" | "approval" | "done" | "stopped" | "failed";
  /** Why it has `failed`, in words for the user. */
  error?: string | undefined;
}

/**
 * The reply so far to the user's message with this id. Given the id of an assistant's message, it is that message and
 * the rest of its reply. Each message is in one reply only: a turn that reads several goes to the newest of them.
 *
 * It stays `running` while a call in `decided` still shows as waiting, since that decision is on its way.
 */
export function replyOf(conversation: Conversation, id: string, decided: readonly string[] = []): Reply {
  const first = conversation.assistant(id);
  const askedId = first ? first.replyTo : id;
  const asked = conversation.user(askedId);
  const messages = conversation.messages
    .slice(first ? conversation.messages.lastIndexOf(first) : 0)
    .filter((each) => each.role === "assistant")
    .filter((each) => each === first || (askedId !== undefined && each.replyTo === askedId));
  if (conversation.rejected.has(id)) return { messages, state: "failed", error: "The message was refused." };

  const cards = messages.flatMap(({ parts }) =>
    parts.filter((part): part is ToolPart => part.type === "tool"),
  );
  const waiting = cards.filter(({ state }) => state === "approval");
  if (waiting.some((card) => decided.includes(card.id))) return { messages, state: "running" };
  // A tool that awaits a sub-agent runs for as long as that waits.
  const isRunning = cards.some(({ state }) => state === "running") && !waiting.some(({ agent }) => agent);
  if (waiting.length > 0 && !isRunning && !conversation.hasUnseenCalls)
    return { messages, state: "approval" };

  const last = messages.at(-1);
  if (asked ? isUnsettled(asked) : !last || last.status === "running" || isRunning)
    return { messages, state: "running" };
  const end = asked?.fate ?? last?.status;
  if (end === "failed" || end === "expired")
    return { messages, state: "failed", error: last?.error ?? NOT_ANSWERED };
  return { messages, state: end === "stopped" || end === "interrupted" ? "stopped" : "done" };
}

const idUnderWay = (conversation: Conversation): string | undefined =>
  (conversation.isIdle ? undefined : conversation.running?.id) ??
  conversation.messages.findLast(isUnsettled)?.id;

/** The reply for a client that reconnects, or nothing if none is under way. It has no `id` until its turn writes. */
export function replyUnderWay(conversation: Conversation): Partial<ReplyRef> | undefined {
  const id = idUnderWay(conversation);
  return id === undefined && conversation.isIdle ? undefined : { id, exists: id !== undefined };
}

/** Which reply to follow. `submit` gives one. */
export interface ReplyRef {
  /** As for `replyOf`. */
  id: string;
  /** As for `watch`. */
  from?: number | undefined;
  /** The `seq` of an earlier message with this id, whose rewind may not show yet. */
  replaces?: number | undefined;
  /** The message has been seen, so it is not still on its way. */
  exists?: boolean | undefined;
  /** As for `replyOf`. */
  decided?: readonly string[] | undefined;
}

/**
 * Starts to watch, and has `act` say which reply to follow: reasoning is never stored, so a later watch could miss it.
 * Returns a function that gives that reply at each change, until it is no longer `running`. Call it, or the watch stays open.
 */
export async function openReply(
  agent: AgentHandle,
  { limit, act }: { limit?: number; act(conversation: Conversation): Promise<Partial<ReplyRef> | undefined> },
): Promise<((signal: AbortSignal) => AsyncGenerator<Reply>) | undefined> {
  const ended = new AbortController();
  const views = watch(agent, { signal: ended.signal, limit });
  const end = (): void => {
    ended.abort();
    views.return(undefined).catch(() => {});
  };
  try {
    const { value: conversation, done } = await views.next();
    if (done) throw endedEarly();
    // An id that was rejected may be used again.
    conversation.rejected.clear();
    const ref = await act(conversation);
    const isOlder = ref?.exists && !conversation.user(ref.id) && !conversation.assistant(ref.id);
    if (!ref || isOlder) {
      end();
      return ref && ((signal) => repliesIn(watch(agent, { signal, from: ref.from, limit: 1 }), ref));
    }
    async function* all(): AsyncGenerator<Conversation> {
      yield conversation;
      yield* views;
    }
    return (signal) => {
      if (signal.aborted) end();
      signal.addEventListener("abort", end);
      return repliesIn(all(), ref);
    };
  } catch (error) {
    end();
    throw error;
  }
}

async function* repliesIn(
  views: AsyncIterable<Conversation>,
  { id, replaces, exists = false, decided }: Partial<ReplyRef>,
): AsyncGenerator<Reply> {
  let wasThere = exists;
  for await (const conversation of views) {
    id ??= idUnderWay(conversation);
    if (id === undefined) {
      if (!conversation.isIdle) continue;
      yield { messages: [], state: "done" };
      return;
    }
    const first = conversation.user(id) ?? conversation.assistant(id);
    if (first && first.seq === replaces) continue;
    // A rewind or a delete has taken it away.
    const isGone = wasThere && !first;
    wasThere = first !== undefined;
    const reply = isGone ? { messages: [], state: "stopped" as const } : replyOf(conversation, id, decided);
    yield reply;
    if (reply.state !== "running") return;
  }
  throw endedEarly();
}
