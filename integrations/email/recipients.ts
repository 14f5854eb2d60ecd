/** Where mail servers note the address that they took a mail for. Each adds its own above the older ones. */
const STAMPS = new Set(["delivered-to", "x-original-to", "envelope-to", "x-delivered-to"]);

/** Each costs a look-up, and the sender chooses how many there are. */
const MOST_RECIPIENTS = 100;

interface Head {
  headers: readonly { key: string; value: string }[];
  /** The addresses in To and Cc. */
  named: readonly string[];
}

/**
 * Whom this copy of a mail is for, in lower case. The server's note wins over To and Cc: only it has a Bcc,
 * and a shared mailbox gets a copy for each recipient. One that names the mailbox itself tells nothing.
 */
export function recipientsOf({ headers, named }: Head, self: readonly string[]): string[] {
  // A mailbox's user name may have no domain.
  const isOwn = (email: string): boolean => self.includes(email) || self.includes(email.replace(/@.*/, ""));
  const stamped = headers
    .filter(({ key }) => STAMPS.has(key))
    .map(({ value }) =>
      value
        .toLowerCase()
        .split(/[\s,<>]+/)
        .filter((word) => word.includes("@")),
    )
    .find((emails) => !emails.every(isOwn));
  const emails = stamped ?? named.filter(Boolean).map((email) => email.toLowerCase());
  return [...new Set(emails)].slice(0, MOST_RECIPIENTS);
}
