// A secret must get from the agent's worker to the line's, and all that passes between them is stored. So it is
// encrypted for a key that only the line's session has, and that ends with it: X25519, SHA-256 and AES-256-GCM.

import {
  createCipheriv,
  createDecipheriv,
  createHash,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  type KeyObject,
} from "node:crypto";

/** Each message has a key of its own, so one nonce does for all. */
const NONCE = Buffer.alloc(12);
/** Hides the length of a short secret. */
const PADDED_CHARS = 64;

export interface KeyPair {
  publicKey: string;
  privateKey: KeyObject;
}

export function newKeyPair(): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync("x25519");
  return { publicKey: publicKey.export({ type: "spki", format: "der" }).toString("base64"), privateKey };
}

function sharedKey(privateKey: KeyObject, theirs: string): Buffer {
  const publicKey = createPublicKey({ key: Buffer.from(theirs, "base64"), type: "spki", format: "der" });
  return createHash("sha256").update(diffieHellman({ privateKey, publicKey })).digest();
}

export function seal(text: string, publicKey: string): string {
  const own = newKeyPair();
  const cipher = createCipheriv("aes-256-gcm", sharedKey(own.privateKey, publicKey), NONCE);
  const body = Buffer.concat([cipher.update(text.padEnd(PADDED_CHARS)), cipher.final()]);
  return [own.publicKey, body.toString("base64"), cipher.getAuthTag().toString("base64")].join(".");
}

export function unseal(sealed: string, { privateKey }: KeyPair): string {
  const [theirs = "", body = "", tag = ""] = sealed.split(".");
  const decipher = createDecipheriv("aes-256-gcm", sharedKey(privateKey, theirs), NONCE);
  decipher.setAuthTag(Buffer.from(tag, "base64"));
  return Buffer.concat([decipher.update(body, "base64"), decipher.final()])
    .toString()
    .trimEnd();
}
