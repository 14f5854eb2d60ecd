import { randomUUID } from "node:crypto";
import { failureOf, stoppedError } from "../failure.ts";
import type { CommandHandle } from "../local/server.ts";
import { describeMessage, describeTyped } from "../view/describe.ts";
import { Activity } from "./activity.ts";
import type { Screen } from "./screen.ts";
import { eventIn, transcribe } from "./transcript.ts";

const RECENT_MESSAGES = 20;

const TIP = "Type at any time. To force a strategy, start with /queue, /parallel, /preempt or /cancel.";

/** Chats on a terminal, until the user leaves or `signal` aborts. Leaving does not halt the agent. */
export async function chatLive(
  agent: CommandHandle,
  { screen, signal }: { screen: Screen; signal: AbortSignal },
): Promise<void> {
  const recent = await agent.history({ limit: RECENT_MESSAGES });
  const activity = new Activity(await agent.status());
  const left = new AbortController();
  const stop = AbortSignal.any([signal, left.signal]);
  /** The events sent from here that have not settled. */
  const open = new Set<string>();
  let lastHalt = "";
  let sent: Promise<unknown> = Promise.resolve();

  const isWorking = (): boolean => activity.isWorking || open.size > 0;

  function refresh(): void {
    const waiting = open.size > 0 && !activity.isWorking ? " · waiting for a worker" : "";
    const keys = isWorking() ? "Esc halts" : "Ctrl-D leaves";
    screen.show([...activity.drafts, { text: `[${activity.summary}${waiting}] ${keys}`, color: "dim" }]);
  }

  function track(id: string, storing: Promise<unknown>): void {
    open.add(id);
    refresh();
    const stored = storing.catch((error: unknown) => {
      open.delete(id);
      screen.print({ label: "error", text: failureOf(error).message, color: "red" });
      refresh();
    });
    sent = Promise.all([sent, stored]);
  }

  function say(line: string): void {
    if (line.trim() === "") return;
    const event = eventIn(line);
    screen.print(describeTyped(line));
    track(event.id, agent.send(event));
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
    screen.print({ text: `${agent.address.kind} ${agent.address.name}`, color: "bold" });
    screen.print({ text: TIP, color: "dim" });
    for (const message of recent) screen.print(describeMessage(message));
    refresh();
    for await (const update of agent.outputs({ after: recent.at(-1)?.id ?? 0, signal: stop })) {
      activity.hear(update);
      if (update.type === "settled") open.delete(update.id);
      const isEcho = update.type === "input" && open.has(update.id) && update.id !== lastHalt;
      const line = isEcho ? undefined : transcribe(update);
      if (line) screen.print(line);
      refresh();
    }
    if (!stop.aborted) throw stoppedError();
  } finally {
    screen.close();
    await sent;
  }
}
