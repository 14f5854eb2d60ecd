import { createRequire } from "node:module";

/** Safepoint's own version, as other programs are told it. */
export const packageVersion = (): string =>
  (createRequire(import.meta.url)("safepoint/package.json") as { version: string }).version;
