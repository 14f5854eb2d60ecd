import type { z } from "zod";
import { messageOf } from "../../machines/error.ts";
import { clip } from "../../machines/markers.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { AgentRef } from "../definition.ts";
import { Shown, toText } from "../tools/execute.ts";
import { defineTool, type Tool, type ToolContext, type ToolOptions } from "../tools/tool.ts";
import type { Sandboxes } from "./sandboxes.ts";

const LOGGED_CHARS = 500;

export interface SandboxToolOptions<Input extends z.ZodType>
  extends Omit<ToolOptions<Input>, "run" | "onDelete"> {
  /** What the audit log keeps of the input. Default: all of it. */
  logged?(input: z.output<Input>): unknown;
  run(input: z.output<Input>, context: ToolContext & { sandbox: Sandbox }): unknown;
}

export type DefineSandboxTool = <Input extends z.ZodType = z.ZodObject<Record<never, never>>>(
  options: SandboxToolOptions<Input>,
) => Tool<Input>;

/** Makes tools that act in their agent's sandbox. A call is logged before it runs, and what it reports is masked. */
export function toolsIn(sandboxes: Sandboxes): DefineSandboxTool {
  const onDelete = (agent: AgentRef): Promise<void> => sandboxes.offline(agent).remove();

  return ({ logged = (input) => input, run, ...options }) =>
    defineTool({
      ...options,
      onDelete,
      async run(input, context) {
        const { callId, signal } = context;
        const sandbox = await sandboxes.of(context);
        signal.throwIfAborted();
        await sandbox.audit({ action: options.name, callId, input: logged(input) });
        // The call has had its effect, and the model must hear that, whatever becomes of the log.
        const logEnd = (details: object): Promise<void> =>
          sandbox.audit({ action: "end", callId, ...details }).catch(() => {});
        try {
          const result = await run(input, Object.assign(context, { sandbox }));
          await logEnd({ ok: true });
          return result instanceof Shown
            ? new Shown(sandbox.mask.text(toText(result.value)), result.images)
            : sandbox.mask.text(toText(result));
        } catch (error) {
          const message = sandbox.mask.text(messageOf(error));
          await logEnd({ ok: false, error: clip(message, LOGGED_CHARS) });
          throw new Error(message);
        }
      },
    });
}
