import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../base/error.ts";
import { importOptional } from "../../base/optional-imports.ts";
import { readOptions } from "../../base/validation.ts";
import { checkDesktop } from "../../sandbox/desktop/check.ts";
import { succeeds } from "../../sandbox/isolation/launch.ts";
import { checkAdb } from "../../sandbox/phone/adb.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { optionsSchema, type SandboxOptions } from "./options.ts";
import { Sandboxes } from "./sandboxes.ts";

type Part = "shell" | "network" | "desktop" | "phone";

export type Finding = { part: Part } & ({ works: true } | { works: false; remedy: string });

/** Each trial really runs its part (for the phone, only adb), and rejects with what the tools themselves would say. */
const TRIALS: readonly { part: Part; needs?: Part; run(sandbox: Sandbox): Promise<unknown> }[] = [
  {
    part: "shell",
    run: async (sandbox) => succeeds(await sandbox.start({ argv: ["bash", "-c", "realpath ."] })),
  },
  {
    part: "network",
    needs: "shell",
    run: async (sandbox) => succeeds(await sandbox.start({ argv: ["true"], online: true })),
  },
  { part: "desktop", needs: "shell", run: checkDesktop },
  {
    part: "phone",
    async run() {
      const { ok, detail } = await checkAdb();
      if (!ok) throw new Error(detail);
      await importOptional("fast-xml-parser", import("../../sandbox/phone/ui-tree.ts"));
    },
  },
];

/** Tries each part of the sandbox in a temporary folder. Nothing that it starts can reach any host. */
export async function* diagnose(options: Pick<SandboxOptions, "container">): AsyncGenerator<Finding> {
  const dir = await mkdtemp(join(tmpdir(), "safepoint-doctor-"));
  const address = { kind: "doctor", name: "trial" };
  let sandbox: Sandbox | undefined;
  try {
    const settings = readOptions("the sandbox", optionsSchema, { ...options, dir, network: { allow: [] } });
    sandbox = await new Sandboxes(settings).of({ address, root: address, metadata: {} });
    const working = new Set<Part>();
    for (const { part, needs, run } of TRIALS) {
      try {
        if (needs && !working.has(needs)) throw new Error(`It needs the ${needs}. Mend that first.`);
        await run(sandbox);
        working.add(part);
        yield { part, works: true };
      } catch (error) {
        yield { part, works: false, remedy: messageOf(error) };
      }
    }
  } finally {
    await sandbox?.remove().catch(() => {});
    await rm(dir, { recursive: true, force: true });
  }
}
