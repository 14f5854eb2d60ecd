import { ChunkWriter } from "./chunk-writer.ts";
import { Connection } from "./connection.ts";
import type { ChatState, UiChunk, UiMessage } from "./protocol.ts";

const REFUSED = "You may not use this chat.";

/** A message that the server does not show yet. */
interface Outgoing {
  message: UiMessage;
  /** The `seq` of the stored message that it is to replace. */
  replaces: number | undefined;
  /** It may replace a message that has not been loaded yet, so only the server's response can tell. */
  isUnsure: boolean;
}

export interface Server {
  get(path: string, signal: AbortSignal): Promise<Response>;
  /** Nothing follows the chat or waits for it any more. */
  onUnused(): void;
}

/** One chat in the browser: the server's messages, with those that are on their way there. */
export class LiveChat {
  readonly connection: Connection;
  readonly #server: Server;
  readonly #followers = new Set<() => void>();
  /** Each feeds a stream that `useChat` reads. */
  readonly #replies = new Set<() => void>();
  readonly #outgoing = new Map<string, Outgoing>();

  constructor(server: Server) {
    this.#server = server;
    this.connection = new Connection({
      get: server.get,
      isAwaited: () => this.#replies.size > 0,
      onChange: () => this.#publish(),
    });
  }

  /** Absent until the server has first answered. */
  get messages(): UiMessage[] | undefined {
    const stored = this.connection.messages;
    const edited = stored?.findIndex(({ id }) => this.#outgoing.has(id)) ?? -1;
    const outgoing = Array.from(this.#outgoing.values(), ({ message }) => message);
    return stored && [...(edited < 0 ? stored : stored.slice(0, edited)), ...outgoing];
  }

  get state(): ChatState {
    const { rejected: _, busy, deleted, ...state } = this.connection.state;
    const isSending = [...this.#outgoing.values()].some(({ message }) => message.metadata.fate === "sending");
    return {
      ...state,
      connection: this.connection.status,
      busy: busy || isSending,
      deleted: deleted && this.messages?.length === 0,
    };
  }

  isUnsent(id: string): boolean {
    const outgoing = this.#outgoing.get(id);
    return outgoing?.message.metadata.fate === "unsent" && outgoing.replaces === undefined;
  }

  follow(follower: () => void): () => void {
    this.#followers.add(follower);
    follower();
    return () => this.#leave(this.#followers, follower);
  }

  /** Shows the user's message at once, posts it, and streams the first message of its reply. */
  send(
    given: UiMessage,
    post: () => Promise<{ replaces?: number }>,
    { signal, isEdit }: { signal: AbortSignal | undefined; isEdit: boolean },
  ): ReadableStream<UiChunk> {
    const { id } = given;
    const outgoing: Outgoing = {
      message: { ...given, metadata: { ...given.metadata, at: new Date().toISOString(), fate: "sending" } },
      replaces: this.#stored(id)?.metadata.seq,
      isUnsure: isEdit && !this.connection.messages,
    };
    // An edit that has failed hides all that follows it, until the user moves on.
    for (const [each, { message, replaces, isUnsure }] of this.#outgoing)
      if ((isUnsure || replaces !== undefined) && message.metadata.fate === "unsent")
        this.#outgoing.delete(each);
    this.#outgoing.set(id, outgoing);
    let failure: string | undefined;
    const fail = (text: string): void => {
      failure = text;
      const { message } = outgoing;
      outgoing.message = { ...message, metadata: { ...message.metadata, fate: "unsent" } };
    };
    let isPosted = false;
    post()
      .then(
        ({ replaces }) => {
          outgoing.replaces = replaces;
        },
        (error: Error) => fail(error.message),
      )
      .then(() => {
        isPosted = true;
        outgoing.isUnsure &&= failure !== undefined;
        this.#publish();
      });

    const writer = new ChunkWriter();
    return this.#stream(signal, (write) => {
      if (this.#outgoing.get(id) === outgoing) {
        if (isPosted && this.connection.state.rejected.includes(id)) fail("The message was refused.");
        return failure === undefined ? undefined : { type: "error", errorText: failure };
      }
      const fate = this.#stored(id)?.metadata.fate;
      const reply = this.connection.messages?.find(({ metadata }) => metadata.replyTo === id);
      if (reply && !writer.isAheadOf(reply)) write(writer.write([reply]));
      const { status, error = "The agent could not answer." } = reply?.metadata ?? {};
      if (fate === "failed" || status === "failed") return { type: "error", errorText: error };
      const goesOn = reply
        ? status === "running" && !needsApproval(reply)
        : fate === "waiting" || fate === "working";
      return goesOn ? undefined : { type: "finish", finishReason: "stop" };
    });
  }

  /** Posts decisions, and ends its stream once they show: until then `useChat` would send them again. */
  decide(
    callIds: readonly string[],
    post: () => Promise<unknown>,
    signal?: AbortSignal,
  ): ReadableStream<UiChunk> {
    let failure: string | undefined;
    post().catch((error: Error) => {
      failure = error.message;
      this.#publish();
    });
    return this.#stream(signal, () => {
      if (failure !== undefined) return { type: "error", errorText: failure };
      const waits = this.connection.messages?.some((message) => needsApproval(message, callIds)) ?? true;
      return waits ? undefined : { type: "finish", finishReason: "stop" };
    });
  }

  /** `feed` is called at each change, until it returns the last chunk. */
  #stream(
    signal: AbortSignal | undefined,
    feed: (write: (chunks: Iterable<UiChunk>) => void) => UiChunk | undefined,
  ): ReadableStream<UiChunk> {
    let reply: () => void;
    const leave = (): void => this.#leave(this.#replies, reply);
    return new ReadableStream<UiChunk>({
      start: (controller) => {
        const write = (chunks: Iterable<UiChunk>): void => {
          for (const chunk of chunks) controller.enqueue(chunk);
        };
        const end = (last: UiChunk): void => {
          if (!this.#replies.has(reply)) return;
          write([last]);
          controller.close();
          leave();
        };
        reply = () => {
          const last = feed(write);
          if (last) end(last);
          else if (this.connection.status === "refused") end({ type: "error", errorText: REFUSED });
        };
        this.#replies.add(reply);
        signal?.addEventListener("abort", () => end({ type: "abort" }));
        this.connection.hurry();
        this.#publish();
      },
      cancel: leave,
    });
  }

  #stored(id: string): UiMessage | undefined {
    return this.connection.messages?.findLast((message) => message.id === id);
  }

  #publish(): void {
    for (const [id, { replaces, isUnsure }] of this.#outgoing) {
      const stored = this.#stored(id);
      if (stored && !isUnsure && stored.metadata.seq !== replaces) this.#outgoing.delete(id);
    }
    for (const listener of [...this.#replies, ...this.#followers]) listener();
  }

  #leave(listeners: Set<() => void>, listener: () => void): void {
    if (!listeners.delete(listener) || this.#followers.size + this.#replies.size > 0) return;
    this.connection.close();
    this.#server.onUnused();
  }
}

const needsApproval = ({ parts }: UiMessage, callIds?: readonly string[]): boolean =>
  parts.some(
    (part) =>
      "toolCallId" in part &&
      part.state === "approval-requested" &&
      (callIds?.includes(part.toolCallId) ?? true),
  );
