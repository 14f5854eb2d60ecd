// What the plugin does with a line's commands. Each is one journal entry, so the model never reads a new event
// before its own messages have been cut to what was heard.

import type { Json, PluginEvent } from "../../actors/index.ts";
import { readRequest } from "../../base/validation.ts";
import type { Said } from "../../machines/call/context.ts";
import { announce, type Call, type CallAgent, callOf, updateCall } from "./call-record.ts";
import { endCall, openCall } from "./lifetime.ts";
import { COMMANDS, type CommandBody, type CommandName } from "./protocol.ts";
import { OPENINGS, REASONS, RESUME, renderLostSpeech, renderTransferEnd, SILENCE } from "./wording.ts";

/** How long the carrier has to connect again. */
const RECONNECT_MS = 60_000;

const note = (content: string): PluginEvent => ({ source: { type: "system" }, content });
const fromParty = ({ number }: Call, content: Json): PluginEvent => ({
  source: { type: "phone", number },
  content,
});

/** Cuts each message since the last turn to what was said of it. Returns whether anything is left unsaid. */
function cutMessages(agent: CallAgent, said: readonly Said[]): boolean {
  let hasUnsaid = false;
  for (const [messageId, length] of Object.entries(callOf(agent)?.messages ?? {})) {
    const chars = said.find(({ id }) => id === messageId)?.text.length ?? 0;
    agent.heard({ messageId, chars });
    hasUnsaid ||= chars < length;
  }
  updateCall(agent, { messages: {} });
  return hasUnsaid;
}

/** Tells the model what was said, in messages that are still streaming or that it has lost too. */
function tellSaid(agent: CallAgent, said: readonly Said[]): boolean {
  const lost = said.filter(({ id, text }) => !agent.heard({ messageId: id, chars: text.length }) && text);
  for (const { text } of lost) agent.send({ ...note(renderLostSpeech(text)), strategy: "record" });
  return cutMessages(agent, said) || lost.length > 0;
}

function preempt(agent: CallAgent, event: PluginEvent, said: readonly Said[]): void {
  agent.send({ ...event, strategy: "preempt" });
  // That has cut off any message that was streaming, perhaps before the line had any of it.
  cutMessages(agent, said);
}

function endActions({ actions }: Call, how: "dropped" | "unknown"): Call["actions"] {
  return Object.fromEntries(Object.entries(actions).map(([id, end]) => [id, end === "pending" ? how : end]));
}

function connected(agent: CallAgent, body: CommandBody<"connected">): void {
  const { id, session, publicKey, turn, transfer } = body;
  const call = callOf(agent);
  if (!call || call.stage === "ending" || (call.id ?? id) !== id) {
    announce(agent, { name: "ended", data: { id } });
    return;
  }
  const { stage, direction, deadline } = call;
  // An older checkpoint has been applied already, and nothing was said since.
  const said = body.after === call.turn ? body.said : [];
  const hasUnsaid = tellSaid(agent, said) || call.hasUnsaid || agent.status().state === "thinking";
  const changes = { id, turn, line: { session, publicKey }, actions: endActions(call, "unknown") };
  updateCall(agent, { ...changes, stage: "live", until: deadline, hasUnsaid: false });
  announce(agent, { name: "connected", data: { session } });
  const isFirst = call.turn === undefined;
  const news = isFirst
    ? OPENINGS[direction]
    : stage === "transferred" && renderTransferEnd(transfer ?? "failed");
  if (news) agent.progress(isFirst ? news : "The transfer is over, and the call goes on.");
  const event = { ...note(news || RESUME), id: turn };
  if (news || hasUnsaid) preempt(agent, event, said);
  else agent.send({ ...event, strategy: "record" });
}

function giveTurn(agent: CallAgent, { turn, said, cause }: CommandBody<"turn">, call: Call): void {
  tellSaid(agent, said);
  updateCall(agent, { turn, actions: endActions(call, "dropped") });
  const event =
    "text" in cause
      ? fromParty(call, cause.type === "keys" ? { keys: cause.text } : cause.text)
      : note(cause.type === "silence" ? SILENCE : RESUME);
  preempt(agent, { ...event, id: turn }, said);
}

function closed(agent: CallAgent, { session, said, action }: CommandBody<"closed">, call: Call): void {
  const actions = { ...endActions(call, "dropped"), ...(action && { [action.id]: "done" as const }) };
  updateCall(agent, { hasUnsaid: tellSaid(agent, said), turn: session, line: undefined, actions });
  if (call.stage === "ending") updateCall(agent, { until: agent.now() });
  else if (action?.type === "hang-up") endCall(agent, REASONS.hungUp);
  else if (action) {
    updateCall(agent, { stage: "transferred" });
    agent.progress("The call is being transferred.");
  } else updateCall(agent, { stage: "away", until: Math.min(call.deadline, agent.now() + RECONNECT_MS) });
}

function ended(agent: CallAgent, { id, outcome }: CommandBody<"ended">): void {
  const call = callOf(agent);
  if (!call || (call.id ?? id) !== id) return;
  endCall(agent, call.stage === "transferred" ? REASONS.afterTransfer : REASONS[outcome]);
}

type Handler = (body: Json, agent: CallAgent) => void;

const checked =
  <Name extends CommandName>(name: Name, run: (agent: CallAgent, body: CommandBody<Name>) => void): Handler =>
  (body, agent) =>
    run(agent, readRequest(COMMANDS[name], body) as CommandBody<Name>);

/** A session whose line has been replaced may not know that yet. */
const ofLine = <Name extends "turn" | "filler" | "done" | "closed">(
  name: Name,
  run: (agent: CallAgent, body: CommandBody<Name>, call: Call) => void,
): Handler =>
  checked(name, (agent, body) => {
    const call = callOf(agent);
    if (call?.line?.session === body.session) run(agent, body, call);
  });

export const commandsFor = (limitMs: number): Record<CommandName, Handler> => ({
  incoming: checked("incoming", (agent, { id, from }) =>
    openCall(agent, { direction: "inbound", number: from, id, limitMs }),
  ),
  connected: checked("connected", connected),
  ended: checked("ended", ended),
  turn: ofLine("turn", giveTurn),
  closed: ofLine("closed", closed),
  filler: ofLine("filler", (agent, { text }, call) =>
    agent.send({ ...fromParty(call, text), strategy: "record" }),
  ),
  done: ofLine("done", (agent, { id }, { actions }) => {
    if (actions[id]) updateCall(agent, { actions: { ...actions, [id]: "done" } });
  }),
});
