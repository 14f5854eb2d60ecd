import { type Attributes, type Context, SpanKind } from "@opentelemetry/api";
import type { Message, Model, ModelCall, ModelReply, ModelRequest } from "../../actors/index.ts";
import { asSafepointError } from "../../base/error.ts";
import { parseJson } from "../../base/json.ts";
import { Operation, type Recorder } from "./operation.ts";

/** Makes one model call, with its retries, in a `chat` span. */
export async function observeChat(
  recorder: Recorder,
  { model, request, parent }: { model: Model; request: ModelRequest; parent: Context },
): Promise<ModelReply> {
  const { provider = "unknown", name, server } = model.about ?? {};
  const labels: Attributes = {
    ...recorder.kind,
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": provider,
    ...(name !== undefined && { "gen_ai.request.model": name }),
    ...(server && { "server.address": server.address, "server.port": server.port }),
    "safepoint.purpose": request.purpose,
  };
  const chat = new Operation(recorder, {
    name: name ? `chat ${name}` : "chat",
    kind: SpanKind.CLIENT,
    parent,
    labels,
    duration: recorder.instruments?.chatDuration,
  });
  chat.recordContent("gen_ai.system_instructions", () => textParts(request.instructions));
  chat.recordContent("gen_ai.input.messages", () => request.messages.map(describeMessage));
  const stopWatching = chat.endOnAbort(request.signal, "model_timeout");
  const onRetry = (): void => {
    chat.record((span) => span.addEvent("safepoint.retry"));
    request.onRetry();
  };
  const onUsage: ModelRequest["onUsage"] = (usage) => {
    // A fallback may take the call.
    const { model: answering } = usage;
    if (answering) chat.record((span) => span.setAttribute("gen_ai.response.model", answering));
    request.onUsage?.(usage);
  };
  try {
    const reply = await chat.run(() => model.generate({ ...request, onRetry, onUsage }));
    recordReply(chat, reply);
    const { usage } = reply;
    const tokens = recorder.instruments?.tokens;
    if (usage && tokens) {
      recorder.safely(() => {
        tokens.record(usage.inputTokens, { ...labels, "gen_ai.token.type": "input" }, chat.context);
        tokens.record(usage.outputTokens, { ...labels, "gen_ai.token.type": "output" }, chat.context);
      });
    }
    chat.end("ok");
    return reply;
  } catch (error) {
    const { code, message } = asSafepointError(error, "model_failed");
    chat.end("error", { type: code, message });
    throw error;
  } finally {
    stopWatching();
  }
}

function recordReply(chat: Operation, { text, calls, truncated, usage }: ModelReply): void {
  const reason = truncated ? "length" : calls.length > 0 ? "tool_call" : "stop";
  chat.record((span) =>
    span.setAttributes({
      "gen_ai.response.finish_reasons": [reason],
      "gen_ai.usage.input_tokens": usage?.inputTokens,
      "gen_ai.usage.output_tokens": usage?.outputTokens,
      "gen_ai.usage.cache_read.input_tokens": usage?.cachedTokens,
      "gen_ai.usage.cache_creation.input_tokens": usage?.cacheWriteTokens,
      "gen_ai.usage.reasoning.output_tokens": usage?.reasoningTokens,
    }),
  );
  chat.recordContent("gen_ai.output.messages", () => [
    { role: "assistant", parts: [...textParts(text), ...calls.map(describeCall)], finish_reason: reason },
  ]);
}

const textParts = (content: string): object[] => (content ? [{ type: "text", content }] : []);

/** In the conventions' JSON form. Images are left out: each is a data URL, or a link that may be signed. */
function describeMessage(message: Message): object {
  const { role, text } = message;
  if (role === "tool")
    return { role, parts: [{ type: "tool_call_response", id: message.callId, response: text }] };
  return {
    role,
    parts: [...textParts(text), ...(role === "assistant" ? message.calls.map(describeCall) : [])],
  };
}

function describeCall({ id, name, arguments: input }: ModelCall & { id?: string }): object {
  try {
    return { type: "tool_call", id, name, arguments: parseJson(input) };
  } catch {
    return { type: "tool_call", id, name, arguments: input };
  }
}
