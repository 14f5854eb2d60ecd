// Some servers, such as Ollama, drop old messages to fit their window and say nothing. Their token count hints at it:
// a text has at least about as many tokens as words, and a request that extends the last one should count more.
// Counts also vary for other reasons, so a test decides: is padding in the oldest message counted?

import { SafepointError } from "../base/error.ts";
import type { PromptSize } from "./entry.ts";
import type { Message, Usage } from "./message.ts";
import { tokensIn } from "./size.ts";

/** No window is smaller. A lower count is of something else, such as only the tokens that were not cached. */
const SMALLEST_WINDOW = 1000;
const TOKENS_PER_WORD = 0.8;
/** Chinese and Japanese have no spaces, and count as a word for every few letters. */
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]{1,4}|[\p{L}\p{M}\p{N}]+/gu;
/** The padding, in words for each token of the request. Half of it is more than counts vary by. */
const PADDING = 0.4;

export class DroppedInput extends SafepointError {
  readonly keptTokens: number;

  constructor(keptTokens: number) {
    super(
      "model_overflow",
      `The model's server counted only ${keptTokens} tokens, so it has dropped part of the request. ` +
        "Give it a larger context window, and set limits.contextTokens to that.",
    );
    this.keptTokens = keptTokens;
  }
}

interface Prompt {
  instructions: string;
  messages: readonly Message[];
  /** Only its identity is used. */
  model: object;
  /** The name of the model that has answered. */
  name: string | undefined;
  toolTokens: number;
  /** That of an earlier request, whose messages these begin with. */
  before: PromptSize | undefined;
  /** Sends the same request with other messages, only to have it counted. */
  count(messages: readonly Message[]): Promise<Usage | undefined>;
}

/** The largest request that a test has shown each model to take whole. */
const proven = new WeakMap<object, { name: string | undefined; tokens: number }>();

/** Rejects with `DroppedInput` if the server has dropped messages. Resolves to the size to compare the next request with. */
export async function checkCount(usage: Usage, prompt: Prompt): Promise<PromptSize | undefined> {
  const { model, name, instructions, messages, toolTokens, before } = prompt;
  const tokens = tokensCounted(usage);
  if (tokens < SMALLEST_WINDOW) return undefined;
  let [words, reasoning] = [0, 0];
  for (const message of messages) {
    const size = sizeOf(message);
    words += size.words;
    reasoning += size.reasoning;
  }
  const key = `${name ?? ""}/${instructions.length}/${toolTokens}`;
  const extendsLast = before?.key === key && words >= before.words;
  const least = extendsLast
    ? before.tokens + TOKENS_PER_WORD * (words - before.words)
    : TOKENS_PER_WORD * (words + wordsIn(instructions));
  // Templates leave out old reasoning. Small shortfalls add up.
  if (tokens + 32 + 0.02 * tokens + (extendsLast ? reasoning : 0) >= least)
    return { key, words, tokens: Math.max(tokens, Math.floor(least - reasoning)) };

  const known = proven.get(model);
  if (known?.name !== name || (known?.tokens ?? 0) < least) {
    const padding = Math.ceil(PADDING * tokens);
    const [oldest, ...rest] = messages as [Message, ...Message[]];
    const padded = await prompt.count([{ ...oldest, text: "word ".repeat(padding) + oldest.text }, ...rest]);
    if (padded && tokensCounted(padded) < tokens + padding / 2) throw new DroppedInput(tokens);
    if (padded) proven.set(model, { name, tokens: tokensCounted(padded) });
  }
  return { key, words, tokens };
}

/** Some gateways leave the cached tokens out of the total. */
const tokensCounted = ({ inputTokens, cachedTokens = 0 }: Usage): number =>
  cachedTokens > inputTokens ? cachedTokens + inputTokens : inputTokens;

const wordsIn = (text: string): number => text.match(WORD)?.length ?? 0;

const sizes = new WeakMap<Message, { words: number; reasoning: number }>();

function sizeOf(message: Message): { words: number; reasoning: number } {
  let size = sizes.get(message);
  if (size) return size;
  // With native async tools, a placeholder and the words around a late result are not sent.
  const late = message.role === "user" && message.late;
  const texts = late ? [late.rest, ...late.results.map(({ text }) => text)] : [message.text];
  const natives =
    message.role === "assistant" ? [message, ...message.calls].flatMap(({ native }) => native ?? []) : [];
  size = {
    words: message.role === "tool" && message.open ? 0 : wordsIn(texts.join(" ")),
    reasoning: natives.length > 0 ? tokensIn(JSON.stringify(natives)) : 0,
  };
  sizes.set(message, size);
  return size;
}
