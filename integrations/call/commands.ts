// What the plugin does with the commands of a line, and of the carrier.

import type { Json, PluginEvent } from "../../actors/index.ts";
import { readRequest } from "../../base/validation.ts";
import { announce, type Call, type CallAgent, callOf, updateCall } from "./call-record.ts";
import { endCall, openCall } from "./lifetime.ts";
import { COMMANDS, type CommandBody, type CommandName, HEARTBEAT_MS } from "./protocol.ts";
import { giveTurn, note } from "./transcript.ts";
import { OPENINGS, REASONS, RESUME, renderTransferEnd, SILENCE } from "./wording.ts";

/** How long a call goes on with no heartbeat from a line, or with no model. */
const PATIENCE_MS = 60_000;

const lostAt = (agent: CallAgent, { deadline }: Call): number =>
  Math.min(deadline, agent.now() + PATIENCE_MS);

const fromParty = ({ number }: Call, content: Json): PluginEvent => ({
  source: { type: "phone", number },
  content,
});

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
  const { stage, direction } = call;
  // A checkpoint from before the newest turn has been applied, and nothing was said since.
  const said = body.after === call.turn ? body.said : [];
  const changes = { id, turn, line: { session, publicKey }, actions: endActions(call, "unknown") };
  updateCall(agent, { ...changes, stage: "live", until: lostAt(agent, call) });
  announce(agent, { name: "connected", data: { session } });
  const isFirst = call.turn === undefined;
  const news = isFirst
    ? OPENINGS[direction]
    : stage === "transferred" && renderTransferEnd(transfer ?? "failed");
  if (news) agent.progress(isFirst ? news : "The transfer is over, and the call goes on.");
  giveTurn(agent, { ...note(news || RESUME), id: turn }, { said, ifUnsaid: !news });
}

function takeTurn(agent: CallAgent, { turn, said, cause }: CommandBody<"turn">, call: Call): void {
  updateCall(agent, { turn, actions: endActions(call, "dropped") });
  const event =
    "text" in cause
      ? fromParty(call, cause.type === "keys" ? { keys: cause.text } : cause.text)
      : note(cause.type === "silence" ? SILENCE : RESUME);
  giveTurn(agent, { ...event, id: turn }, { said });
}

function heartbeat(agent: CallAgent, _: unknown, call: Call): void {
  if (call.stage !== "live") return;
  // The turn would wait out an outage for an hour, and the other party would hear nothing.
  const outageBeats = agent.status().waitingForModel ? call.outageBeats + 1 : 0;
  if (outageBeats * HEARTBEAT_MS >= PATIENCE_MS) endCall(agent, REASONS.outage);
  else updateCall(agent, { outageBeats, until: lostAt(agent, call) });
}

function closed(agent: CallAgent, { said, action }: CommandBody<"closed">, call: Call): void {
  const actions = { ...endActions(call, "dropped"), ...(action && { [action.id]: "done" as const }) };
  updateCall(agent, { said, line: undefined, actions });
  if (call.stage === "ending") updateCall(agent, { until: agent.now() });
  else if (action?.type === "hang-up") endCall(agent, REASONS.hungUp);
  else if (action) {
    updateCall(agent, { stage: "transferred", until: call.deadline });
    agent.progress("The call is being transferred.");
  } else updateCall(agent, { stage: "away", until: lostAt(agent, call) });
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
const ofLine = <Name extends "turn" | "heartbeat" | "filler" | "done">(
  name: Name,
  run: (agent: CallAgent, body: CommandBody<Name>, call: Call) => void,
): Handler =>
  checked(name, (agent, body) => {
    const call = callOf(agent);
    if (call?.line?.session === body.session) run(agent, body, call);
  });

export const commandsFor = (
  limitMs: number,
  report: (error: unknown) => void,
): Record<CommandName, Handler> => ({
  incoming: checked("incoming", (agent, { id, from, metadata }) => {
    try {
      // Two callers at once both find the agent free. Only the one who gets it may set its metadata.
      if (metadata && !callOf(agent)) agent.send({ source: { type: "system" }, metadata });
    } catch (error) {
      // A new agent has nobody who reads its outputs.
      return report(error);
    }
    openCall(agent, { direction: "inbound", number: from, id, limitMs });
  }),
  connected: checked("connected", connected),
  ended: checked("ended", ended),
  turn: ofLine("turn", takeTurn),
  heartbeat: ofLine("heartbeat", heartbeat),
  closed: checked("closed", (agent, body) => {
    const call = callOf(agent);
    if (call?.line?.session === body.session) closed(agent, body, call);
    // A halt has ended the call.
    else if (!call) for (const { id, text } of body.said) agent.heard({ messageId: id, chars: text.length });
  }),
  // Only the newest is kept, so that they cannot fill the queue while a tool runs.
  filler: ofLine("filler", (agent, { text }, call) =>
    agent.send({ ...fromParty(call, text), strategy: "record", replaces: "filler" }),
  ),
  done: ofLine("done", (agent, { id, dropped }, { actions }) => {
    if (actions[id]) updateCall(agent, { actions: { ...actions, [id]: dropped ? "dropped" : "done" } });
  }),
});
