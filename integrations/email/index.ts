export { type EmailChannelOptions, emailChannel } from "./email-channel.ts";
export { type EmailTransportOptions, emailTransport } from "./email-transport.ts";
export type { MailKind } from "./mail-kind.ts";
export type { Mail, MailAddress } from "./read-mail.ts";
export type { MailServer } from "./server.ts";
