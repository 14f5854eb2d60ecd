import type { Message, ToolCall } from "../../machines/message.ts";
import { checkTranscript } from "../transcript-rules.ts";
import { responseOf } from "./provenance.ts";
import { type Item, refuse, type UserItem } from "./schema.ts";

type Result = { callId: string; text: string };

/** One response's items, and the outputs that follow straight after. */
interface Reply {
  response: string | undefined;
  texts: string[];
  calls: (ToolCall & { async: boolean })[];
  outputs: Map<string, string>;
}

/**
 * Input items as the legal transcript that any `Model` takes: an async call with no output yet gets an `open`
 * tool message, and its output is then `late`. Throws `model_rejected` if calls and outputs do not match.
 */
export function transcriptOf(input: readonly Item[]): Message[] {
  const messages: Message[] = [];
  const open = new Set<string>();
  let reply: Reply | undefined;
  let late: Result[] = [];

  function endReply(): void {
    if (!reply) return;
    const { texts, calls, outputs } = reply;
    reply = undefined;
    messages.push({
      role: "assistant",
      text: texts.join("\n\n"),
      calls: calls.map(({ async, ...call }) => call),
    });
    for (const { id: callId, async } of calls) {
      const text = outputs.get(callId);
      if (text === undefined && !async) refuse(`No tool output found for function call "${callId}"`);
      if (text === undefined) open.add(callId);
      messages.push(
        text === undefined
          ? { role: "tool", callId, text: "(running)", open: true }
          : { role: "tool", callId, text },
      );
    }
  }

  function endLate(item?: UserItem): void {
    if (item || late.length > 0) messages.push(userMessage(late, item));
    late = [];
  }

  for (const item of input) {
    if (item.type === "reasoning") continue;
    if (item.type === "function_call_output") {
      const { call_id: callId, output: text } = item;
      if (reply?.calls.some(({ id }) => id === callId) && !reply.outputs.has(callId))
        reply.outputs.set(callId, text);
      else if (open.delete(callId)) late.push({ callId, text });
      else refuse(`The output for "${callId}" has no function call, or is not its first`);
    } else if (item.type === "message" && item.role === "user") {
      endReply();
      endLate(item);
    } else {
      const response = responseOf(item);
      if (reply?.response !== response || reply?.outputs.size || late.length > 0) endReply();
      endLate();
      reply ??= { response, texts: [], calls: [], outputs: new Map() };
      if (item.type === "message") reply.texts.push(textOf(item.content));
      else
        reply.calls.push({
          id: item.call_id,
          name: item.name,
          arguments: item.arguments,
          async: !!item.async,
        });
    }
  }
  endReply();
  endLate();
  checkTranscript(messages);
  return messages;
}

function userMessage(results: readonly Result[], item: UserItem | undefined): Message {
  const content = item?.content ?? "";
  const rest = textOf(content);
  const images =
    typeof content === "string"
      ? []
      : content.flatMap((part) => ("image_url" in part ? { url: part.image_url } : []));
  const told = results.map(({ callId, text }) => `The output of your call ${callId}: ${text}`);
  return {
    role: "user",
    text: [...told, rest].filter(Boolean).join("\n\n"),
    ...(images.length > 0 && { images }),
    ...(results.length > 0 && { late: { results, rest } }),
  };
}

function textOf(content: string | readonly { type: string; text?: string }[]): string {
  return typeof content === "string" ? content : content.flatMap(({ text }) => text ?? []).join("\n\n");
}
