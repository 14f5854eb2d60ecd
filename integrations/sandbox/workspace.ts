import type { Address } from "../../base/address.ts";
import { asSafepointError } from "../../base/error.ts";
import { readOptions } from "../../base/validation.ts";
import type { AuditRecord } from "../../sandbox/audit.ts";
import { readFile, writeFile } from "../../sandbox/files.ts";
import { SHARED } from "../../sandbox/layout.ts";
import { optionsSchema, type SandboxOptions } from "./options.ts";
import { Sandboxes } from "./sandboxes.ts";

/** An agent's files, for your own code. Paths are the agent's: relative to `/workspace/project`, or under `/workspace`. */
export interface Workspace {
  /** It refuses a file over `limits.transferBytes`. Nothing in it is masked. */
  read(path: string): Promise<Buffer>;
  /** Makes or replaces a file, and resolves with the path to tell the agent. `shared/` is always the shared folder. */
  write(path: string, data: string | Uint8Array): Promise<string>;
  /** Its audit log, oldest first. */
  audit(): AsyncIterable<AuditRecord>;
}

/**
 * Opens an agent's workspace, given the options of its `sandboxTools`. Use this and never the folder itself,
 * where the agent may have left a link to a file of yours. A sub-agent needs its `root` too. Give it the same `limits`,
 * since `write` refuses what does not fit the quota.
 *
 * @example
 * const path = await openWorkspace({ dir }, alice).write("shared/sales.csv", upload);
 * await alice.send(`Chart ${path}.`);
 */
export function openWorkspace(
  options: SandboxOptions,
  { address, root = address }: { address: Address; root?: Address },
): Workspace {
  const settings = readOptions("openWorkspace", optionsSchema, options);
  const sandbox = new Sandboxes(settings).offline({ address, root });
  const fail = (error: unknown): never => {
    throw asSafepointError(error, "sandbox_failed");
  };
  return {
    read: (path) => readFile(sandbox, { path, maxBytes: settings.limits.transferBytes }).catch(fail),
    write(given, data) {
      // An upload must stay out of a repository that has its own `shared`.
      const path = given.replace(/^shared(?=\/)/, SHARED);
      return writeFile(sandbox, { path, data: typeof data === "string" ? Buffer.from(data) : data }).catch(
        fail,
      );
    },
    async *audit() {
      try {
        yield* sandbox.records();
      } catch (error) {
        fail(error);
      }
    },
  };
}
