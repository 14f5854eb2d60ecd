// Keeps the model's transcript equal to what was heard.

import type { PluginEvent } from "../../actors/index.ts";
import type { Said } from "../../machines/call/context.ts";
import { isSpeakable } from "../../machines/call/words.ts";
import { type CallAgent, callOf, updateCall } from "./call-record.ts";
import { renderLostSpeech } from "./wording.ts";

export const note = (content: string): PluginEvent => ({ source: { type: "system" }, content });

/** A message counts as unheard until a line says otherwise. */
export function noteMessage(
  { messageId, text, turnId }: { messageId: string; text: string; turnId?: string | undefined },
  agent: CallAgent,
): void {
  if (!isSpeakable(text) || turnId?.startsWith("side:")) return;
  updateCall(agent, { messages: { ...callOf(agent)?.messages, [messageId]: text.trimEnd().length } });
}

/** Cuts each message since the last turn to what was said of it. Returns whether any is shorter for that. */
function cutMessages(agent: CallAgent, said: readonly Said[]): boolean {
  let isShorter = false;
  for (const [messageId, length] of Object.entries(callOf(agent)?.messages ?? {})) {
    const chars = said.find(({ id }) => id === messageId)?.text.length ?? 0;
    agent.heard({ messageId, chars });
    isShorter ||= chars < length;
  }
  updateCall(agent, { messages: {}, said: [] });
  return isShorter;
}

/**
 * Tells the model what was said, and then the event, with no request between the two. With `ifUnsaid`, the event wakes
 * the model only if it has something to say that nobody has heard.
 */
export function giveTurn(
  agent: CallAgent,
  event: PluginEvent,
  { said, ifUnsaid }: { said: readonly Said[]; ifUnsaid?: boolean },
): void {
  // Its model call failed, or its worker died.
  const lost = said.filter(({ id, text }) => !agent.heard({ messageId: id, chars: text.length }) && text);
  for (const { text } of lost) agent.send({ ...note(renderLostSpeech(text)), strategy: "record" });
  const hasUnsaid = cutMessages(agent, said) || lost.length > 0 || agent.status().state === "thinking";
  agent.send({ ...event, strategy: ifUnsaid && !hasUnsaid ? "record" : "preempt" });
  // A preempt cuts off a message that is streaming, perhaps before the line has had any of it.
  cutMessages(agent, said);
}
