import { awaitsApproval, type Call, type StoredContext, type Verdict, type Waiting } from "../context.ts";
import type { AgentEvent } from "../event.ts";
import { APPROVED, PLACEHOLDERS } from "../placeholders.ts";
import { isInLine, waitsForEarlier } from "../sequence.ts";
import { type ChartEventOf, type Step, upsert } from "../step.ts";
import { move } from "./call-list.ts";
import { detach, finish, overruled, requestReview, resultEvent } from "./calls.ts";
import { publishDecision } from "./decisions.ts";
import { addNote } from "./queue.ts";

/** A call waits during a handover, for its approval, for its sequence, and, unless it only reads, for the router's verdicts. */
const isGateClosed = (call: Call, { closing, queue, calls }: StoredContext): boolean =>
  closing ||
  call.approval?.granted === false ||
  waitsForEarlier(call, calls) ||
  (!call.readOnly && queue.some(({ stage }) => stage === "routing"));

/** Stores a verdict. It is ignored if the model has already read the message. */
export function storeVerdict(step: Step, { id, verdict: given }: ChartEventOf<"router.done">): void {
  const item = step.context.queue.find((each) => each.id === id);
  // The router does not see that an event asks for data, which only a reply can give.
  const verdict = given === "record" && item?.event.output ? "queue" : given;
  // The main turn must read a message that answers its question.
  const staysQueued = item?.event.task && (verdict === "parallel" || verdict === "record");
  if (item?.stage === "triage") applyTriage(step, item.event, verdict);
  else if (item?.stage === "routing")
    step.context.queue = upsert(step.context.queue, { ...item, verdict: staysQueued ? "queue" : verdict });
  else return;
  step.raise({ type: "review" });
}

/** A third party's event never cancels. Like an urgent one, it queues while an earlier preempt is being handled. */
function applyTriage(step: Step, event: AgentEvent, given: Verdict): void {
  const holds = given === "record" || given === "failed" || (given === "preempt" && !step.context.preempted);
  const verdict = holds ? given : "queue";
  step.do("publish", { type: "verdict", id: event.id, verdict });
  if (verdict === "preempt") step.raise({ type: "cancel", mode: "preempt", event });
  else if (verdict === "record") step.raise({ type: "record", event, note: { type: "recorded" } });
  else step.raise({ type: "queue", event });
}

const firstRouting = ({ queue }: StoredContext) => queue.find(({ stage }) => stage === "routing");

/** Verdicts apply in the order of their messages, so only the oldest message's verdict can be due. */
export const dueVerdict = (context: StoredContext): Verdict | undefined => firstRouting(context)?.verdict;

/** Publishes the due verdict and ends its message's wait. Returns that message as it was. */
function takeVerdict(step: Step): Waiting | undefined {
  const first = firstRouting(step.context);
  if (!first?.verdict) return undefined;
  const { verdict, ...item } = first;
  step.do("publish", { type: "verdict", id: item.id, verdict });
  const stage = verdict === "failed" ? "unrouted" : "queued";
  step.context.queue = upsert(step.context.queue, { ...item, stage });
  return first;
}

export function interruptOnVerdict(step: Step): void {
  const { verdict, event } = takeVerdict(step) ?? {};
  if (verdict === "cancel" || verdict === "preempt")
    step.raise({ type: "cancel", mode: verdict, event, byVerdict: true });
  // Raised last, so that the cancel closes the held calls before the gate can open for them.
  step.raise({ type: "review" });
}

/** Applies a verdict that does not interrupt. */
export function applyVerdict(step: Step): void {
  const taken = takeVerdict(step);
  if (taken?.verdict === "parallel") step.raise({ type: "parallel", event: taken.event, byVerdict: true });
  if (taken?.verdict === "record") {
    addNote(step, { event: taken.event, note: { type: "recorded" } });
    step.raise({ type: "queue.changed" });
  }
  step.raise({ type: "review" });
}

/** Moves the held calls that pass the gate to `starting`, where they wait for the journal. */
export function releaseCalls(step: Step): void {
  const released = step.context.calls
    .filter((call) => call.phase === "held" && !call.remote && passesGate(step, call))
    .map((call) => move(step, call, "release"));
  if (released.length > 0) step.do("prepareCalls", released);
}

/** Checks the gate for the last time and starts the tools. Nothing is awaited between the two. */
export function startCalls(step: Step, { calls, now }: ChartEventOf<"journal.done">): void {
  const ready = step.context.calls.filter(({ id, phase }) => phase === "starting" && calls.includes(id));
  for (const call of ready.filter((each) => passesGate(step, each))) {
    const running = move(step, confirmApproval(step, call), "start", { startedAt: call.startedAt ?? now });
    step.context.preempted = false;
    step.do("publish", {
      type: "tool",
      callId: call.id,
      name: call.name,
      status: "started",
      text: call.arguments,
      ...(call.readOnly && { readOnly: true }),
    });
    step.do("startTool", running);
    if (call.background && !call.task) detach(step, running, PLACEHOLDERS.started(call.id));
  }
  // The turn may now wait for nothing but an approval, and what follows a background call may start.
  if (step.context.calls.some((call) => awaitsApproval(call) || isInLine(call)))
    step.raise({ type: "review" });
}

function confirmApproval(step: Step, call: Call): Call {
  if (!call.approval?.decider) return call;
  const { decider, ...approval } = call.approval;
  publishDecision(step, call, { approved: true, cause: "decided", ...decider });
  // The model was told that it has not run.
  if (call.task) {
    const event = { ...resultEvent(call, "notice", APPROVED), id: `approved:${call.id}` };
    step.raise({ type: "record", event, note: { type: "quiet" } });
  }
  return { ...call, approval };
}

/** Says whether the call may go on. If it may not, this holds it or closes it. */
function passesGate(step: Step, call: Call): boolean {
  if (isGateClosed(call, step.context)) {
    if (call.phase !== "held") move(step, call, "hold");
    return false;
  }
  if (call.readOnly || !step.context.queue.some(({ stage }) => stage === "unrouted")) return true;
  finish(step, call, overruled(call));
  requestReview(step);
  return false;
}
