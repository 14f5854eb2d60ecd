import { createRequire } from "node:module";
import { join } from "node:path";
import type { LoginServer } from "./server.ts";

/** Loads what only a login needs. If a package is missing, the error says how to install it. */
export async function loadLoginServer(): Promise<LoginServer> {
  try {
    const noVnc = join(createRequire(import.meta.url).resolve("@novnc/novnc"), "../..");
    return (await import("./server.ts")).loginServer(noVnc);
  } catch (cause) {
    if (!/MODULE_NOT_FOUND$/.test(Object(cause).code)) throw cause;
    throw new Error("A login needs a package that is not installed. Run: npm install ws @novnc/novnc", {
      cause,
    });
  }
}
