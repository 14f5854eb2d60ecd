// The shared projection's messages, as `useChat` has them.

import type { Attachment } from "../../../actors/index.ts";
import { byIdentity } from "../../../models/shared/by-identity.ts";
import { fileUrl } from "../../front-end/files.ts";
import type { AssistantMessage, ChatMessage, Part, ToolPart } from "../../front-end/messages.ts";
import type { UiFile, UiMessage, UiPart, UiTool } from "../browser/protocol.ts";

/** The output of a call that goes on as a task. */
const BACKGROUND = { background: true };

const STEP: UiPart = { type: "step-start" };

/** Converts one chat's messages. What has not changed converts to the same object. `chatPath` is `{api}/{chatId}`. */
export function uiConverter(chatPath: string): (message: ChatMessage) => UiMessage {
  const fileOf = (file: Attachment): UiFile => ({
    type: "file",
    mediaType: file.mediaType,
    ...(file.name && { filename: file.name }),
    url: fileUrl(file, chatPath),
  });
  const partOf = byIdentity((part: Part): UiPart => {
    const { id } = part;
    switch (part.type) {
      case "tool":
        return toolOf(part);
      case "late-result": {
        const { callId, name, output, error } = part;
        return { type: "data-late-result", id, data: { callId, name, output, error } };
      }
      case "outgoing": {
        const { text, title, card, question, attachments = [] } = part;
        return {
          type: "data-outgoing",
          id,
          data: { text, title, card, question, files: attachments.map(fileOf) },
        };
      }
      default:
        return {
          type: part.type,
          id,
          text: part.text,
          state: part.state === "streaming" ? "streaming" : "done",
        };
    }
  });

  return byIdentity((message: ChatMessage): UiMessage => {
    const { id, role, at } = message;
    if (message.role === "user") {
      const { seq, fate, text, files } = message;
      const said: UiPart[] = text ? [{ type: "text", id, text, state: "done" }] : [];
      return { id, role, metadata: { at, seq, fate }, parts: [...files.map(fileOf), ...said] };
    }
    const { status, error, replyTo, side } = message;
    const parts = message.parts.flatMap((part, index) =>
      startsStep(part, message.parts[index - 1]) ? [STEP, partOf(part)] : [partOf(part)],
    );
    return { id, role, metadata: { at, status, error, replyTo, side, notes: notesOf(message) }, parts };
  });
}

/** The client sends decisions once its last step has no open call, so a sub-agent's call needs a step of its own. */
const startsStep = (part: Part, before: Part | undefined): boolean =>
  !before || (before.type === "tool" && (part.type !== "tool" || (!!part.agent && !before.agent)));

const notesOf = ({ parts }: AssistantMessage) =>
  parts.flatMap((part) => {
    const text = part.type === "tool" && (part.state === "approval" ? part.approval?.reason : part.progress);
    return text ? { callId: part.id, text } : [];
  });

function toolOf({ id, name, input, state, output = null, error = "" }: ToolPart): UiTool {
  // Without `providerExecuted`, the client would take the call for one that it must run.
  const call = { type: `tool-${name}`, toolCallId: id, input, providerExecuted: true } as const;
  switch (state) {
    case "running":
      return { ...call, state: "input-available" };
    case "approval":
      return { ...call, state: "approval-requested", approval: { id } };
    case "denied":
      return { ...call, state: "output-denied", approval: { id, approved: false } };
    case "background":
    case "done":
      return { ...call, state: "output-available", output: state === "done" ? output : BACKGROUND };
    default:
      return { ...call, state: "output-error", errorText: error };
  }
}
