import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

/** The virtual environment that the setup makes from `examples/<example>/requirements.txt`. */
export function pythonFor(example: string) {
  const venv = join(homedir(), ".cache/safepoint/venvs", example);
  const installed = existsSync(join(venv, "requirements.txt"));
  const missing = `Python or the packages of examples/${example} are not installed. Run: npm run setup`;
  return {
    /** Tests that need it are skipped without it, and their title says so. In CI they fail. */
    available: installed || Boolean(process.env.CI),
    title: installed ? "in Python" : `in Python (skipped: ${missing})`,
    /** The path of `python`, or of a program that one of the packages has brought. */
    program(name = "python"): string {
      if (!installed) throw new Error(missing);
      return join(venv, "bin", name);
    },
  };
}
