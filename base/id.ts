import { randomInt } from "node:crypto";

const ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/** Nine letters and digits: the one form of call id that every server accepts. */
export function newId(): string {
  let id = "";
  while (id.length < 9) id += ALPHABET[randomInt(ALPHABET.length)];
  return id;
}
