import { execFile, spawnSync } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { compiled } from "../support/compiled.ts";
import { tempDir } from "../support/harness.ts";

const MISSING = "needs unshare, and the right to mount a tmpfs in a namespace";
const MOUNT = ["-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'];
const canMount = spawnSync("unshare", [...MOUNT, "/tmp", "true"]).status === 0;
if (!canMount && process.env.CI) throw new Error(`This test ${MISSING}.`);

describe.skipIf(!canMount)(`on a full disk${canMount ? "" : ` (${MISSING})`}`, () => {
  test.for([
    ["send rejects, an agent waits with its tool's result, and no later event is lost", "wait"],
    ["the store closes and opens, and a delete makes room", "reopen"],
    ["that the store itself has filled, deletes make room", "outgrow"],
    ["a migration fails, and loses nothing", "migrate"],
  ])("%s", { timeout: 120_000 }, async ([, scenario], { signal }) => {
    const dir = tempDir();
    const node = [process.execPath, await compiled("test/fixtures/full-disk.ts"), scenario, dir];
    const { stdout } = await promisify(execFile)("unshare", [...MOUNT, dir, ...node], { signal });
    expect(stdout).toBe("passed\n");
  });
});
