import type { Adapter, Chat, Logger, Message } from "chat";
import { sleep } from "../../base/clock.ts";
import { hasCode, SafepointError } from "../../base/error.ts";
import { importOptional } from "../../base/optional-imports.ts";
import { readOptions } from "../../base/validation.ts";
import { type Channel, type ChannelLink, splitOptions } from "../../plugins/channels/index.ts";
import { notFound, unavailable } from "../channels/webhook/receiver.ts";
import { press } from "./buttons.ts";
import { describeFailure, stopOwnRetries } from "./failures.ts";
import { addressOfEvent, isEdit, receive } from "./inbound.ts";
import { type ChatChannelOptions, optionsSchema } from "./options.ts";
import { outboundPlugins } from "./outbound.ts";
import type { Session, Settings } from "./session.ts";
import { BusState } from "./state.ts";
import { Webhooks } from "./webhooks.ts";

const SWEEP_MS = 3_600_000;

/** A channel that talks with people in chat apps. */
export interface ChatChannel extends Channel<string> {
  /** Answers a platform's webhook, whose body must be unread. The path ends in the adapter's name, as in `/chat/slack`. */
  fetch(request: Request): Promise<Response>;
}

/**
 * Slack, Telegram and the Chat SDK's other platforms, in both directions. Each thread has an agent, whose replies,
 * questions and approvals are posted there.
 *
 * An event's `source` has `sender`, `name` and `thread`, and its `context` may have `mentioned` and `edited`. Only
 * Telegram's commands arrive, as messages. Nothing is posted for a message that a hook rejects. A question with
 * options gets buttons, on WhatsApp only if it has three at most.
 *
 * The Chat SDK's state is kept on the bus, without its history of messages. All of it expires, except for the WhatsApp
 * adapter's map of people's ids. Deleting an agent removes its threads and buttons.
 *
 * @example
 * const chat = chatChannel({ adapters: [createSlackAdapter()], to: "assistant", instruct: ["slack:U0123"] });
 * await createRuntime({ agents: [assistant], bus, channels: [chat] });
 * app.post("/chat/slack", (c) => chat.fetch(c.req.raw));
 */
export function chatChannel(options: ChatChannelOptions): ChatChannel {
  const [{ record, urgent, ...common }, own] = splitOptions({ ...options, to: undefined });
  const { name, maxBytes } = readOptions("chatChannel", optionsSchema, { ...own, to: options.to });
  // The public type names no optional package.
  const settings: Settings = { ...options, name, maxBytes, adapters: options.adapters as readonly Adapter[] };
  const webhooks = new Webhooks();
  let running: { chat: Chat; link: ChannelLink<string> } | undefined;
  // An agent may resume before the channel has started, and may still post while its runtime closes.
  let started = (_: Session): void => {};
  let latest = new Promise<Session>((resolve) => {
    started = resolve;
  });
  settings.adapters.forEach(stopOwnRetries);

  async function run(link: ChannelLink<string>): Promise<void> {
    const { Chat, parseMarkdown } = await importOptional("chat", import("chat"));
    const state = new BusState(link, () => webhooks.values());
    const session: Session = { ...settings, link, state, parseMarkdown };
    const chat: Chat = new Chat({
      userName: "bot",
      adapters: Object.fromEntries(settings.adapters.map((adapter) => [adapter.name, adapter])),
      state,
      // The agent has its own queue. By default the SDK drops a message that comes during another.
      concurrency: "concurrent",
      logger: loggerFor(link, webhooks),
    });
    listen(chat, session);
    try {
      await chat.initialize().catch(explainStart);
      started(session);
      latest = Promise.resolve(session);
      running = { chat, link };
      link.ready();
      while (!link.signal.aborted) {
        await state.sweep(link.signal).catch(link.report);
        await sleep(link.clock, SWEEP_MS, link.signal).catch(() => {});
      }
    } finally {
      running = undefined;
      await webhooks.settled();
      await chat.shutdown();
    }
  }

  async function fetch(request: Request): Promise<Response> {
    const platform = new URL(request.url).pathname.split("/").findLast(Boolean)?.toLowerCase();
    const adapter = settings.adapters.find((each) => each.name === platform);
    if (!adapter) return notFound();
    if (!running) return unavailable();
    const { link } = running;
    try {
      if (request.bodyUsed)
        throw new Error("A webhook's body was already read. Mount it before any body parser.");
      return await webhooks.answer(request, (...given) => adapter.handleWebhook(...given));
    } catch (error) {
      link.report(new Error(describeFailure(error)));
      return unavailable();
    }
  }

  return {
    ...common,
    name,
    to: addressOfEvent,
    // An edit wakes nobody, or a corrected typo would have the work done twice.
    record: (event) => isEdit(event) || (typeof record === "function" ? record(event) : record),
    urgent: (event) => !isEdit(event) && (urgent?.(event) ?? false),
    plugins: outboundPlugins(settings, () => latest),
    run,
    fetch,
  };
}

function listen(chat: Chat, session: Session): void {
  async function take(adapter: Adapter, message: Message, edited = message.metadata.edited): Promise<void> {
    try {
      await receive(session, { adapter, message, edited });
    } catch (error) {
      // The platform would send it again and again, and Telegram would hold up the chat's later messages.
      if (!hasCode(error, "invalid_event", "invalid_address")) throw error;
      session.link.report(error);
    }
  }
  chat.onDirectMessage(({ adapter }, message) => take(adapter, message));
  chat.onSubscribedMessage(({ adapter }, message) => take(adapter, message));
  // In a thread that no agent follows, a mention is news even if an edit has added it.
  chat.onNewMention(({ adapter }, message) => take(adapter, message, false));
  chat.onMessageUpdated(async (thread, message) => {
    const isFollowed = thread.isDM || (await thread.isSubscribed());
    if (isFollowed || message.isMention) await take(thread.adapter, message, isFollowed);
  });
  // On Telegram a command, such as /start or /stop, is a message in the chat.
  chat.onSlashCommand(async ({ adapter, raw, command, text }) => {
    if (adapter.name !== "telegram") return;
    await take(adapter, Object.assign(adapter.parseMessage(raw), { text: `${command} ${text}` }));
  });
  chat.onAction((event) => press(session, event));
}

/** The SDK's other lines may quote messages. */
function loggerFor(link: ChannelLink<string>, webhooks: Webhooks): Logger {
  const logger: Logger = {
    child: () => logger,
    debug() {},
    info() {},
    warn() {},
    error(message, details) {
      webhooks.fail();
      link.report(new Error(`${message}. ${describeFailure(Object(details).error ?? details)}`));
    },
  };
  return logger;
}

function explainStart(error: unknown): never {
  const code = Object(error).code === "VALIDATION_ERROR" ? "invalid_config" : "channel_failed";
  throw new SafepointError(code, `An adapter could not start. ${describeFailure(error)}`);
}
