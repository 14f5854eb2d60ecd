import { z } from "zod";
import { messageOf } from "../../base/error.ts";
import { isLoopback } from "../transports/loopback.ts";

/** An IMAP or SMTP server, and the account on it. */
export interface MailServer {
  host: string;
  /** Default: 993 for IMAP and 465 for SMTP, or 143 and 587 if `tls` is `starttls` or `none`. */
  port?: number;
  user?: string;
  password?: string;
  /**
   * Default: `implicit` on ports 993 and 465. On any other it is `starttls`, which refuses a server that
   * cannot upgrade, or `none` if the host is loopback.
   */
  tls?: "implicit" | "starttls" | "none";
  /** The certificate authority to trust in place of the usual ones, as PEM. */
  ca?: string;
}

export const serverSchema = z.strictObject({
  host: z.string().regex(/^[^\s/@]+$/, "expected a host name, such as mail.example.com"),
  port: z.int().min(1).max(65_535).optional(),
  user: z.string().min(1).optional(),
  password: z.string().min(1).optional(),
  tls: z.enum(["implicit", "starttls", "none"]).optional(),
  ca: z.string().min(1).optional(),
});

const PORTS = { imap: { implicit: 993, plain: 143 }, smtp: { implicit: 465, plain: 587 } };

/** Fills in the port and the kind of TLS. */
export function endpointOf(protocol: keyof typeof PORTS, server: MailServer) {
  const { implicit, plain } = PORTS[protocol];
  const port = server.port ?? ((server.tls ?? "implicit") === "implicit" ? implicit : plain);
  const tls = server.tls ?? (port === implicit ? "implicit" : isLoopback(server.host) ? "none" : "starttls");
  return { port, tls };
}

/**
 * What went wrong, without the password, which a server may echo as it was sent. A library's error can
 * hold the whole exchange, so only this text is passed on, and never the error as a `cause`.
 */
export function describeFailure(error: unknown, { user = "", password }: MailServer): string {
  const text = [messageOf(error), Object(error).responseText].filter(Boolean).join(": ");
  if (!password) return text;
  const base64 = (plain: string) => Buffer.from(plain).toString("base64");
  const forms = [
    base64(`\0${user}\0${password}`),
    base64(password),
    password.replace(/["\\]/g, "\\$&"),
    password,
  ];
  return forms.reduce((rest, form) => rest.replaceAll(form, "[password]"), text);
}
