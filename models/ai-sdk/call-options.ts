import type { ModelRequest } from "../../actors/index.ts";
import { legalSchema } from "../shared/legal-schema.ts";
import { withCacheMarks, withThinkingInside } from "./claude.ts";
import type { CallOptions, PromptMessage } from "./language-model.ts";
import type { Settings } from "./options.ts";

/** OpenAI refuses a lower limit. */
const FEWEST_OUTPUT_TOKENS = 16;

export function callOptionsOf(
  prompt: PromptMessage[],
  { tools, maxTokens, purpose }: ModelRequest,
  { model, call, cache }: Settings,
): CallOptions {
  const isResponses = model.provider.endsWith(".responses") || model.modelId.startsWith("openai/");
  const providerOptions = { ...call.providerOptions } as CallOptions["providerOptions"];
  if (isResponses) {
    // Otherwise the provider sends earlier items by id alone, and the server may no longer have them.
    for (const name of providerOptions.azure ? ["openai", "azure"] : ["openai"])
      providerOptions[name] = { store: false, ...providerOptions[name] };
  }
  let options: CallOptions = { ...call, providerOptions, prompt };
  if (tools.length > 0) {
    options.tools = tools.map((tool) => ({
      type: "function",
      name: tool.name,
      description: tool.description,
      inputSchema: legalSchema(tool),
      // Strict mode is the default there, and would make every optional argument required.
      ...(isResponses && { strict: false }),
    }));
  }
  if (maxTokens !== undefined) {
    const bound = Math.max(Math.floor(maxTokens), FEWEST_OUTPUT_TOKENS);
    options.maxOutputTokens = Math.min(bound, call.maxOutputTokens ?? Infinity);
    options = withThinkingInside(bound, options);
  }
  return cache ? withCacheMarks(options, purpose) : options;
}
