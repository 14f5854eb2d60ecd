// What a line that is typed in a chat asks for.
import { randomUUID } from "node:crypto";
import type { Envelope } from "../../actors/client/envelope.ts";
import { strategySchema } from "../../machines/event.ts";
import { CommandError } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import { userName } from "../prompt.ts";
import type { Line } from "../view/line.ts";
import type { Waiting } from "../waiting.ts";

export type Typed = { command: "send"; event: Envelope & { id: string } } | { command: "help" } | Response;

/** To an approval or a question. */
export interface Response {
  command: "approve" | "deny" | "answer";
  rest: string;
}

export const HELP: Line[] = Object.entries({
  "/approve": "[id]  Lets a waiting call run. The id is needed if several wait.",
  "/deny": "[id] [reason]  Refuses it. The model is told the reason.",
  "/answer": "[id] <text>  Answers a question. Type a secret alone, at the secret> prompt.",
  "/queue": "<text>  Is read at the agent's next safe point.",
  "/parallel": "<text>  Is answered on the side, while the work goes on.",
  "/preempt": "<text>  Is read now. Running tools go on in the background.",
  "/cancel": "<text>  Stops the work, and is read now.",
  "/record": "<text>  Is read in the next turn, and wakes nobody.",
  Esc: "Halts a working agent. So does Ctrl-C.",
  "Ctrl-D": "Leaves. So does Ctrl-C when the agent is idle.",
}).map(([label, text]) => ({ label, text, color: "bold" }));

/** A line that starts with no known command is text, even if it starts with a slash, as a path does. */
export function readTyped(line: string): Typed {
  const [, word = "", rest = ""] = /^\/(\w+)(?:\s+|$)(.*)/s.exec(line) ?? [];
  const command = word.toLowerCase();
  if (command === "help") return { command };
  if (command === "approve" || command === "deny" || command === "answer")
    return { command, rest: rest.trim() };
  const strategy = strategySchema.safeParse(command).data;
  return { command: "send", event: { id: randomUUID(), content: strategy ? rest : line, strategy } };
}

export const isPlainText = (typed: Typed): boolean => typed.command === "send" && !typed.event.strategy;

/** Resolves with the id of what it has ended. `echoed` says that the line was shown as it was typed, so it may not answer with a secret. */
export async function respond(
  agent: CommandHandle,
  { command, rest }: Response,
  { waiting, echoed }: { waiting: Waiting; echoed: boolean },
): Promise<string> {
  const [first = ""] = rest.split(/\s/, 1);
  const id = (command === "approve" ? rest !== "" : waiting.knows(first)) ? first : undefined;
  const text = rest.slice(id?.length).trim();
  if (command !== "answer") {
    const { callId } = waiting.approval(id, `/${command} <id>`);
    const approved = command === "approve";
    await agent.approve({ callId, approved, reason: text || undefined, by: userName() });
    return callId;
  }
  const question = waiting.question(id, "/answer <id> <text>");
  if (question.secret && echoed)
    throw new CommandError(
      "usage",
      "Type a secret alone, at the secret> prompt, or give it to: safepoint answer",
    );
  if (!text) throw new CommandError("usage", "Put the answer after /answer.");
  await agent.answer({ id: question.id, text });
  return question.id;
}
