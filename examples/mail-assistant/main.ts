// npx tsx cli/main.ts serve examples/mail-assistant/main.ts
// It needs a model (see docs/reference/models.md), IMAP_HOST, SMTP_HOST, MAIL_USER, MAIL_PASSWORD and NOTIFY,
// your own address.
import { modelFromEnv } from "safepoint";
import { mailAssistant } from "./assistant.ts";

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`Set ${name}.`);
  return value;
}

const account = { user: setting("MAIL_USER"), password: setting("MAIL_PASSWORD") };

export default mailAssistant({
  model: await modelFromEnv(),
  imap: { host: setting("IMAP_HOST"), ...account },
  smtp: { host: setting("SMTP_HOST"), ...account },
  notify: setting("NOTIFY"),
  calendar: [],
});
