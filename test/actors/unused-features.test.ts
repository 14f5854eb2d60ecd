import { execFile } from "node:child_process";
import { realpathSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { sharedBuild } from "../support/shared-build.ts";

test("an agent runs no code of a feature that it does not use", async () => {
  const args = ["test/actors/fixtures/turn-coverage.mjs", realpathSync(await sharedBuild())];
  const { text, ran } = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  expect([text, ran]).toEqual(["Worked.", expect.arrayContaining(["actors/calls/run-tool.ts runTool"])]);
  // What remains adds messaging's methods to the handle, and finds that there is no trace to join and nobody to record one.
  expect([...new Set(ran.filter((name) => /^(plugins|integrations)\//.test(name)))].sort()).toEqual([
    "integrations/telemetry/metrics.ts findInstruments",
    "integrations/telemetry/propagation.ts activeTrace",
    "integrations/telemetry/propagation.ts headersOf",
    "integrations/telemetry/telemetry.ts",
    "integrations/telemetry/telemetry.ts #safely",
    "integrations/telemetry/telemetry.ts observe",
    "plugins/messaging/handle.ts withMessaging",
  ]);
});
