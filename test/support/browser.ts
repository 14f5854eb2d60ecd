import { accessSync, constants } from "node:fs";
import { delimiter, resolve } from "node:path";
import { type Browser, chromium } from "playwright-core";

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

if (!executablePath && process.env.CI) throw new Error(MISSING);

/** Tests that need a browser are skipped without one, and their title says so. */
export const hasBrowser = executablePath !== undefined;
export const BROWSER = hasBrowser ? "in Chromium" : `in Chromium (skipped: ${MISSING})`;

export const launchBrowser = (): Promise<Browser> =>
  chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
