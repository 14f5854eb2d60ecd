import { execFileSync, spawnSync } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";

const program = [join(homedir(), ".cache/safepoint/go/bin/go"), "go", "/usr/local/go/bin/go"].find(
  (name) => spawnSync(name, ["version"]).status === 0,
);
const MISSING = "Go is not installed. Run: npm run setup";

export const go = {
  /** Tests that need it are skipped without it, and their title says so. In CI they fail. */
  available: Boolean(program || process.env.CI),
  title: program ? "in Go" : `in Go (skipped: ${MISSING})`,
  /** The setup's own settings, so that what it has compiled is used again. */
  env: { GOTOOLCHAIN: "auto", CGO_ENABLED: "0" },
  program(): string {
    if (!program) throw new Error(MISSING);
    return program;
  },
  gofmt: (): string => join(execFileSync(go.program(), ["env", "GOROOT"]).toString().trim(), "bin/gofmt"),
};
