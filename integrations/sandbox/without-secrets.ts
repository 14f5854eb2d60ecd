import type { Mask } from "../../base/masking/mask.ts";
import { textIn } from "../../base/text.ts";

/** The same file if it holds no secret, or else a masked copy. It throws if a label would damage the file. */
export function withoutSecrets(file: Buffer, mask: Mask): Buffer {
  const text = file.toString();
  const masked = mask.text(text);
  if (textIn(file) !== undefined) return masked === text ? file : Buffer.from(masked);
  // UTF-16 has a zero beside each character of a token.
  const narrow = file.toString("latin1").replaceAll("\0", "");
  if (masked === text && mask.text(narrow) === narrow) return file;
  throw new Error(
    "The file holds a secret and is not UTF-8 text, so it was not sent. Make it again without the secret.",
  );
}
