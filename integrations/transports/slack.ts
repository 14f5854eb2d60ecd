// Written from `chat.postMessage` in slackapi/slack-api-specs, the file uploads in slackapi/node-slack-sdk, and the
// limits on blocks in slackapi/python-slack-sdk.
import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import type { Failed, OutgoingMessage, Transport } from "../../plugins/messaging/index.ts";
import { baseUrlSchema, post, type Service, tokenSchema } from "./http.ts";
import { sendInParts } from "./parts.ts";
import { blocksOf } from "./slack-blocks.ts";
import { escaped, escapedLength, nameFiles, oneLine } from "./text.ts";

/** The options of `slackTransport`. */
export interface SlackOptions {
  /** A bot token with the scope `chat:write`, and `files:write` for attachments. */
  token: string;
  /** Default: `"slack"`. */
  name?: string | undefined;
  /** Default: `"https://slack.com/api"`. */
  baseUrl?: string | undefined;
}

const optionsSchema = z.strictObject({
  token: tokenSchema,
  name: z.string().min(1).default("slack"),
  baseUrl: baseUrlSchema.default("https://slack.com/api"),
});

/** Slack reports most errors with status 200. Those that are not listed here are refusals. */
export const SLACK_OUTCOMES = new Map<string, Failed>([
  ["ratelimited", "retry"],
  ["rate_limited", "retry"],
  ["request_timeout", "retry"],
  ["service_unavailable", "retry"],
  ["internal_error", "unknown"],
  ["fatal_error", "unknown"],
]);

const serviceError = z
  .object({ ok: z.literal(false), error: z.string(), needed: z.string().optional() })
  .transform(({ error, needed }) => ({
    reason: needed ? `${error} (the token needs ${needed})` : error,
    outcome: SLACK_OUTCOMES.get(error),
  }));

const done = z.object({ ok: z.literal(true) });
const posted = done.extend({ channel: z.string() });
const reserved = done.extend({ upload_url: z.url({ protocol: /^https?$/ }), file_id: z.string() });

const AS_TEXT = { mrkdwn: "false", parse: "none", unfurl_links: "false", unfurl_media: "false" };
const limit = { max: 4000, size: escapedLength };

/**
 * Messages from a Slack bot. The address is a channel's id, or a user's id for a direct message.
 *
 * Invite the bot to a channel before you use its id. Markup and link previews are off, so the text cannot mention
 * anyone. It goes in up to four parts of 4,000 characters. A card becomes blocks if it fits them, and otherwise text.
 */
export function slackTransport(options: SlackOptions): Transport {
  const { token, name, baseUrl } = readOptions("slackTransport", optionsSchema, options);
  const service: Service = { name: "Slack", secrets: [token], serviceError };
  const headers = { authorization: `Bearer ${token}` };

  return {
    name,
    async send(message, { address, signal }) {
      const call = <Receipt>(method: string, fields: Record<string, string>, receipt: z.ZodType<Receipt>) =>
        post(service, {
          url: `${baseUrl}/${method}`,
          headers,
          body: new URLSearchParams(fields),
          signal,
          receipt,
        });

      // A file cannot be shared with a user's id, only with the conversation that the first answer names.
      let channel = address;
      const say = async (text: string, extra?: { blocks: string }) => {
        const fields = { channel, text: escaped(text), ...AS_TEXT, ...extra };
        ({ channel } = await call("chat.postMessage", fields, posted));
      };
      const blocks = blocksFor(message);

      return sendInParts(message, {
        limit,
        say: (text) => say(text),
        show: blocks && ((text) => say(text, { blocks: JSON.stringify(blocks) })),
        async upload(file) {
          const fields = { filename: oneLine(file.name), length: String(file.data.length) };
          const { upload_url: url, file_id: id } = await call("files.getUploadURLExternal", fields, reserved);
          await post(service, { url, body: new Blob([file.data]), signal, receipt: z.unknown() });
          await call(
            "files.completeUploadExternal",
            { files: JSON.stringify([{ id }]), channel_id: channel },
            done,
          );
        },
      });
    },
  };
}

/** Blocks hide the text, so they must say all that it does, and the text must be a single part. */
function blocksFor({ card, title = "", text, attachments }: OutgoingMessage): object[] | undefined {
  const names = nameFiles(attachments.filter((file) => "url" in file));
  if (!card || limit.size([title, text, names].join("\n\n")) > limit.max) return undefined;
  const body = [title === card.title ? "" : title, card.body, names].filter(Boolean).join("\n\n");
  return blocksOf({ ...card, body });
}
