import { randomUUID } from "node:crypto";
import type { Envelope } from "../../actors/client/envelope.ts";
import { strategySchema } from "../../machines/event.ts";
import type { Delta, Output } from "../../machines/output.ts";
import { describeNews } from "../view/describe.ts";
import type { Line } from "../view/line.ts";

/** `/queue text` forces a strategy. Any other line is text, even if it starts with a slash, as a path does. */
export function eventIn(line: string): Envelope & { id: string } {
  const [, word = "", rest] = /^\/(\w+)(?:\s+|$)(.*)/s.exec(line) ?? [];
  const strategy = strategySchema.safeParse(word.toLowerCase()).data;
  return { id: randomUUID(), content: strategy ? rest : line, strategy };
}

/** What belongs in a chat's transcript: the rest is either on its status line, or goes without saying. */
export function transcribe(news: Output | Delta): Line | undefined {
  const isRoutine =
    news.type === "state" ||
    news.type === "progress" ||
    (news.type === "stopped" && news.unconfirmed.length === 0) ||
    (news.type === "settled" && news.status !== "rejected" && news.status !== "expired");
  return isRoutine ? undefined : describeNews(news);
}
