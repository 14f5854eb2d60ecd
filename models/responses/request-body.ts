import type { ModelRequest, ToolSpec } from "../../actors/index.ts";
import { asNumber, type JsonObject } from "../shared/json.ts";
import { legalSchema } from "../shared/legal-schema.ts";
import type { Quirk } from "../shared/quirks.ts";
import { inputOf } from "./input.ts";
import type { Settings } from "./options.ts";

export type RequestBody = Record<string, unknown> & { input: JsonObject[] };

/** The API refuses a lower limit. */
const FEWEST_OUTPUT_TOKENS = 16;

/** With async tools there is no placeholder result, so this note tells the model what one would have said. */
const TASKS_NOTE =
  "A call of yours that has no output yet is still running, as a task whose id is its call_id. " +
  "list_tasks shows those ids. Do not guess its result, or make the call again.";

/** The fields that HTTP and WebSocket share. */
export function bodyOf(request: ModelRequest, settings: Settings): RequestBody {
  const { messages, tools, maxTokens } = request;
  const { model, params, asyncTools } = settings;
  const { tool_choice, parallel_tool_calls, ...paramsWithoutTools } = params;
  const hasTasks = asyncTools && tools.some(({ name }) => name === "list_tasks");
  const instructions = hasTasks
    ? `${request.instructions}\n\n${TASKS_NOTE}`.trimStart()
    : request.instructions;
  const limit = Math.min(maxTokens ?? Infinity, asNumber(params.max_output_tokens) ?? Infinity);
  return {
    ...(tools.length > 0
      ? { ...params, tools: tools.map((tool) => toolOf(tool, asyncTools)) }
      : paramsWithoutTools),
    ...(limit < Infinity && { max_output_tokens: Math.max(Math.floor(limit), FEWEST_OUTPUT_TOKENS) }),
    ...(instructions && { instructions: instructions.toWellFormed() }),
    model,
    input: inputOf(messages, settings),
    store: false,
  };
}

/**
 * Nothing is stored on the server, so reasoning must come with the response, unless `params` says otherwise. OpenAI
 * refuses that for a model that does not reason. Its errors of any kind may also say "Please include the request ID".
 */
export const ENCRYPTED_REASONING: Quirk<RequestBody> = {
  on: true,
  sign: /encrypted.content.{0,40}not supported|\binclude\b(?! (the |this )?(request|session) ID)/i,
  apply: (body) => (body.include ? body : { include: ["reasoning.encrypted_content"], ...body }),
};

function toolOf(tool: ToolSpec, asyncTools: boolean): object {
  const { name, description } = tool;
  // `wait_tasks` is never async, since the model could then go on without waiting.
  const async = asyncTools && name !== "wait_tasks";
  // Strict mode would make every optional argument required.
  return {
    type: "function",
    name,
    description,
    parameters: legalSchema(tool),
    strict: false,
    ...(async && { async }),
  };
}
