import { z } from "zod";
import type { Tool } from "../../actors/index.ts";
import { passes } from "../../base/validation.ts";
import type { Identity } from "../../plugins/identity/index.ts";
import { type CommandOptions, type Outcome, runCommand } from "../../sandbox/shell/command.ts";
import { compilePattern, Monitor } from "../../sandbox/shell/monitor.ts";
import { Output } from "../../sandbox/shell/output.ts";
import { slotsFor } from "../../sandbox/shell/slots.ts";
import type { SandboxLimits, Settings } from "./options.ts";
import type { DefineSandboxTool, SandboxContext } from "./sandbox-tool.ts";

/** Linux takes 128 KiB in one argument. */
const COMMAND_BYTES = 100_000;

/** The runtime's own timeout would report no output, so it comes well after ours. */
const MARGIN_MS = 30_000;

const command = z
  .string()
  .min(1)
  .refine(
    (text) => Buffer.byteLength(text) <= COMMAND_BYTES,
    `a command may have ${COMMAND_BYTES} bytes: put a longer one in a file with write_file`,
  );

export function shellTools(define: DefineSandboxTool, { limits, container, env: given }: Settings): Tool[] {
  const { commandMs, monitorMs, waitMs, graceMs, burstMs, silenceMs, outputBytes, shownChars } = limits;

  /** Makes a call wait until the worker has room. Monitors have slots of their own, since they hold them for long. */
  const inTurn =
    <Input>(
      kind: "commands" | "monitors",
      work: (input: Input, context: SandboxContext) => Promise<string>,
    ) =>
    (input: Input, context: SandboxContext): Promise<string> => {
      const onWait = (): void => {
        const news = `It has not started yet: too many ${kind} are running. It starts when one of them ends.`;
        context.stepAside();
        if (kind === "commands") context.progress(news);
        else context.notify(news);
      };
      const request = { agent: context.sandbox.path, signal: context.signal, waitMs, onWait };
      return slotsFor(kind, limits[kind]).run(request, () => work(input, context));
    };

  /** A command that was stopped is an error, since a value would say that it had succeeded. */
  async function run(
    { sandbox, callId, identity, stepAside }: SandboxContext,
    options: Omit<CommandOptions, "env" | "graceMs" | "outputBytes">,
    epilogue = (): string => "",
  ): Promise<string> {
    const env = { ...envOf(await identity()), ...given };
    const outcome = await runCommand(sandbox, { ...options, env, graceMs, outputBytes, onStart: stepAside });
    const report = [verdictOn(outcome, { ...limits, ...options }), epilogue(), `${options.output}`];
    const text = report.filter(Boolean).join("\n");
    if (outcome.stopped) throw new Error(text);
    await sandbox.audit({ action: "exit", callId, exitCode: outcome.exitCode }).catch(() => {});
    return text;
  }

  const runShell = define({
    name: "run_shell",
    description:
      "Run a bash command on your own Linux computer, and wait for it. It starts in /workspace/project, your own folder. " +
      "/workspace/shared is shared with the user, and your parent and sub-agents: a path shared/x means /workspace/shared/x. " +
      "Only files under /workspace " +
      "last: /tmp, variables and background processes end with the command. Pass files on by their paths.",
    input: z.object({
      command,
      timeoutSeconds: z
        .number()
        .positive()
        .max(commandMs / 1000)
        .optional(),
    }),
    timeoutMs: waitMs + commandMs + graceMs + MARGIN_MS,
    run: inTurn("commands", ({ command, timeoutSeconds }, context) =>
      run(context, {
        command,
        output: new Output(context.sandbox, { name: context.callId, shownChars }),
        signal: context.signal,
        timeoutMs: timeoutSeconds ? timeoutSeconds * 1000 : commandMs,
      }),
    ),
  });

  const monitorShell = define({
    name: "monitor_shell",
    description:
      "Run a long bash command as a task, on the same computer as run_shell. You are woken by its new lines, " +
      "by a long silence, and when it exits, so do not poll it. Stop it with cancel_task." +
      (container
        ? ""
        : " Start servers with it: your other commands and your browser reach them at localhost."),
    input: z.object({
      command,
      match: z
        .string()
        .max(1000)
        .superRefine(passes(compilePattern))
        .optional()
        .describe("Only lines that match wake you. A regular expression, in any case, with no lookaround."),
    }),
    background: true,
    timeoutMs: waitMs + monitorMs + graceMs + MARGIN_MS,
    run: inTurn("monitors", async ({ command, match }, context) => {
      const { sandbox, callId, signal, notify, progress } = context;
      const output = new Output(sandbox, { name: callId, shownChars: Math.ceil(shownChars / 4) });
      signal.throwIfAborted();
      await sandbox.quota.refresh();
      await output.keepInFile();
      progress(`Its output so far is in ${output.path}`);
      const monitor = new Monitor({
        pattern: match ? compilePattern(match) : undefined,
        burstMs,
        silenceMs,
        onLines: notify,
        onSilence: () =>
          notify(
            `It still runs, and has written nothing for ${silenceMs / 1000} s. Its output is in ${output.path}`,
          ),
      });
      // Lines that match may lie in the part of the output that is left out.
      const unreported = (): string => {
        const lines = monitor.close();
        return match && lines ? `New matching lines:\n${lines}\nOutput:` : "";
      };
      try {
        const onText = (text: string): Promise<void> => monitor.add(text);
        return await run(context, { command, output, signal, timeoutMs: monitorMs, onText }, unreported);
      } finally {
        monitor.close();
        await output.close();
      }
    }),
  });

  return [runShell, monitorShell];
}

function envOf({ name, email }: Identity): Record<string, string> {
  const prefixes = ["AGENT", "GIT_AUTHOR", "GIT_COMMITTER"];
  const variables = prefixes.flatMap((prefix) => [
    [`${prefix}_NAME`, name],
    [`${prefix}_EMAIL`, email],
  ]);
  return Object.fromEntries(variables.filter(([, value]) => value));
}

/** Without this, the model would take a server that it has started with `&` to be running. */
function noteOn({ count, names }: NonNullable<Outcome["killed"]>): string {
  const list = [
    ...names.map((name) => `\`${name}\``),
    ...(count > names.length ? [`${count - names.length} more`] : []),
  ];
  return `Killed what it left running in the background: ${list.join(", ")}. To keep a program running, give it to monitor_shell, without &.`;
}

function verdictOn(
  { exitCode, stopped, killed, disk }: Outcome,
  limits: SandboxLimits & { timeoutMs: number },
): string {
  if (stopped === "disk")
    return `The command was stopped, because ${disk}${exitCode === 0 ? " It had just reached its end, with exit code 0." : ""}`;
  if (!stopped) return [`Exit code ${exitCode}.`, disk, killed && noteOn(killed)].filter(Boolean).join(" ");
  const causes = {
    cancel: "it was cancelled",
    time: `it ran for ${limits.timeoutMs / 1000} s`,
    output: `it wrote over ${limits.outputBytes} bytes of output`,
    memory: `it took over ${limits.memoryBytes} bytes of memory`,
  };
  return `The command was stopped, because ${causes[stopped]}. None of its processes is left.`;
}
