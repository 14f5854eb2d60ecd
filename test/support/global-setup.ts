import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Provides the folder for `sharedBuild()`. It starts empty, so a run that needs no build pays for none. */
export default function setup(project) {
  const dir = mkdtempSync(join(tmpdir(), "safepoint-build-"));
  const empty = () => rmSync(dir, { recursive: true, force: true });
  project.provide("buildDir", dir);
  project.onTestsRerun(empty);
  return empty;
}
