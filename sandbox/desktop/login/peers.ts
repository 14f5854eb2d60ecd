import { join } from "node:path";
import { dependencyFile, importCommonJs, packageFolder } from "../../../base/bundling.ts";
import type { LoginServer } from "./server.ts";

/** Loads what only a login needs. If a package is missing, the error says how to install it. */
export async function loadLoginServer(): Promise<LoginServer> {
  try {
    const noVnc = join(dependencyFile(packageFolder("A login"), "@novnc/novnc"), "../..");
    return (await importCommonJs(import("./server.ts"))).loginServer(noVnc);
  } catch (cause) {
    if (!/MODULE_NOT_FOUND$/.test(Object(cause).code)) throw cause;
    throw new Error("A login needs a package that is not installed. Run: npm install ws @novnc/novnc", {
      cause,
    });
  }
}
