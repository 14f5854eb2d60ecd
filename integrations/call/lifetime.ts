// A call's start and its end, on the agent's side.

import type { AlarmResult } from "../../actors/index.ts";
import { messageOf } from "../../base/error.ts";
import { announce, type Call, type CallAgent, callOf, RECORD, updateCall } from "./call-record.ts";
import type { Carrier } from "./carrier.ts";
import { giveTurn, note } from "./transcript.ts";
import { REASONS, renderEnd } from "./wording.ts";

/** Carriers give up sooner, and say so. This is in case their report is lost. */
const RINGING_MS = 120_000;
/** How long the summary waits for the line to say how much of the last reply was heard. */
const LAST_REPORT_MS = 1000;

export type Dialler = Pick<Carrier, "dial" | "hangUp">;

/** An agent has one call at a time. A second finds its line refused. */
export function openCall(
  agent: CallAgent,
  { limitMs, ...about }: Pick<Call, "direction" | "number" | "id"> & { limitMs: number },
): void {
  if (callOf(agent)) return;
  const now = agent.now();
  const times = { until: now + Math.min(RINGING_MS, limitMs), deadline: now + limitMs };
  const stage = about.direction === "outbound" ? "new" : "ringing";
  const data: Call = { ...about, ...times, stage, messages: {}, said: [], actions: {}, outageBeats: 0 };
  agent.records.put({ id: RECORD, data, at: stage === "new" ? now : data.until });
}

export function endCall(agent: CallAgent, reason: string): void {
  const call = callOf(agent);
  if (!call || call.stage === "ending") return;
  updateCall(agent, { stage: "ending", reason, until: agent.now() + (call.line ? LAST_REPORT_MS : 0) });
  announce(agent, { name: "ended", data: { id: call.id } });
}

/** The journal has `ringing` first, so no crash makes it dial twice. */
async function dial(agent: CallAgent, call: Call, carrier: Dialler, signal: AbortSignal): Promise<void> {
  updateCall(agent, { stage: "ringing" });
  await agent.commit();
  if (signal.aborted) return;
  const limitMs = call.deadline - agent.now();
  try {
    const id = await carrier.dial({ to: call.number, reference: agent.address.name, limitMs });
    // It was halted meanwhile, and that could not hang up without the id.
    if (signal.aborted) await carrier.hangUp(id);
    else updateCall(agent, { id });
  } catch (error) {
    if (!signal.aborted) endCall(agent, `It could not be placed: ${messageOf(error)}`);
  }
}

/** Runs when the call is new, and when its stage runs out. */
export async function advance(
  agent: CallAgent,
  carrier: Dialler,
  signal: AbortSignal,
): Promise<AlarmResult<Call>> {
  const before = callOf(agent);
  if (before?.stage === "new") await dial(agent, before, carrier, signal);
  else if (before && before.until <= agent.now()) {
    const lapsed = before.stage === "ringing" ? REASONS["no-answer"] : REASONS.lost;
    endCall(agent, before.until < before.deadline ? lapsed : REASONS.limit);
  }
  const call = signal.aborted ? undefined : callOf(agent);
  if (!call || before?.stage !== "ending") return { next: call?.until ?? "keep" };
  // The id makes it count once, if a crash has this run again.
  giveTurn(agent, { ...note(renderEnd(call.reason ?? "")), id: `call ended at ${call.until}` }, call);
  // Nobody is left to hear the outcome of a question or an approval, and either would hold the summary up for days.
  const { questions = [], calls } = agent.status();
  for (const { id, agent: asker } of [...questions, ...calls.filter(({ approval }) => approval)])
    if (!asker) agent.cancelTask(id);
  return { next: "delete" };
}
