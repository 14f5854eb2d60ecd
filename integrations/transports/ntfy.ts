// Checked against the server itself, and `server/errors.go` and `server/util.go` in binwiederhier/ntfy.
import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import { type Card, type Transport, TransportError } from "../../plugins/messaging/index.ts";
import { baseUrlSchema, post, type Service, tokenSchema } from "./http.ts";
import { sendInParts } from "./parts.ts";
import { cut, oneLine } from "./text.ts";

/** The options of `ntfyTransport`. */
export interface NtfyOptions {
  /** The server. It has no default, so that nobody publishes to a public one by omission. */
  baseUrl: string;
  /** An access token, for a server that wants one. */
  token?: string | undefined;
  /** Default: `"ntfy"`. */
  name?: string | undefined;
}

const optionsSchema = z.strictObject({
  baseUrl: baseUrlSchema,
  token: tokenSchema.optional(),
  name: z.string().min(1).default("ntfy"),
});

const PRIORITY = { low: "2", normal: "3", urgent: "5" };
const bytes = (max: number) => ({ max, size: (text: string) => Buffer.byteLength(text) });
const serviceError = z.object({ error: z.string() }).transform(({ error }) => ({ reason: error }));
const receipt = z.object({ id: z.string() });

/** As an RFC 2047 word, so that any text is safe in a header. */
const encoded = (text: string): string => `=?UTF-8?B?${Buffer.from(text).toString("base64")}?=`;
const line = (text: string): string => cut(oneLine(text), bytes(250));

/**
 * Push notifications through an ntfy server. The address is a topic.
 *
 * Urgency becomes priority 2, 3 or 5, and a card's first three links become buttons. Text goes in up to four parts of
 * 4,095 bytes. Files need the server's `attachment-cache-dir`, and must fit its size limit, 15 MB by default.
 */
export function ntfyTransport(options: NtfyOptions): Transport {
  const { baseUrl, token, name } = readOptions("ntfyTransport", optionsSchema, options);
  const service: Service = { name: "ntfy", secrets: [token], serviceError };
  const login = token ? { authorization: `Bearer ${token}` } : undefined;

  return {
    name,
    async send(message, { address, signal }) {
      if (!/^[\w-]{1,64}$/.test(address)) {
        throw new TransportError(
          "refused",
          "An ntfy topic is 1 to 64 letters, digits, hyphens or underscores.",
        );
      }
      const title = line(message.title ?? "");
      const actions = actionsOf(message.card);
      const publish = (body: string | Blob, first: boolean, extra?: Record<string, string>) => {
        const priority = PRIORITY[first ? message.urgency : "low"];
        const headers = {
          ...login,
          ...extra,
          "x-priority": priority,
          ...(title && { "x-title": encoded(title) }),
        };
        return post(service, { url: `${baseUrl}/${address}`, headers, body, signal, receipt });
      };
      // The title has its own field, and is needed in the body only if it is all there is.
      const body = { ...message, title: message.text.trim() ? undefined : message.title };
      return sendInParts(body, {
        // The server turns a body of 4,096 bytes into a file.
        limit: bytes(4095),
        say: publish,
        show: actions && ((text) => publish(text, true, { "x-actions": encoded(JSON.stringify(actions)) })),
        upload: (file) =>
          publish(new Blob([file.data]), false, { "x-filename": encoded(line(file.name) || "file") }),
      });
    },
  };
}

/** ntfy shows three buttons, and proxies limit a header's size. The text has every link. */
function actionsOf(card: Card | undefined) {
  const links = card?.links?.filter(({ url }) => Buffer.byteLength(url) <= 1000).slice(0, 3);
  if (!links?.length) return undefined;
  return links.map(({ label, url }) => ({ action: "view", label: line(label) || line(url), url }));
}
