// The Chat SDK's state, in the channel's values on the bus.

import { randomUUID } from "node:crypto";
import type { Lock, QueueEntry, StateAdapter } from "chat";
import { z } from "zod";
import type { ChannelLink } from "../../plugins/channels/index.ts";

const DAY_MS = 86_400_000;
/** A group's thread that has been silent for this long needs a new mention. */
const FOLLOW_MS = 30 * DAY_MS;

/** Copies of messages, which may hold a secret, and the indexes by which Slack's adapter turns names into pings. */
const UNWANTED = /^(msg-history|slack:(user-by-name|thread-participants)):/;
/** Slack's adapter waits two seconds for a link's preview, unless it finds one. */
const PREVIEWS = /^slack:unfurls:/;
/** Telegram's adapter gathers an album across requests, and so would acknowledge photos that are not stored. */
const ALBUMS = /:incoming-media-group:/;

const entrySchema = z.object({ key: z.string(), value: z.json(), expires: z.number().optional() });

type Values = Pick<ChannelLink["state"], "get" | "set">;

export class BusState implements StateAdapter {
  readonly #link: Pick<ChannelLink, "state" | "clock">;
  readonly #ofRequest: () => Values | undefined;

  /** `ofRequest` gives values that end with the webhook request which is being answered. */
  constructor(link: Pick<ChannelLink, "state" | "clock">, ofRequest: () => Values | undefined) {
    this.#link = link;
    this.#ofRequest = ofRequest;
  }

  async connect(): Promise<void> {}
  async disconnect(): Promise<void> {}

  async get<Value = unknown>(key: string): Promise<Value | null> {
    if (UNWANTED.test(key)) return null;
    if (PREVIEWS.test(key)) return {} as Value;
    const entry = entrySchema.safeParse(await this.#valuesFor(key).get(key)).data;
    return entry && !this.#hasExpired(entry) ? (entry.value as Value) : null;
  }

  async set(key: string, value: unknown, ttlMs?: number): Promise<void> {
    if (UNWANTED.test(key) || PREVIEWS.test(key) || isSeenMark(value, ttlMs)) return;
    const expires = ttlMs ? this.#link.clock.now() + ttlMs : undefined;
    await this.#valuesFor(key).set(key, JSON.parse(JSON.stringify({ key, value, expires })));
  }

  delete(key: string): Promise<void> {
    return this.#valuesFor(key).set(key, undefined);
  }

  /** Two workers may both succeed, as the bus has no compare-and-set. Nothing that the channel promises rests on it. */
  async setIfNotExists(key: string, value: unknown, ttlMs?: number): Promise<boolean> {
    if (isSeenMark(value, ttlMs)) return true;
    if ((await this.get(key)) !== null) return false;
    await this.set(key, value, ttlMs);
    return true;
  }

  subscribe(thread: string): Promise<void> {
    return this.set(followKey(thread), "followed", FOLLOW_MS);
  }

  unsubscribe(thread: string): Promise<void> {
    return this.delete(followKey(thread));
  }

  async isSubscribed(thread: string): Promise<boolean> {
    return (await this.get(followKey(thread))) !== null;
  }

  async acquireLock(threadId: string, ttlMs: number): Promise<Lock | null> {
    const lock = { threadId, token: randomUUID(), expiresAt: this.#link.clock.now() + ttlMs };
    return (await this.setIfNotExists(`lock:${threadId}`, lock.token, ttlMs)) ? lock : null;
  }

  async extendLock({ threadId, token }: Lock, ttlMs: number): Promise<boolean> {
    if ((await this.get(`lock:${threadId}`)) !== token) return false;
    await this.set(`lock:${threadId}`, token, ttlMs);
    return true;
  }

  async releaseLock({ threadId, token }: Lock): Promise<void> {
    if ((await this.get(`lock:${threadId}`)) === token) await this.forceReleaseLock(threadId);
  }

  forceReleaseLock(threadId: string): Promise<void> {
    return this.delete(`lock:${threadId}`);
  }

  async getList<Item = unknown>(key: string): Promise<Item[]> {
    return (await this.get<Item[]>(key)) ?? [];
  }

  async appendToList(key: string, item: unknown, options?: { maxLength?: number; ttlMs?: number }) {
    const items = [...(await this.getList(key)), item];
    await this.set(key, items.slice(-(options?.maxLength ?? items.length)), options?.ttlMs);
  }

  async enqueue(thread: string, entry: QueueEntry, maxLength: number): Promise<number> {
    await this.appendToList(`queue:${thread}`, entry, { maxLength, ttlMs: DAY_MS });
    return this.queueDepth(thread);
  }

  async dequeue(thread: string): Promise<QueueEntry | null> {
    const [first = null, ...rest] = await this.getList<QueueEntry>(`queue:${thread}`);
    if (first) await this.set(`queue:${thread}`, rest, DAY_MS);
    return first;
  }

  async queueDepth(thread: string): Promise<number> {
    return (await this.getList(`queue:${thread}`)).length;
  }

  /** Removes what has expired. */
  async sweep(signal: AbortSignal): Promise<void> {
    for (const stored of await this.#link.state.values()) {
      const entry = entrySchema.safeParse(stored).data;
      if (signal.aborted) return;
      // It is read again, since it may have been renewed meanwhile.
      if (entry && this.#hasExpired(entry) && (await this.get(entry.key)) === null)
        await this.delete(entry.key);
    }
  }

  #hasExpired({ expires = Infinity }: z.infer<typeof entrySchema>): boolean {
    return expires <= this.#link.clock.now();
  }

  #valuesFor(key: string): Values {
    return (ALBUMS.test(key) && this.#ofRequest()) || this.#link.state;
  }
}

const followKey = (thread: string): string => `follow:${thread}`;

/**
 * The SDK and its adapters mark a message as seen before it is handled, and would drop the retry of one that was never
 * stored. So no such mark is kept: the agent drops a repeat by its id.
 */
const isSeenMark = (value: unknown, ttlMs: number | undefined): boolean =>
  value === true && ttlMs !== undefined;
