import { randomUUID } from "node:crypto";
import { failureOf, stoppedError } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import { describeMessage, describeTyped, nameOf } from "../view/describe.ts";
import { Waiting } from "../waiting.ts";
import { Activity } from "./activity.ts";
import { HELP, isPlainText, readTyped, respond } from "./commands.ts";
import type { Screen } from "./screen.ts";
import { transcribe } from "./transcript.ts";

const RECENT_MESSAGES = 20;

const TIP = "Type at any time. /help lists the commands.";

/** Chats on a terminal, until the user leaves or `signal` aborts. Leaving does not halt the agent. */
export async function chatLive(
  agent: CommandHandle,
  { screen, signal }: { screen: Screen; signal: AbortSignal },
): Promise<void> {
  const recent = await agent.history({ limit: RECENT_MESSAGES });
  const status = await agent.status();
  const activity = new Activity(status);
  const waiting = new Waiting(status, await agent.inbox());
  const left = new AbortController();
  const stop = AbortSignal.any([signal, left.signal]);
  /** The events sent from here that have not settled. */
  const open = new Set<string>();
  let lastHalt = "";
  /** The question that a hidden line answers. It stays, so that a secret which comes too late is not sent as text. */
  let secretId = "";
  let sent: Promise<unknown> = Promise.resolve();

  const isWorking = (): boolean => activity.isWorking || open.size > 0;

  function refresh(): void {
    const noWorker = open.size > 0 && !activity.isWorking ? " · waiting for a worker" : "";
    const { approvals, questions, secret } = waiting;
    const keys = [
      approvals.size > 0 && `${approvals.size} to /approve or /deny`,
      questions.size > 0 && (secret ? "Type the secret" : `${questions.size} to /answer`),
      isWorking() ? "Esc halts" : "Ctrl-D leaves",
    ];
    const text = `[${activity.summary}${noWorker}] ${keys.filter(Boolean).join(" · ")}`;
    screen.show([...activity.drafts, { text, color: "dim" }]);
    if (secret) secretId = secret.id;
    screen.hideInput(secret !== undefined);
  }

  /** Shows a failure, and has the chat wait for the request before it ends. */
  function attempt(request: Promise<unknown>, onFailure?: () => void): void {
    const ended = request.catch((error: unknown) => {
      onFailure?.();
      screen.print({ label: "error", text: failureOf(error).message, color: "red" });
      refresh();
    });
    sent = Promise.all([sent, ended]);
  }

  function track(id: string, storing: Promise<unknown>): void {
    open.add(id);
    refresh();
    attempt(storing, () => open.delete(id));
  }

  function say(line: string, hidden: boolean): void {
    if (line.trim() === "") return;
    // Someone who types is there to have read them. A terminal that is only left open must not end their delivery.
    for (const id of waiting.messages.keys()) attempt(agent.mark({ id }));
    waiting.messages.clear();

    const typed = readTyped(line);
    if (typed.command === "help") {
      for (const each of HELP) screen.print(each);
    } else if (hidden && isPlainText(typed)) {
      screen.print(describeTyped("(a secret)"));
      attempt(agent.answer({ id: secretId, text: line }));
    } else if (typed.command === "send") {
      screen.print(describeTyped(line));
      track(typed.event.id, agent.send(typed.event));
    } else attempt(respond(agent, typed, { waiting, echoed: !hidden }));
  }

  /** Returns false if a halt is already pending, so that the user can still leave when no worker answers. */
  function halt(): boolean {
    if (!isWorking() || open.has(lastHalt)) return false;
    lastHalt = randomUUID();
    track(lastHalt, agent.interrupt(undefined, { id: lastHalt }));
    return true;
  }

  const leave = (): void => left.abort();
  screen.open({ line: say, escape: halt, interrupt: () => halt() || leave(), end: leave });
  try {
    screen.print({ text: nameOf(agent.address), color: "bold" });
    screen.print({ text: TIP, color: "dim" });
    for (const message of recent) if (message.role !== "approval") screen.print(describeMessage(message));
    for (const line of waiting.lines) screen.print(line);
    refresh();
    for await (const update of agent.outputs({ after: recent.at(-1)?.id ?? 0, signal: stop })) {
      activity.hear(update);
      if (update.type === "settled") open.delete(update.id);
      const isEcho = update.type === "input" && open.has(update.id) && update.id !== lastHalt;
      const line = waiting.hear(update) && !isEcho && transcribe(update);
      if (line) screen.print(line);
      refresh();
    }
    if (!stop.aborted) throw stoppedError();
  } finally {
    screen.close();
    await sent;
  }
}
