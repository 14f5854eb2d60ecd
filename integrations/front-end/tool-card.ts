import type { Json, Output } from "../../actors/index.ts";
import { parseJson } from "../../base/json.ts";
import type { ToolPart } from "./messages.ts";
import { CALL_ENDINGS } from "./wording.ts";

export type CallNews = Extract<Output, { type: "tool" | "approval" | "decision" }>;

export function jsonOrText(text: string): Json {
  try {
    return /^\s*[[{]/.test(text) ? (parseJson(text) as Json) : text;
  } catch {
    return text;
  }
}

export const isOpen = ({ state }: ToolPart): boolean =>
  state === "approval" || state === "running" || state === "background";

/** A call's card after this news of it. What the runtime tells the model in place of a result is not shown. */
export function cardAfter(news: CallNews, before: ToolPart | undefined): ToolPart {
  const card: ToolPart = before ?? {
    type: "tool",
    id: news.callId,
    name: news.name,
    input: {},
    state: "running",
  };
  if (news.type === "approval") {
    const { arguments: input, reason, agent } = news;
    return { ...card, input: jsonOrText(input), state: "approval", approval: { reason }, agent };
  }
  if (news.type === "decision") {
    const { approved, cause } = news;
    if (cause === "closed") return { ...card, ...CALL_ENDINGS.skipped, approval: undefined };
    const state = approved ? (card.agent ? "done" : "running") : "denied";
    return { ...card, state, approval: { reason: card.approval?.reason ?? "", approved } };
  }
  switch (news.status) {
    case "started":
      return { ...card, input: jsonOrText(news.text), state: "running" };
    case "notice":
      return { ...card, progress: news.text };
    case "background":
      return card.state === "approval" ? card : { ...card, state: "background" };
    case "ok":
      return { ...card, state: "done", output: jsonOrText(news.text), error: undefined, progress: undefined };
    default:
      // A call that was told to stop then throws, which is no news.
      return isOpen(card) ? { ...card, ...CALL_ENDINGS[news.status], progress: undefined } : card;
  }
}
