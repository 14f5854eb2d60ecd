import type { ModelReply, ModelRequest } from "../../actors/index.ts";
import { Failure } from "../shared/failure.ts";
import { ContinuedReply, NotContinued } from "./continuation-reply.ts";
import type { Continuation } from "./options.ts";
import type { RequestBody } from "./request-body.ts";

/** The assistant message that leaves a block of reasoning open, and the request fields that go with it. */
type Opening = (reasoning: string) => { message: object; fields?: object };

/**
 * llama.cpp's has run live. Mistral's follows its API's schema and the tokenizer of mistral-common 1.12, and DeepSeek's
 * its API reference; neither says whether the prefix is echoed. vLLM has none: its `continue_final_message` continues a
 * message's text, and its reasoning parser looks for the opening tag only in new tokens, so it would stream the
 * reasoning as reply text.
 */
const OPENINGS: Record<Exclude<Continuation, "note">, Opening> = {
  "llama.cpp": (reasoning) => ({
    message: { content: "", reasoning_content: reasoning },
    fields: { continue_final_message: "reasoning_content", add_generation_prompt: false },
  }),
  mistral: (text) => ({
    message: {
      content: [{ type: "thinking", thinking: [{ type: "text", text }], closed: false }],
      prefix: true,
    },
  }),
  deepseek: (reasoning) => ({ message: { content: "", reasoning_content: reasoning, prefix: true } }),
};

interface Route {
  continuation: Continuation;
  writeBody(request: ModelRequest): RequestBody;
  post(body: RequestBody, request: ModelRequest): Promise<ModelReply>;
}

/** Sends a request, with its unfinished reasoning as the start of the reply if the server takes that. */
export async function sendContinued(request: ModelRequest, route: Route): Promise<ModelReply> {
  const { continuation, writeBody, post } = route;
  const { resume, tools } = request;
  const withNotes = (): Promise<ModelReply> => post(writeBody(request), request);
  if (!resume || continuation === "note") return withNotes();
  const usesTools = tools.length > 0 || request.messages.some(({ role }) => role === "tool");
  // Users report a 400 for a prefix in a request that has tools or their results.
  if (continuation === "deepseek" && usesTools) return withNotes();

  const prefix = defuse(resume.reasoning.toWellFormed());
  const { message, fields } = OPENINGS[continuation](prefix);
  const messages = request.messages.filter((each) => !resume.notes.includes(each));
  const body = { ...writeBody({ ...request, messages }), ...fields };
  body.messages.push({ role: "assistant", ...message });
  const reply = new ContinuedReply(prefix, request);
  try {
    return reply.finish(await post(body, { ...request, ...reply.listener }), resume.reasoning);
  } catch (thrown) {
    if (reply.hasBegun || !isRefusal(thrown)) throw thrown;
    return withNotes();
  }
}

/** The first character of `</think>`, `<|end|>`, `<tool_call>`, `[/THINK]`, `◁/think▷` and their like. */
const TAG = /<(?=[/|｜]|[^\s<>]+>)|\[(?=\/?[A-Z][A-Z_ ]{2,40}\])|◁/g;

/** Breaks up chat template tags. A server reads them wherever they stand, and reasoning may quote untrusted text. */
const defuse = (reasoning: string): string => reasoning.replace(TAG, "$& ");

function isRefusal(thrown: unknown): boolean {
  if (thrown instanceof NotContinued) return true;
  if (!(thrown instanceof Failure)) return false;
  // Some servers answer 500 to a feature that they lack. Any other 500 is left to the usual retries.
  return (
    thrown.kind === "rejected" || (thrown.kind === "broken" && /prefi[lx]|continu/i.test(thrown.message))
  );
}
