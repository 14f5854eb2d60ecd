import { isDeepStrictEqual } from "node:util";
import type { ModelReply } from "../../actors/model.ts";
import type { Message, ToolSpec } from "../../machines/message.ts";
import { sum } from "../statistics.ts";
import type { Observation } from "./observation.ts";
import type { Verdict } from "./score.ts";
import { type Exchange, inputTokensOf, outputTokensOf } from "./virtual-model.ts";

/** A message as Chat Completions and most chat templates take it. */
type ChatMessage =
  | { role: "system" | "user"; content: string }
  | { role: "assistant"; content: string; reasoning_content?: string; tool_calls?: ChatCall[] }
  | { role: "tool"; tool_call_id: string; content: string };

interface ChatCall {
  /** Absent in a step's reply: the runtime gives ids afterwards. */
  id?: string;
  type: "function";
  function: { name: string; arguments: string };
}

interface ChatTool {
  type: "function";
  function: ToolSpec;
}

/** One model call. Its prompt was the episode's first `shared` messages, and then `rest`. */
interface EpisodeStep {
  purpose: Observation["purpose"];
  /** The virtual time at which the call was made. */
  atMs: number;
  shared: number;
  rest: ChatMessage[];
  /** Only if they differ from the episode's. */
  tools?: ChatTool[];
  reply: ChatMessage;
  /** It was cut off before its end, so the user saw no message and no call was made. */
  interrupted: boolean;
}

interface Transcript {
  /** Virtual time until the last thing that the agent said. */
  durationMs: number;
  /** The server's count, or else an estimate. An interrupted reply counts in full. */
  outputTokens: number;
  /** An estimate of all the prompts. Older records lack it. */
  inputTokens?: number;
  tools: ChatTool[];
  /** The main conversation, as the model last saw it, and its last reply. Late results are always in placeholder form. */
  messages: ChatMessage[];
  steps: EpisodeStep[];
}

export type Ending = "finished" | "step_cap" | "time_cap";

export interface EpisodeHead {
  /** The version of this format. */
  v: 1;
  scenario: string;
  seed: number;
  episode: number;
  markers: boolean;
  thinking: "discard" | "continuous";
}

/** An episode that was played to its end or to a cap. */
export type ScoredEpisode = EpisodeHead & { status: Ending } & Verdict & Transcript;

/** An episode whose model call failed. That says nothing about the policy, so it has no reward. */
export type FailedEpisode = EpisodeHead & {
  status: "error";
  reward: null;
  error: { code: string; message: string };
} & Transcript;

/** The record of one episode. It is plain JSON. */
export type Episode = ScoredEpisode | FailedEpisode;

export function transcriptOf(exchanges: readonly Exchange[], durationMs: number): Transcript {
  const last = exchanges.findLast(({ observation }) => observation.purpose === "turn");
  const messages = last ? promptOf(last.observation) : [];
  if (last?.delivered && last.reply.calls.length === 0)
    messages.push({ role: "assistant", content: last.reply.text });
  const tools = last ? toolsOf(last.observation) : [];
  const steps = exchanges.map(({ observation, reply, at, delivered }): EpisodeStep => {
    const prompt = promptOf(observation);
    const differs = prompt.findIndex((message, index) => !isDeepStrictEqual(message, messages[index]));
    const shared = differs < 0 ? prompt.length : differs;
    const own = toolsOf(observation);
    return {
      purpose: observation.purpose,
      atMs: at,
      shared,
      rest: prompt.slice(shared),
      ...(!isDeepStrictEqual(own, tools) && { tools: own }),
      reply: replyOf(reply),
      interrupted: !delivered,
    };
  });
  const outputTokens = sum(exchanges.map(({ reply }) => outputTokensOf(reply)));
  const inputTokens = sum(exchanges.map(({ observation }) => inputTokensOf(observation)));
  return { durationMs, outputTokens, inputTokens, tools, messages, steps };
}

const toolsOf = ({ tools }: Observation): ChatTool[] =>
  tools.map((spec) => ({ type: "function", function: spec }));

const promptOf = ({ instructions, messages }: Observation): ChatMessage[] => [
  { role: "system", content: instructions },
  ...messages.map(toChat),
];

function toChat(message: Message): ChatMessage {
  if (message.role === "user") return { role: "user", content: message.text };
  if (message.role === "tool") return { role: "tool", tool_call_id: message.callId, content: message.text };
  return replyOf(message);
}

function replyOf({
  text,
  reasoning,
  calls,
}: Pick<ModelReply, "text" | "reasoning"> & {
  calls: readonly { id?: string; name: string; arguments: string }[];
}): ChatMessage {
  const tool_calls = calls.map(
    ({ id, name, arguments: input }): ChatCall => ({
      ...(id && { id }),
      type: "function",
      function: { name, arguments: input },
    }),
  );
  return {
    role: "assistant",
    content: text,
    ...(reasoning && { reasoning_content: reasoning }),
    ...(calls.length > 0 && { tool_calls }),
  };
}
