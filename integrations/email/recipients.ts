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
 * The recipients of this copy of a mail, in lower case. The receiving server's header wins over To and Cc: only it
 * shows a Bcc, and a shared mailbox gets a copy for each recipient. A header that names the mailbox itself is
 * ignored.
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
