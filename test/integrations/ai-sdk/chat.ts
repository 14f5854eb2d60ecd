import * as v6 from "ai";
import * as v7 from "ai7";
import { chatHandler } from "safepoint/ai-sdk";
import { expect, onTestFinished } from "vitest";
import { start } from "../../support/harness.ts";

export const VERSIONS = [
  ["6", v6],
  ["7", v7],
];

export const API = "http://127.0.0.1/api/chat";

/** The state that a framework's `Chat` has. */
function memoryState(messages = []) {
  return {
    status: "ready",
    messages,
    pushMessage(message) {
      this.messages = [...this.messages, structuredClone(message)];
    },
    replaceMessage(index, message) {
      this.messages = this.messages.with(index, structuredClone(message));
    },
    snapshot: structuredClone,
  };
}

export function newChat(ai, { messages, ...init }) {
  const chat = new (class extends ai.AbstractChat {})({
    id: "alice",
    sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
    state: memoryState(messages),
    ...init,
  });
  onTestFinished(() => chat.stop());
  return chat;
}

/** A handler for the chats of this runtime, and a `fetch` that goes straight to it. */
export function serve(runtime, options) {
  const errors = [];
  const handler = chatHandler({
    agent: (_, id) => runtime.agent("assistant", id),
    onError: (error) => errors.push(error),
    ...options,
  });
  const fetch = (url, init) => handler(new Request(new URL(url, API), init));
  const post = (body, headers = { "content-type": "application/json" }) =>
    fetch(API, { method: "POST", headers, body: JSON.stringify(body) });
  return { fetch, post, errors };
}

export async function startChat({ handler, ...options } = {}) {
  const started = await start(options);
  return { ...started, ...serve(started.runtime, handler) };
}

/** One line for each message: its role, and each part's text, or else its type and state. */
export const lines = ({ messages }) =>
  messages.map(({ role, parts }) => {
    const shown = parts.filter(({ type }) => type !== "step-start");
    const said = shown.map(({ type, text, state }) =>
      type === "text" ? text : `<${[type, state ?? []].flat().join(" ")}>`,
    );
    return `${role}: ${said.join(" ")}`;
  });

export const sees = (chat) => expect.poll(() => lines(chat));

export const partOf = (chat, type) =>
  chat.messages.flatMap(({ parts }) => parts).findLast((part) => part.type === type);

export const userMessage = (id, text) => ({ id, role: "user", parts: [{ type: "text", text }] });
