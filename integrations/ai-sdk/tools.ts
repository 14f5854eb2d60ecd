import { z } from "zod";
import { defineTool, type Tool, type ToolContext, type ToolOptions } from "../../actors/index.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { InputSchema } from "../../base/schema/input-schema.ts";
import { toText } from "../../base/text.ts";
import { readOptions } from "../../base/validation.ts";
import { type ModelOutput, toResult } from "./tool-output.ts";
import { toInputSchema } from "./tool-schema.ts";

/** What an AI SDK tool cannot say of itself. All but `context` are as in `defineTool`, and override the tool's own. */
export interface AiSdkToolOptions
  extends Pick<
    ToolOptions<InputSchema>,
    "readOnly" | "idempotent" | "background" | "needsApproval" | "timeoutMs"
  > {
  /** The tool gets it as `context` in version 7, and as `experimental_context` in version 6. */
  context?: unknown;
}

interface CallOptions {
  toolCallId: string;
  messages: never[];
  abortSignal?: AbortSignal;
  context: unknown;
  experimental_context: unknown;
}

/** What we read of a tool of version 6 or 7. */
interface SdkTool {
  type?: string;
  title?: string;
  description?: string | ((options: { context: unknown }) => string);
  inputSchema?: object;
  /** The name of `inputSchema` before version 5. */
  parameters?: unknown;
  contextSchema?: unknown;
  isProviderExecuted?: boolean;
  needsApproval?: boolean | ((input: unknown, options: CallOptions) => boolean | PromiseLike<boolean>);
  execute?(input: unknown, options: CallOptions): unknown;
  toModelOutput?(call: {
    toolCallId: string;
    input: unknown;
    output: unknown;
  }): ModelOutput | PromiseLike<ModelOutput>;
}

const optionsSchema = z.strictObject({
  readOnly: z.unknown().optional(),
  idempotent: z.unknown().optional(),
  background: z.unknown().optional(),
  needsApproval: z.unknown().optional(),
  timeoutMs: z.unknown().optional(),
  context: z.unknown().optional(),
});

/**
 * Turns tools of the AI SDK, version 6 or 7, into an agent's tools. Each is named for its key.
 *
 * - `inputSchema` may be any schema that `defineTool` takes, zod 3, `jsonSchema()` or a lazy schema, but not a promise.
 * - `execute` gets `abortSignal`, `toolCallId` and your `context`, and an empty `messages`. If it yields, each value is
 *   progress, and the last is the result. A tool with no `execute`, or one that the provider runs, is `invalid_config`.
 * - `needsApproval` makes the call wait for approval.
 * - `toModelOutput` may give text, JSON, an error, or images with their bytes. The model is only told of other files.
 * - `onInputStart`, `onInputDelta`, `onInputAvailable`, `inputExamples`, `strict`, `providerOptions` and `outputSchema`
 *   are not used.
 *
 * @example
 * const tools = aiSdkTools({ weather, book }, { weather: { readOnly: true } });
 */
export function aiSdkTools<Name extends string>(
  tools: Readonly<Record<Name, { inputSchema: unknown }>>,
  options: { readonly [Key in NoInfer<Name>]?: AiSdkToolOptions } = {},
): Tool[] {
  readOptions("aiSdkTools", z.record(z.string(), z.looseObject({})), tools);
  // A misspelt name would leave a tool without the approval that was meant for it.
  const shape = Object.fromEntries(Object.keys(tools).map((name) => [name, optionsSchema.optional()]));
  readOptions("aiSdkTools", z.strictObject(shape), options);
  return (Object.keys(tools) as Name[]).map((name) =>
    toTool(name, tools[name] as SdkTool, options[name] ?? {}),
  );
}

function toTool(name: string, tool: SdkTool, { context, ...flags }: AiSdkToolOptions): Tool {
  const { description = tool.title ?? "", needsApproval } = tool;
  const optionsFor = (toolCallId: string): CallOptions => ({
    toolCallId,
    messages: [],
    context,
    experimental_context: context,
  });
  return defineTool({
    name,
    input: inputOf(name, tool, context),
    description: typeof description === "function" ? description({ context }) : description,
    ...flags,
    needsApproval:
      flags.needsApproval ??
      (typeof needsApproval === "function"
        ? async (input, { callId }) => needsApproval.call(tool, input, optionsFor(callId))
        : needsApproval),
    async run(input, call) {
      const returned = tool.execute?.(input, { ...optionsFor(call.callId), abortSignal: call.signal });
      const output = await (isStream(returned) ? lastOf(returned, call) : returned);
      if (!tool.toModelOutput) return output;
      return toResult(await tool.toModelOutput({ toolCallId: call.callId, input, output }), call);
    },
  });
}

/** The tool's schema. It throws if the tool cannot run here. */
function inputOf(name: string, tool: SdkTool, context: unknown): InputSchema {
  try {
    if (tool.isProviderExecuted || (tool.type === "provider" && !tool.execute))
      throw new Error("it is a provider's tool, with no execute that could run here. Leave it out");
    if (typeof tool.execute !== "function")
      throw new Error(
        "it has no execute. Give it one, or use defineTool and defer() for work that is done elsewhere",
      );
    if (tool.parameters && !tool.inputSchema)
      throw new Error("it has parameters. Rename that to inputSchema");
    if (tool.contextSchema && context === undefined)
      throw new Error(`it has a contextSchema. Pass { ${name}: { context } } as the second argument`);
    return toInputSchema(tool.inputSchema);
  } catch (cause) {
    const problem = `The AI SDK tool ${name} cannot be used: ${messageOf(cause)}.`;
    throw new SafepointError("invalid_config", problem, { cause });
  }
}

const isStream = (value: unknown): value is AsyncIterable<unknown> => Symbol.asyncIterator in Object(value);

/** Each value is progress, and the last is also the result. */
async function lastOf(values: AsyncIterable<unknown>, { signal, progress }: ToolContext): Promise<unknown> {
  let last: unknown;
  for await (last of values) {
    if (signal.aborted) break;
    progress(toText(last));
  }
  // What a tool last said before it was stopped is no result.
  signal.throwIfAborted();
  return last;
}
