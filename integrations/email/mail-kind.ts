export const MAIL_KINDS = ["personal", "list", "automated", "auto-reply", "bounce", "own", "agent"] as const;

/**
 * What a mail's headers say that it is. `list` includes marketing; `automated` is a receipt or an alert; `agent`
 * is from one agent's declared address to another's; `own` is any other mail from a declared address, from `self` or
 * from an `emailTransport`. Like every kind, these rest on headers that can be forged.
 */
export type MailKind = (typeof MAIL_KINDS)[number];

/** To answer one of these could start a loop, so by default they wake nobody. */
export const QUIET_KINDS: MailKind[] = ["own", "auto-reply", "bounce"];

/** The `X-Mailer` of what `emailTransport` sends. Unlike a Message-ID, relays leave it as it is. */
export const MAILER = "Safepoint";

/** Not the parser's own type, which the published types would then need installed. */
interface Head {
  headers: readonly { key: string; value: string }[];
  from?: { address?: string };
  subject?: string;
}

/**
 * `self` holds the agent's own addresses, in lower case. `declared` says whether only the sender is an agent's
 * declared address, or one of the other recipients too.
 */
export function mailKindOf(
  { headers, from, subject = "" }: Head,
  { self, declared }: { self: readonly string[]; declared?: "sender" | "both" | undefined },
): MailKind {
  const header = (name: string) => headers.find(({ key }) => key === name)?.value ?? "";
  const sender = from?.address?.toLowerCase() ?? "";
  const submitted = header("auto-submitted");
  const automatic = /^auto-/i.test(submitted);
  const report = /^multipart\/report/i.test(header("content-type"));

  const ours = declared || self.includes(sender) || (automatic && header("x-mailer") === MAILER);
  if (ours && declared !== "both") return "own";
  if (report) return /disposition-notification/i.test(header("content-type")) ? "auto-reply" : "bounce";
  if (/^mailer-daemon(@|$)/.test(sender) || header("x-failed-recipients")) return "bounce";
  if (
    /^auto-replied/i.test(submitted) ||
    /^auto.reply/i.test(header("precedence")) ||
    header("x-autoreply") ||
    header("x-autorespond") ||
    // Exchange marks its out-of-office replies as merely generated.
    (automatic && header("in-reply-to") && header("x-ms-exchange-inbox-rules-loop")) ||
    /^(automatic reply|auto-?reply|out of office autoreply):/i.test(subject)
  ) {
    return "auto-reply";
  }
  if (header("return-path") === "<>") return "bounce";
  if (declared) return "agent";
  if (header("list-id") || header("list-unsubscribe") || /^(bulk|list|junk)/i.test(header("precedence"))) {
    return "list";
  }
  return automatic ? "automated" : "personal";
}
