import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: {
      "safepoint/email": source("actors/email/index.ts"),
      "safepoint/mcp": source("actors/mcp/index.ts"),
      "safepoint/inspector": source("inspector/index.ts"),
      "safepoint/sandbox": source("actors/sandbox/index.ts"),
      "safepoint/simulator": source("simulator/index.ts"),
      safepoint: source("index.ts"),
    },
  },
  test: {
    include: ["test/**/*.test.ts"],
    // Most of the slow tests wait for real servers, so they overlap well even on two cores.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    // Generous on purpose: tests wait for conditions, and none asserts a speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 5 } },
  },
});
