import { RefusedError } from "./connection.ts";
import { LiveChat } from "./live-chat.ts";
import { pause } from "./page.ts";
import type { ChatState, UiChunk, UiMessage } from "./protocol.ts";

const RETRY_MS = [300, 1000];

type HeaderList = Record<string, string> | Headers;

/** The options of `AgentTransport`. */
export interface AgentTransportOptions {
  /** Where `chatHandler` is. Default: `/api/chat`. */
  api?: string | undefined;
  /** A function is asked before each request, so it can renew a token. */
  headers?: HeaderList | (() => HeaderList | Promise<HeaderList>) | undefined;
  credentials?: "include" | "omit" | "same-origin" | undefined;
  fetch?: typeof fetch | undefined;
}

interface AnyMessage {
  id: string;
  role: string;
  parts: readonly object[];
}

interface Extras {
  headers?: HeaderList | undefined;
  body?: object | undefined;
}

/**
 * A transport for `useChat` that keeps a page the same as the server's chat, whoever writes to it and whenever.
 *
 * @example
 * const transport = new AgentTransport();
 * const { messages, setMessages, sendMessage } = useChat({ id, transport });
 * useEffect(() => transport.follow(id, { setMessages }), [id, setMessages]);
 */
export class AgentTransport {
  readonly #options: AgentTransportOptions;
  readonly #chats = new Map<string, LiveChat>();
  /** Each chat's newest post. The next waits for it, so that the agent gets them in order. */
  readonly #lines = new Map<string, Promise<unknown>>();

  constructor(options: AgentTransportOptions = {}) {
    this.#options = options;
  }

  /** Gives `setMessages` the chat's history, and then each change, until you call the function that it returns. */
  follow<Message extends AnyMessage>(
    chatId: string,
    to: { setMessages(messages: Message[]): void; onState?(state: ChatState): void },
  ): () => void {
    const chat = this.#chat(chatId);
    let shown: UiMessage[] | undefined;
    let told = "";
    return chat.follow(() => {
      const { messages, state } = chat;
      const isSame =
        messages?.length === shown?.length && messages?.every((each, at) => each === shown?.[at]);
      if (messages && !isSame) to.setMessages(messages as AnyMessage[] as Message[]);
      shown = messages;
      if (JSON.stringify(state) !== told) to.onState?.(state);
      told = JSON.stringify(state);
    });
  }

  /** Halts the agent, and the messages that wait for it. The `stop` of `useChat` only ends a response. */
  async stop(chatId: string): Promise<void> {
    await this.#post(chatId, { trigger: "stop" });
  }

  /** Decides on a call at once, in whichever message it is. `id` is the part's `approval.id`. */
  async approve(chatId: string, approval: { id: string; approved: boolean; reason?: string }): Promise<void> {
    const parts = [{ type: "tool", toolCallId: approval.id, state: "approval-responded", approval }];
    await this.#post(chatId, { message: { id: approval.id, role: "assistant", parts } });
  }

  /** Adds older messages to a chat that is being followed. */
  showEarlier(chatId: string): void {
    this.#chats.get(chatId)?.connection.showEarlier();
  }

  /** For `useChat`. */
  async sendMessages(
    options: Extras & {
      chatId: string;
      trigger: "submit-message" | "regenerate-message";
      messageId: string | undefined;
      messages: AnyMessage[];
      abortSignal: AbortSignal | undefined;
    },
  ): Promise<ReadableStream<UiChunk>> {
    const { chatId, messages, messageId, abortSignal } = options;
    const named = options.trigger === "submit-message" && messages.findLast(({ id }) => id === messageId);
    const message = named || messages.at(-1);
    if (!message) throw new Error("There is no message to send.");
    const chat = this.#chat(chatId);
    // To regenerate a message that seemed to fail is to send it again: it may have been stored after all.
    const fields = chat.isUnsent(message.id) ? { message } : { message, messageId, trigger: options.trigger };
    const post = () => this.#post(chatId, fields, options);
    const isEdit =
      "trigger" in fields && (options.trigger === "regenerate-message" || messageId === message.id);
    if (message.role === "user")
      return chat.send(message as UiMessage, post, { signal: abortSignal, isEdit });
    const parts: readonly { state?: string; toolCallId?: string }[] = message.parts;
    const callIds = parts.flatMap(({ state, toolCallId = "" }) =>
      state === "approval-responded" ? toolCallId : [],
    );
    return chat.decide(callIds, post, abortSignal);
  }

  /** For `useChat`. There is nothing to resume, since `follow` brings whatever is under way. */
  async reconnectToStream(): Promise<null> {
    return null;
  }

  #chat(chatId: string): LiveChat {
    const chat =
      this.#chats.get(chatId) ??
      new LiveChat({
        get: (path, signal) => this.#fetch(`/${encodeURIComponent(chatId)}/${path}`, { signal }),
        onUnused: () => this.#chats.delete(chatId),
      });
    this.#chats.set(chatId, chat);
    return chat;
  }

  #post(
    id: string,
    fields: { trigger?: string; [key: string]: unknown },
    { headers, body: extra }: Extras = {},
  ): Promise<{ replaces?: number }> {
    const body = JSON.stringify({ ...extra, ...fields, id, stream: false });
    const attempt = async () => Object(await (await this.#fetch("", { body, headers })).json());
    const posted = Promise.resolve(this.#lines.get(id)).then(() =>
      fields.trigger === "regenerate-message" ? attempt() : withRetries(attempt),
    );
    const line: Promise<unknown> = posted
      .catch(() => {})
      .then(() => this.#lines.get(id) === line && this.#lines.delete(id));
    this.#lines.set(id, line);
    return posted;
  }

  async #fetch(
    path: string,
    { body, signal, ...request }: { body?: string; signal?: AbortSignal; headers?: HeaderList | undefined },
  ): Promise<Response> {
    const { api = "/api/chat", headers: given, credentials, fetch = globalThis.fetch } = this.#options;
    const headers = new Headers(typeof given === "function" ? await given() : given);
    for (const [name, value] of new Headers(request.headers)) headers.set(name, value);
    if (body) headers.set("content-type", "application/json");
    const [base = "", query] = api.split("?");
    const url = path ? `${base.replace(/\/$/, "")}${path}${query ? `&${query}` : ""}` : api;
    const response = await fetch(url, {
      method: body ? "POST" : "GET",
      headers,
      body,
      credentials,
      signal,
    }).catch((cause: unknown) => {
      throw new Error("The server cannot be reached.", { cause });
    });
    if (response.ok) return response;
    const { status } = response;
    const text = await response.text();
    // A proxy's own error is a page.
    const isPlain = response.headers.get("content-type")?.startsWith("text/plain");
    const mayPass = status >= 500 || status === 408 || status === 429;
    throw new (mayPass ? Error : RefusedError)(isPlain ? text : `The server answered with status ${status}.`);
  }
}

/** Tries again after a failure that may pass. The server takes a message once, however often it comes. */
async function withRetries<Result>(attempt: () => Promise<Result>): Promise<Result> {
  for (const ms of RETRY_MS) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof RefusedError) throw error;
      await pause(ms);
    }
  }
  return attempt();
}
