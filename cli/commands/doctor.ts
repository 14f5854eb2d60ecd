import { diagnose } from "../../integrations/sandbox/diagnose.ts";
import { CommandError, EXIT, type ExitCode } from "../failure.ts";
import type { Printer } from "../view/printer.ts";

/** It fails only if there is no shell: the other parts are optional. */
export async function doctor(
  { image, engine }: { image?: string; engine?: "docker" | "podman" },
  printer: Printer,
): Promise<ExitCode> {
  if (engine && !image) throw new CommandError("usage", "--engine needs --image.");
  let exitCode: ExitCode = EXIT.ok;
  for await (const finding of diagnose({ container: image ? { image, engine } : undefined })) {
    const { part: label } = finding;
    printer.print(
      finding,
      finding.works
        ? { label, text: "works", color: "green" }
        : { label, text: finding.remedy, color: "red" },
    );
    if (label === "shell" && !finding.works) exitCode = EXIT.failed;
  }
  return exitCode;
}
