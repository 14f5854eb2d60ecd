import { accessSync, constants } from "node:fs";
import { delimiter, resolve } from "node:path";
import type { Browser } from "playwright-core";

// The same names as in scripts/install-programs.sh.
const NAMES = [
  "chromium",
  "chromium-browser",
  "google-chrome",
  "google-chrome-stable",
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
  "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
const MISSING = "neither Chrome nor Chromium is installed. Run: npm run setup";

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

const dirs = (process.env.PATH ?? "").split(delimiter);
const executablePath = NAMES.flatMap((name) => dirs.map((dir) => resolve(dir, name))).find(isProgram);

/** Tests that need a browser are skipped without one, and their title says so. In CI they fail. */
export const hasBrowser = Boolean(executablePath || process.env.CI);
export const BROWSER = hasBrowser ? "in Chromium" : `in Chromium (skipped: ${MISSING})`;

export async function launchBrowser(): Promise<Browser> {
  if (!executablePath) throw new Error(MISSING);
  // It takes a second to load, which a file's other tests need not pay.
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
