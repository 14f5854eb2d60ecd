import { describe, expect, test } from "vitest";
import { tempDir } from "../support/harness.ts";
import { needs } from "../support/sandbox.ts";
import { useBuild } from "./project.ts";

const project = useBuild();
const { there, title } = needs(
  "with the sandbox's programs",
  "bwrap",
  "socat",
  "adb",
  "chromium",
  "Xvfb",
  "x11vnc",
);

describe.skipIf(!there)(title, () => {
  test("doctor finds that each part works", async () => {
    const { json, code } = await project().run("doctor --json");
    expect(json).toEqual(["shell", "network", "desktop", "phone"].map((part) => ({ part, works: true })));
    expect(code).toBe(0);
  });
});

test("with none, doctor says what to install, and fails", async () => {
  const { stdout, code } = await project().run("doctor", { env: { PATH: tempDir() } });
  expect(stdout).toMatch(
    /^shell .*apt install bubblewrap.*\nnetwork +It needs the shell.*\ndesktop .*\nphone .*adb/,
  );
  expect(code).toBe(1);
});
