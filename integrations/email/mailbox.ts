import { SafepointError } from "../../base/error.ts";
import { loadReaders } from "./libraries.ts";
import type { FetchedMail } from "./read-mail.ts";
import { describeFailure, endpointOf, type MailServer } from "./server.ts";

/** Routers drop a quiet connection long before the 29 minutes that IMAP allows. */
const RENEW_IDLE_MS = 4 * 60_000;

export interface Arrival {
  uid: number;
  received: Date;
}

/** One read-only IMAP connection. Each method rejects once it is lost, and no error holds the password. */
export interface Mailbox {
  /** Uids mean the same only while this does. */
  readonly validity: string;
  /** The highest uid that had been given out when the mailbox was opened. */
  readonly lastUid: number;
  after(uid: number): Promise<Arrival[]>;
  /** Resolves with nothing if the mail has been moved or deleted meanwhile. */
  fetch(arrival: Arrival, maxBytes: number): Promise<FetchedMail | undefined>;
  /** Waits in IDLE, unless mail has come since `after` was last called. */
  idle(): Promise<void>;
  close(): void;
}

export async function openMailbox(
  server: MailServer & { user: string; mailbox: string },
  signal: AbortSignal,
): Promise<Mailbox> {
  const [{ ImapFlow }] = await loadReaders();
  signal.throwIfAborted();
  const { host, user, password, ca, mailbox } = server;
  const { port, tls } = endpointOf("imap", server);
  const client = new ImapFlow({
    host,
    port,
    secure: tls === "implicit",
    doSTARTTLS: tls === "starttls",
    tls: { ca },
    auth: { user, pass: password },
    logger: false,
    disableAutoIdle: true,
    maxIdleTime: RENEW_IDLE_MS,
  });

  let hasNewMail = false;
  let wake = () => {};
  let lost: unknown;
  const close = () => {
    signal.removeEventListener("abort", close);
    client.close();
  };
  signal.addEventListener("abort", close);
  client.on("error", (error) => {
    lost ??= error;
  });
  client.on("close", () => wake());
  client.on("exists", () => {
    hasNewMail = true;
    wake();
  });

  async function attempt<Result>(command: () => Promise<Result>): Promise<Result> {
    try {
      const result = await command();
      // On a closed connection, some commands answer as if the mailbox were empty.
      if (!client.usable) throw lost ?? new Error("The connection was closed.");
      return result;
    } catch (error) {
      close();
      const message = `IMAP ${host}:${port}, ${mailbox}: ${describeFailure(error, server)}`;
      throw isMisconfigured(error) ? new SafepointError("invalid_config", message) : new Error(message);
    }
  }

  const opened = await attempt(async () => {
    await client.connect();
    if (!client.capabilities.has("IDLE") && !client.capabilities.has("IMAP4rev2")) {
      throw new SafepointError("invalid_config", "The server does not support IDLE.");
    }
    return client.mailboxOpen(mailbox, { readOnly: true });
  });

  return {
    validity: String(opened.uidValidity),
    lastUid: opened.uidNext - 1,
    after: (last) =>
      attempt(async () => {
        hasNewMail = false;
        if (!client.mailbox || client.mailbox.exists === 0) return [];
        const rows = await client.fetchAll(`${last + 1}:*`, { internalDate: true }, { uid: true });
        // A range that ends in * holds the newest mail even if that is below its start.
        return rows
          .filter(({ uid, internalDate }) => uid > last && internalDate)
          .map(({ uid, internalDate = 0 }) => ({ uid, received: new Date(internalDate) }))
          .sort((a, b) => a.uid - b.uid);
      }),
    fetch: (arrival, maxBytes) =>
      attempt(async () => {
        const query = { source: { maxLength: maxBytes + 1 } };
        const row = await client.fetchOne(String(arrival.uid), query, { uid: true });
        const source = row ? row.source : undefined;
        if (!source?.length) return undefined;
        return { ...arrival, mailbox, source: source.subarray(0, maxBytes), cut: source.length > maxBytes };
      }),
    idle: () =>
      attempt(async () => {
        if (hasNewMail) return;
        const idled = await new Promise((resolve, reject) => {
          wake = () => resolve(true);
          client.idle().then(resolve, reject);
        });
        if (idled === false) throw lost ?? new Error("The server ended IDLE.");
      }),
    close,
  };
}

function isMisconfigured(error: unknown): boolean {
  const { authenticationFailed, mailboxMissing, responseStatus, serverResponseCode } = Object(error);
  const passing = ["UNAVAILABLE", "LIMIT", "INUSE", "SERVERBUG"].includes(serverResponseCode);
  const badLogin = authenticationFailed && responseStatus === "NO" && !passing;
  return error instanceof SafepointError || Boolean(mailboxMissing || badLogin);
}
