import { isHidden, onPageChange, pause, takeSlot } from "./page.ts";
import type { ChatState, LiveEvent, MessagePatch, ServerState, UiMessage, UiPart } from "./protocol.ts";

const POLL_MS = 2000;
const RETRY_MS = [250, 1000, 2000, 5000];
/** The server writes something every 15 seconds, so a stream that is silent for this long is dead. */
const SILENCE_MS = 40_000;

/** The server has said no, so asking again will not help. */
export class RefusedError extends Error {}

interface Options {
  /** Gets a path below `{api}/{chatId}`. It rejects unless the response is a success. */
  get(path: string, signal: AbortSignal): Promise<Response>;
  /** Whether to stay connected even while the tab is hidden. */
  isAwaited(): boolean;
  onChange(): void;
}

/** Keeps a copy of one chat as the server has it, by a stream if the browser can spare one, and else by asking. */
export class Connection {
  /** Absent until the server has first answered. */
  messages: UiMessage[] | undefined;
  state: ServerState = { busy: false, subAgents: [], hasEarlier: false, deleted: false, rejected: [] };
  status: ChatState["connection"] = "connecting";
  #limit = 200;
  readonly #options: Options;
  readonly #closed = new AbortController();
  #attempt = new AbortController();
  #isStreaming = false;
  #insists = false;
  #failures = 0;

  constructor(options: Options) {
    this.#options = options;
    onPageChange((type) => {
      if (type === "offline" || (isHidden() && !options.isAwaited())) this.#attempt.abort();
      else this.hurry();
    }, this.#closed.signal);
    void this.#run();
  }

  close(): void {
    this.#closed.abort();
    this.#attempt.abort();
  }

  /** The person is using this tab, so it gets a stream now. */
  hurry(): void {
    if (this.#isStreaming) return;
    this.#insists = true;
    if (this.status === "refused") this.status = "connecting";
    this.#attempt.abort();
  }

  showEarlier(): void {
    this.#limit = Math.min(2 * this.#limit, 10_000);
    this.#attempt.abort();
  }

  async #run(): Promise<void> {
    while (!this.#closed.signal.aborted) {
      const attempt = new AbortController();
      this.#attempt = attempt;
      const isResting = isHidden() && !this.#options.isAwaited();
      const waitMs = isResting ? Number.POSITIVE_INFINITY : await this.#connect(attempt);
      const wasEnded = attempt.signal.aborted;
      attempt.abort();
      this.#attempt = new AbortController();
      if (!wasEnded && !this.#closed.signal.aborted) await pause(waitMs, this.#attempt.signal);
    }
  }

  /** Returns how long to wait before the next attempt. */
  async #connect(attempt: AbortController): Promise<number> {
    const { signal } = attempt;
    try {
      const insist = this.#insists;
      this.#insists = false;
      this.#isStreaming = await takeSlot(attempt, { insist });
      const path = `${this.#isStreaming ? "events" : "messages"}?limit=${this.#limit}`;
      const response = await this.#options.get(path, signal);
      if (this.#isStreaming) await this.#read(response, attempt);
      else {
        const { messages, state } = (await response.json()) as { messages: UiMessage[]; state: ServerState };
        this.#replace({ order: messages.map(({ id }) => id), patches: messages, state });
        this.#options.onChange();
        return POLL_MS;
      }
    } catch (error) {
      if (!signal.aborted) {
        this.status = error instanceof RefusedError ? "refused" : "offline";
        this.#options.onChange();
      }
    } finally {
      this.#isStreaming = false;
    }
    if (this.status === "refused") return Number.POSITIVE_INFINITY;
    return RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)] ?? 0;
  }

  async #read({ body }: Response, attempt: AbortController): Promise<void> {
    const reader = body?.getReader();
    attempt.signal.addEventListener("abort", () => reader?.cancel().catch(() => {}));
    const decoder = new TextDecoder();
    let isFirst = true;
    let rest = "";
    while (reader && !attempt.signal.aborted) {
      const watchdog = setTimeout(() => attempt.abort(), SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done) return;
      const lines = decoder.decode(value, { stream: true }).split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      const events = lines.filter((line) => line.startsWith("data: "));
      for (const line of events) {
        const event: LiveEvent & { error?: string } = JSON.parse(line.slice("data: ".length));
        if (event.error) throw new Error(event.error);
        if (isFirst) this.#replace(event);
        else this.#apply(event);
        isFirst = false;
      }
      if (events.length > 0) this.#options.onChange();
    }
  }

  /** Takes the whole chat. One that has become empty was deleted while this was not connected. */
  #replace(event: LiveEvent): void {
    const wasUsed = this.state.deleted || Boolean(this.messages?.length);
    this.#apply(event);
    if (wasUsed && this.messages?.length === 0) this.state = { ...this.state, deleted: true };
    this.status = "live";
    this.#failures = 0;
  }

  #apply({ order, patches = [], state = this.state }: LiveEvent): void {
    const byId = new Map(this.messages?.map((message) => [message.id, message]));
    for (const patch of patches) byId.set(patch.id, patched(patch, byId.get(patch.id)));
    this.messages = (order ?? [...byId.keys()]).flatMap((id) => byId.get(id) ?? []);
    this.state = state;
  }
}

function patched(patch: MessagePatch, old: UiMessage | undefined): UiMessage {
  const parts = patch.parts.flatMap((change, index): UiPart | [] => {
    const part = old?.parts[index];
    if (typeof change !== "string") return change ?? part ?? [];
    return part && "text" in part ? { ...part, text: part.text + change } : [];
  });
  return { ...patch, parts };
}
