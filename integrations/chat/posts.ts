// The posts that an agent has yet to make. They are records, so its owner alone makes them, and a crash loses none.

import type { Adapter } from "chat";
import { z } from "zod";
import type { AlarmResult, Plugin, PluginAgent } from "../../actors/index.ts";
import { backoff, hasFailedForLong } from "../../base/backoff.ts";
import { recordCarried } from "../../plugins/messaging/index.ts";
import { buttonKey, cardOf, type Target } from "./buttons.ts";
import { describeFailure, outcomeOf } from "./failures.ts";
import { messagesOf } from "./markdown.ts";
import { traitsOf } from "./platforms.ts";
import { adapterFor, type Session } from "./session.ts";
import type { Tie } from "./ties.ts";

const SEND_MS = 60_000;
const RETRY = { firstMs: 1000, maxMs: 300_000 };
/** A button is removed when its card closes. This only covers a failure to do that. */
const BUTTON_MS = 365 * 86_400_000;

const contentSchema = z.object({
  thread: z.string(),
  markdown: z.string().optional(),
  files: z.array(z.object({ name: z.string(), mediaType: z.string(), blob: z.string() })).optional(),
  /** Buttons, which follow the text. `id` is that of the call which waits. */
  card: z
    .object({
      type: z.enum(["approval", "question"]),
      id: z.string(),
      text: z.string(),
      labels: z.array(z.string()),
    })
    .optional(),
  /** Puts this text in the place of a card. */
  closes: z.object({ id: z.string(), text: z.string() }).optional(),
  /** What it is in the in-app inbox. */
  about: z.union([z.object({ message: z.string() }), z.object({ approval: z.string() })]).optional(),
});
export type PostContent = z.infer<typeof contentSchema>;

const postSchema = contentSchema.extend({
  since: z.number(),
  /** How many of its messages have been begun. */
  begun: z.int(),
  /** The last of those has no known outcome yet. */
  sending: z.boolean(),
  retries: z.int(),
  status: z.enum(["sent", "unconfirmed", "failed"]),
});
export type Post = z.infer<typeof postSchema>;

/** Queues a post behind the thread's others. Only the first of a thread has a time, which keeps them in order. */
export function enqueue(agent: PluginAgent<Post>, key: string, content: PostContent): void {
  const id = `${key} ${content.thread}`;
  if (agent.records.get(id)) return;
  const now = agent.now();
  const data: Post = { ...content, since: now, begun: 0, sending: false, retries: 0, status: "sent" };
  agent.records.put({ id, data, at: queueOf(agent, content.thread).length > 0 ? undefined : now });
}

const queueOf = ({ records }: PluginAgent<Post>, thread: string) =>
  records.list().filter(({ data }) => data.thread === thread);

interface Sending {
  session: Session;
  agent: PluginAgent<Post>;
  ties: PluginAgent<Tie>["records"];
  signal: AbortSignal;
}

export const postsPlugin = (
  name: string,
  session: () => Promise<Session>,
  ties: Plugin<Tie>,
): Plugin<Post> => ({
  name: `${name}-posts`,
  schema: postSchema,
  alarm: async ({ id, data }, agent, signal) =>
    send({ session: await session(), agent, ties: agent.for(ties).records, signal }, id, data),
});

async function send(sending: Sending, id: string, post: Post): Promise<AlarmResult<Post>> {
  const { session, agent, signal } = sending;
  const save = (changes: Partial<Post>): void => {
    signal.throwIfAborted();
    Object.assign(post, changes);
    agent.records.put({ id, at: agent.records.get(id)?.at, data: post });
  };
  const fail = (status: Post["status"], cause: string): void => {
    save({ status, sending: false });
    const message = `A post to ${post.thread} ${status === "failed" ? "has failed" : "is unconfirmed"}. ${cause}`;
    agent.emit({ type: "error", code: "transport_failed", message });
  };

  if (post.sending) fail("unconfirmed", "Its worker stopped while sending it, so it is not sent again.");
  const adapter = adapterFor(session, post.thread);
  if (!adapter) fail("failed", "The channel no longer has an adapter for it.");
  const steps = adapter && post.status !== "failed" ? stepsOf(sending, adapter, post) : [];
  for (const prepare of steps.slice(post.begun)) {
    const call = await prepare();
    save({ begun: post.begun + 1, sending: true });
    await agent.commit();
    signal.throwIfAborted();
    try {
      await agent.withTimeout({ ms: SEND_MS, signal }, call);
      save({ sending: false });
    } catch (error) {
      const { outcome, waitMs = 0 } = outcomeOf(error);
      if (outcome === "retry" && !hasFailedForLong(post.since, agent.now())) {
        save({ begun: post.begun - 1, sending: false, retries: post.retries + 1 });
        return { next: agent.now() + Math.max(waitMs || 0, backoff(post.retries, RETRY)) };
      }
      fail(outcome === "unknown" ? "unconfirmed" : "failed", describeFailure(error));
      // Buttons must not appear without the text that says what they are for.
      if (outcome !== "unknown") break;
    }
  }
  finish(sending, id, post);
  return { next: "delete" };
}

/** It deletes the record itself, so that no post can be queued behind one that is over. */
function finish({ session, agent, ties, signal }: Sending, id: string, post: Post): void {
  signal.throwIfAborted();
  const { about, closes, status, retries, thread } = post;
  if (about) recordCarried(agent, about, { transport: session.name, status, attempts: retries + 1 });
  if (closes) ties.delete(`card:${closes.id}`);
  // The next starts first: a worker that is closing leaves as soon as none runs, and would cut it off.
  const [, next] = queueOf(agent, thread);
  if (next) agent.records.put({ ...next, at: agent.now() });
  agent.records.delete(id);
}

/** Does what may safely be done again, and gives the one call to the platform. */
type Step = () => Promise<() => Promise<unknown>>;

function stepsOf({ session, agent, ties }: Sending, adapter: Adapter, post: Post): Step[] {
  const { thread, markdown = "", files = [], card, closes } = post;
  const { chars, edits } = traitsOf(thread);
  const texts = messagesOf(markdown, {
    limit: chars,
    parse: session.parseMarkdown,
    render: (message) => adapter.renderFormatted(message),
  });
  const steps: Step[] = texts.map((ast) => async () => () => adapter.postMessage(thread, { ast }));
  for (const { name, mediaType, blob } of files) {
    steps.push(async () => {
      const bytes = await agent.open({ blob });
      const files = bytes && [{ filename: name, mimeType: mediaType, data: Buffer.from(bytes) }];
      return () => adapter.postMessage(thread, files ? { raw: "", files } : "A file could not be sent.");
    });
  }
  if (card) {
    const key = `card:${card.id}`;
    steps.push(async () => {
      const { token = "" } = ties.get(key)?.data ?? {};
      const target: Target = { agent: agent.address, thread, type: card.type, id: card.id };
      await session.state.set(buttonKey(token), target, BUTTON_MS);
      return async () => {
        if (ties.get(key)?.data.closed) return;
        const posted = await adapter.postMessage(thread, cardOf(card.text, { token, labels: card.labels }));
        const tie = ties.get(key);
        if (tie) ties.put({ id: key, data: { ...tie.data, messageId: posted.id } });
      };
    });
  }
  const messageId = closes && ties.get(`card:${closes.id}`)?.data.messageId;
  if (messageId) {
    const outcome = cardOf(closes.text);
    steps.push(
      async () => () =>
        edits ? adapter.editMessage(thread, messageId, outcome) : adapter.postMessage(thread, outcome),
    );
  }
  return steps;
}
