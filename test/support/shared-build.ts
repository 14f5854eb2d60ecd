import { spawnSync } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { inject, vi } from "vitest";

/** The folder of the built package. The first test file that asks builds it, and the others wait for that. */
export async function sharedBuild() {
  const dir = inject("buildDir");
  const [built, failure] = [join(dir, "package"), join(dir, "failure")];
  mkdirSync(dir, { recursive: true });
  if (claim(built)) {
    copyFileSync("package.json", join(built, "package.json"));
    symlinkSync(join(process.cwd(), "node_modules"), join(built, "node_modules"));
    const args = ["--import", "tsx", "scripts/build.ts", "--quick", "--into", built];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8" });
    writeFileSync(`${failure}.part`, status === 0 ? "" : `The build failed.\n${stdout}${stderr}`);
    renameSync(`${failure}.part`, failure);
  }
  await vi.waitUntil(() => existsSync(failure), { timeout: 60_000 });
  const message = readFileSync(failure, "utf8");
  if (message) throw new Error(message);
  return built;
}

function claim(path) {
  try {
    mkdirSync(path);
    return true;
  } catch (error) {
    if (error.code === "EEXIST") return false;
    throw error;
  }
}
