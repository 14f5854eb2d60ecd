import type { z } from "zod";
import type { AgentRef } from "../../actors/index.ts";
import { defineTool, type Tool, type ToolContext, type ToolOptions } from "../../actors/index.ts";
import { Shown } from "../../base/attachment.ts";
import { messageOf } from "../../base/error.ts";
import { Mask } from "../../base/masking/mask.ts";
import type { InputOf } from "../../base/schema/input-schema.ts";
import { clip, toText } from "../../base/text.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { joinQueue } from "./call-order.ts";
import type { Sandboxes } from "./sandboxes.ts";

const LOGGED_CHARS = 500;

export interface SandboxContext extends ToolContext {
  readonly sandbox: Sandbox;
  /** Lets the calls of later messages and of side sessions start. Without this they wait for the call's end. */
  stepAside(): void;
}

interface SandboxToolOptions<Input extends z.ZodType> extends Omit<ToolOptions<Input>, "run" | "onDelete"> {
  /** What the audit log keeps of the input. Default: all of it. */
  logged?(input: InputOf<Input>): unknown;
  run(input: InputOf<Input>, context: SandboxContext): unknown;
}

export type DefineSandboxTool = <Input extends z.ZodType = z.ZodObject<Record<never, never>>>(
  options: SandboxToolOptions<Input>,
) => Tool<Input>;

/** Makes tools that act in their agent's sandbox, in the order of their calls. */
export function toolsIn(sandboxes: Sandboxes): DefineSandboxTool {
  const onDelete = (agent: AgentRef): Promise<void> => sandboxes.offline(agent).remove();

  return ({ logged, run, ...options }) =>
    defineTool({
      ...options,
      sequence: "sandbox",
      onDelete,
      async run(input, context) {
        const { turn, stepAside } = joinQueue(sandboxes.offline(context).path, context.signal);
        try {
          const [sandbox] = await Promise.all([sandboxes.of(context), turn]);
          context.signal.throwIfAborted();
          await sandbox.create();
          await sandbox.audit({
            action: options.name,
            callId: context.callId,
            input: logged?.(input) ?? input,
          });
          return await reported(Object.assign(context, { sandbox, stepAside }), (own) => run(input, own));
        } finally {
          stepAside();
        }
      },
    });
}

/** Logs how a call ends, and masks what it reports. */
async function reported(
  context: SandboxContext,
  run: (context: SandboxContext) => unknown,
): Promise<unknown> {
  const { sandbox, callId, reveal } = context;
  const revealed: Record<string, string> = {};
  context.reveal = (reference) => (revealed[reference] ??= reveal(reference));
  // The call has had its effect, and the model must hear that, whatever becomes of the log.
  const logEnd = (details: object): Promise<void> =>
    sandbox.audit({ action: "end", callId, ...details }).catch(() => {});
  try {
    const result = await run(context);
    await logEnd({ ok: true });
    return result instanceof Shown
      ? new Shown(sandbox.mask.text(toText(result.value)), result.images)
      : sandbox.mask.text(toText(result));
  } catch (error) {
    const message = sandbox.mask.text(messageOf(error));
    await logEnd({ ok: false, error: clip(new Mask(revealed).text(message), LOGGED_CHARS) });
    throw new Error(message);
  }
}
