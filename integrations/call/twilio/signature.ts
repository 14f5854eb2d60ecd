import { createHmac } from "node:crypto";
import { isSameSecret } from "../../../base/masking/same-secret.ts";

/** Twilio signs some URLs with their port and some without, so its own library tries both. */
function spellings(url: string): string[] {
  const [, scheme = "", host, port, rest] = /^(\w+):\/\/([^/]+?)(:\d+)?(\/.*)$/s.exec(url) ?? [];
  const usual = scheme.endsWith("s") ? ":443" : ":80";
  return [`${scheme}://${host}${rest}`, `${scheme}://${host}${port ?? usual}${rest}`];
}

/** Whether `signature` is the HMAC-SHA1 of the URL, followed by the form's names and values in sorted order. */
export function isSigned(
  authToken: string,
  { url, form, signature }: { url: string; form?: URLSearchParams; signature: unknown },
): boolean {
  if (typeof signature !== "string") return false;
  const fields = new URLSearchParams(form);
  fields.sort();
  const content = [...fields].flat().join("");
  return spellings(url).some((spelling) =>
    isSameSecret(signature, createHmac("sha1", authToken).update(spelling).update(content).digest("base64")),
  );
}

export const BAD_SIGNATURE =
  "X-Twilio-Signature is missing or wrong. Check that authToken is the account's, and that publicUrl is the URL that Twilio requests.";
