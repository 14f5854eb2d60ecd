import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { openaiModel, responsesModel } from "safepoint";
import { aiSdkModel } from "safepoint/ai-sdk";
import { anthropicModel } from "safepoint/anthropic";
import { MODEL } from "../../scripts/model/server.ts";

/** The bound of an `endless` step, which no test lets the model reach. */
export const ENDLESS_TOKENS = 3000;

const WORDS = '[A-Z] [a-z ]{12,30} "."';
// The server takes no grammar beside tools that may be called.
const SENTENCE = { tool_choice: "none", grammar: `root ::= ${WORDS}` };
const THINKING = { chat_template_kwargs: { enable_thinking: true } };

/**
 * The request fields of each kind of step. The model was not trained to call tools or to reason, so grammars and
 * scripts/model/chat-template.jinja force it to. The server still renders each prompt, samples each token and parses
 * each reply.
 */
const STEPS = {
  free: { max_tokens: 8 },
  sentence: SENTENCE,
  summary: SENTENCE,
  side: SENTENCE,
  ahead: SENTENCE,
  call: { tool_choice: "required", parallel_tool_calls: false, chat_template_kwargs: { start_call: true } },
  router: { grammar: 'root ::= "cancel" | "preempt" | "queue" | "parallel"' },
  endless: { ignore_eos: true, max_tokens: ENDLESS_TOKENS },
  "endless-reasoning": { ...THINKING, ignore_eos: true, max_tokens: ENDLESS_TOKENS },
  "short-reasoning": { ...THINKING, grammar: `root ::= " " ${WORDS} "</think>" ${WORDS}` },
};

/** On /v1/messages the server takes no grammar. */
const ANTHROPIC_STEPS = {
  free: STEPS.free,
  sentence: STEPS.free,
  call: { max_tokens: 100, tool_choice: { type: "any" }, chat_template_kwargs: { start_call: true } },
};

const openaiOptions = ({ origin, apiKey, headers, step }) => ({
  client: new OpenAI({ baseURL: `${origin}/v1`, apiKey, defaultHeaders: headers }),
  model: MODEL,
  retries: 0,
  params: { temperature: 0, ...STEPS[step] },
});

/** Each makes the model for one step. The scenarios for every adapter need `free`, `call` and `sentence`, and a recording. */
export const ADAPTERS = {
  openai: (target) => openaiModel({ ...openaiOptions(target), continuation: "llama.cpp" }),
  responses: (target) => responsesModel(openaiOptions(target)),
  anthropic: ({ origin, apiKey, headers, step }) =>
    anthropicModel({
      client: new Anthropic({ baseURL: origin, apiKey, authToken: null, defaultHeaders: headers }),
      model: MODEL,
      retries: 0,
      params: { temperature: 0, ...ANTHROPIC_STEPS[step] },
    }),
  "ai-sdk": ({ origin, apiKey, headers, step }) => {
    // The provider has no option for the server's own fields.
    const withStep = (url, init) =>
      fetch(url, { ...init, body: JSON.stringify({ ...JSON.parse(init.body), ...STEPS[step] }) });
    const provider = createOpenAI({ baseURL: `${origin}/v1`, apiKey, headers, fetch: withStep });
    return aiSdkModel({ model: provider.chat(MODEL), retries: 0, temperature: 0 });
  },
};
