// No engine runs here. A stand-in records what it is asked, and so shows only that we ask for the right thing.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { tempDir } from "../../support/harness.ts";
import { withSandbox } from "../../support/sandbox.ts";

function standIn(engine, run) {
  const bin = tempDir();
  const remove = "until [ -s pid ]; do sleep 0.01; done; kill $(cat pid)";
  const script = `#!/bin/sh\ncd ${bin}; printf '%s\\0' "$@" >"$1"\ncase $1 in run) ${run} ;; rm) ${remove} ;; esac`;
  writeFileSync(join(bin, engine), script, { mode: 0o755 });
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  onTestFinished(() => vi.unstubAllEnvs());
  return (verb) => readFileSync(join(bin, verb), "utf8").split("\0");
}

test.each(["docker", "podman"])(
  "%s is asked for a confined container, with credentials by name only",
  async (engine) => {
    const asked = standIn(engine, 'echo "has $TOKEN"');
    const dir = join(tempDir(), 'a,"b');
    const { shell } = await withSandbox({
      dir,
      container: { engine, image: "debian:12" },
      credentials: { TOKEN: "hunter2" },
    });
    expect(await shell("--help")).toBe("Exit code 0.\nhas [credential TOKEN]\n");
    const words = asked("run");
    const flags = words.slice(0, words.indexOf("debian:12"));
    expect(flags).toEqual(
      expect.arrayContaining([
        "--rm",
        "--network=none",
        "--read-only",
        "--cap-drop=ALL",
        "--pids-limit=512",
        "--oom-score-adj=1000",
        "--env=TOKEN",
      ]),
    );
    expect(flags.filter((flag) => flag.startsWith("--mount"))).toEqual([
      expect.stringMatching(/a,""b.*workspace","target=\/workspace"$/),
      expect.stringMatching(/"target=\/workspace\/shared"$/),
      expect.stringMatching(/"target=\/workspace\/\.logs","readonly"$/),
    ]);
    expect(flags).not.toContain("--help");
    expect(words.join()).not.toContain("hunter2");
  },
);

test("a container that outlasts its grace period is removed by name", async () => {
  const asked = standIn("docker", "echo $$ >pid; exec sleep 100");
  const { use } = await withSandbox({ container: { image: "stuck" }, limits: { graceMs: 1 } });
  expect(await use("run_shell", { command: "true", timeoutSeconds: 0.1 })).toContain("was stopped");
  expect(asked("rm").slice(0, 3)).toEqual(["rm", "--force", asked("run")[2]]);
});
