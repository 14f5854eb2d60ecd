import { SafepointError } from "../base/error.ts";
import type { Message } from "../machines/message.ts";

/**
 * Throws `model_rejected` if a model server could refuse this transcript. In a legal one, each call
 * has its own id and arguments that parse, and is followed by exactly one result, in call order. No
 * assistant message is empty, and none comes last.
 */
export function checkTranscript(messages: readonly Message[]): void {
  const problem = transcriptProblem(messages);
  if (problem) throw new SafepointError("model_rejected", `Illegal transcript: ${problem}.`);
}

function transcriptProblem(messages: readonly Message[]): string | undefined {
  const ids = new Set<string>();
  const unanswered: string[] = [];
  for (const [index, message] of messages.entries()) {
    const at = `message ${index + 1} (${message.role})`;
    const due = unanswered.shift();
    if (message.role === "tool") {
      if (due === undefined) return `${at} answers "${message.callId}", but no call is open`;
      if (due !== message.callId) return `${at} answers "${message.callId}", but "${due}" is next`;
    } else if (due !== undefined) {
      return `${at} comes before the result of call "${due}"`;
    } else if (message.role === "assistant") {
      if (!message.text && message.calls.length === 0) return `${at} has neither text nor calls`;
      for (const call of message.calls) {
        if (!call.id) return `${at} has a call with no id`;
        if (ids.has(call.id)) return `${at} repeats the call id "${call.id}"`;
        if (!isJsonObject(call.arguments)) return `the arguments of call "${call.id}" are not a JSON object`;
        ids.add(call.id);
        unanswered.push(call.id);
      }
    }
  }
  if (unanswered.length > 0) return `call "${unanswered[0]}" has no result`;
  if (messages.length === 0) return "it has no messages";
  return messages.at(-1)?.role === "assistant" ? "the last message is the assistant's" : undefined;
}

function isJsonObject(text: string): boolean {
  try {
    JSON.parse(text);
    return text.trimStart().startsWith("{");
  } catch {
    return false;
  }
}
