import { execFile } from "node:child_process";
import { realpathSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { sharedBuild } from "../support/shared-build.ts";

test("an agent runs no code of a feature that it does not use", async () => {
  const args = ["test/actors/fixtures/turn-coverage.mjs", realpathSync(await sharedBuild())];
  const { text, ran } = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  expect([text, ran]).toEqual(["Worked.", expect.arrayContaining(["actors/calls/run-tool.js runTool"])]);
  // What remains adds messaging's methods to the handle, and finds that there is no trace to join and nobody to record one.
  expect([...new Set(ran.filter((name) => /^(plugins|integrations)\//.test(name)))].sort()).toEqual([
    "integrations/telemetry/metrics.js findInstruments",
    "integrations/telemetry/propagation.js activeTrace",
    "integrations/telemetry/propagation.js headersOf",
    "integrations/telemetry/telemetry.js",
    "integrations/telemetry/telemetry.js #safely",
    "integrations/telemetry/telemetry.js observe",
    "plugins/messaging/handle.js withMessaging",
  ]);
});
