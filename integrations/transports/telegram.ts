// Written from Bot API 10.1, as described in PaulSonOfLars/telegram-bot-api-spec.
import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import type { Transport } from "../../plugins/messaging/index.ts";
import { baseUrlSchema, post, type Service } from "./http.ts";
import { sendInParts } from "./parts.ts";
import { cut, oneLine } from "./text.ts";

/** The options of `telegramTransport`. */
export interface TelegramOptions {
  /** The bot's token, from BotFather. */
  token: string;
  /** Default: `"telegram"`. */
  name?: string | undefined;
  /** Default: `"https://api.telegram.org"`. */
  baseUrl?: string | undefined;
}

const optionsSchema = z.strictObject({
  token: z
    .string()
    .trim()
    .regex(/^\d+:[\w-]+$/, "Expected a bot token: digits, a colon and a key"),
  name: z.string().min(1).default("telegram"),
  baseUrl: baseUrlSchema.default("https://api.telegram.org"),
});

const serviceError = z
  .object({
    ok: z.literal(false),
    description: z.string(),
    parameters: z.object({ retry_after: z.number(), migrate_to_chat_id: z.number() }).partial().optional(),
  })
  .transform(({ description, parameters: { retry_after: seconds, migrate_to_chat_id: moved } = {} }) => ({
    reason: moved ? `${description}. The chat's id is now ${moved}.` : description,
    retryAfterMs: seconds && seconds * 1000,
  }));

const receipt = z.object({ ok: z.literal(true) });

/**
 * Messages from a Telegram bot. The address is a chat's id, or a channel's `@username`.
 *
 * The person must have started a chat with the bot. Text goes with no markup, in up to four parts of 4,096 characters.
 * Telegram still recognises a bare `@username`, so in a group a name can notify its owner. A `low` message is silent, a
 * card's links become buttons, and files of up to 50 MB go as documents.
 */
export function telegramTransport(options: TelegramOptions): Transport {
  const { token, name, baseUrl } = readOptions("telegramTransport", optionsSchema, options);
  // The key alone, since a quoted URL may have its colon encoded.
  const service: Service = { name: "Telegram", secrets: [token.split(":")[1]], serviceError };
  const bot = `${baseUrl}/bot${token}`;

  return {
    name,
    async send(message, { address, signal }) {
      const say = (text: string, first: boolean, extra?: object) => {
        const body = JSON.stringify({
          chat_id: address,
          text,
          link_preview_options: { is_disabled: true },
          disable_notification: !first || message.urgency === "low",
          ...extra,
        });
        const headers = { "content-type": "application/json" };
        return post(service, { url: `${bot}/sendMessage`, headers, body, signal, receipt });
      };
      const rows = message.card?.links?.map(({ label, url }) => [
        { text: cut(oneLine(label) || url, { max: 64 }).toWellFormed(), url },
      ]);

      return sendInParts(message, {
        limit: { max: 4096 },
        maxFileBytes: 50_000_000,
        say,
        show: rows?.length
          ? (text) => say(text, true, { reply_markup: { inline_keyboard: rows } })
          : undefined,
        upload(file) {
          const body = new FormData();
          body.set("chat_id", address);
          body.set("disable_notification", "true");
          body.set("document", new Blob([file.data], { type: file.mediaType }), oneLine(file.name) || "file");
          return post(service, { url: `${bot}/sendDocument`, body, signal, receipt });
        },
      });
    },
  };
}
