// What an agent knows of its descendants: what they ask of the person, and which work on after their tasks.
import { type Address, isWithin, keyOf } from "../../base/address.ts";
import { isWanted, type StoredContext } from "../context.ts";
import type { Inquiry } from "../relay.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { upsert } from "../step.ts";
import { update } from "./call-list.ts";
import { publishDecision } from "./decisions.ts";

/** Whether the work that it belongs to is still wanted. */
function isLive({ id, approval, question }: Inquiry, { calls, working }: StoredContext): boolean {
  const { agent } = approval ?? question ?? {};
  if (!agent) return calls.some((call) => call.id === id && isWanted(call));
  return (
    calls.some((call) => call.remote?.child && isWanted(call) && isWithin(agent, call.remote.child)) ||
    working.some((each) => isWithin(agent, each))
  );
}

/** Takes news from a child, or a question of the agent's own. An output that it publishes is passed on by itself. */
export function recordRelay(step: Step, { news, from }: ChartEventOf<"relay">): void {
  const { context } = step;
  if (from) context.relayed = from.seq;
  const via = from?.child;
  const known = (id: string): Inquiry | undefined => context.inquiries.find((inquiry) => inquiry.id === id);
  const open = (inquiry: Inquiry): boolean => {
    if (known(inquiry.id) || !isLive(inquiry, context)) return false;
    context.inquiries = [...context.inquiries, inquiry];
    return true;
  };
  if (news.type === "approval") {
    const { type: _, ...approval } = news;
    if (open({ id: news.callId, approval, via })) step.do("publish", news);
  } else if (news.type === "question") {
    const { type: _, ...question } = news;
    if (open({ id: news.id, question, via })) {
      if (via) step.do("notify", { type: "questionAsked", question });
      step.do("relay", news);
    }
  } else if (news.type === "decision") {
    if (known(news.callId)) step.do("publish", news);
    context.inquiries = context.inquiries.filter(({ id }) => id !== news.callId);
  } else if (news.type === "question.ended") {
    const inquiry = known(news.id);
    if (inquiry) close(step, inquiry);
  } else if (news.agent) {
    const id = keyOf(news.agent);
    const others = context.working.filter((each) => each.id !== id);
    context.working = news.working ? [...others, { id, ...news.agent }] : others;
    step.do("relay", news);
  }
  if (from && (news.type === "approval" || news.type === "decision")) moveDeadline(step, from);
  step.raise({ type: "review" });
}

/** The time that a person takes over an approval does not count towards the child's deadline. */
function moveDeadline(step: Step, { child, now }: { child: Address; now: number }): void {
  const { calls, inquiries, limits } = step.context;
  const call = calls.find((each) => each.remote?.child?.name === child.name && isWanted(each));
  if (!call?.remote) return;
  const { timeLeft = call.remote.deadline - now, ...remote } = call.remote;
  const waits = inquiries.some(({ approval, via }) => approval && via?.name === child.name);
  const deadline = now + timeLeft + (waits ? limits.approvalMs : 0);
  update(step, call, { remote: { ...remote, deadline, ...(waits && { timeLeft }) } });
}

function close(step: Step, { id, approval, question }: Inquiry): void {
  step.context.inquiries = step.context.inquiries.filter((inquiry) => inquiry.id !== id);
  if (approval) {
    const reason = "The sub-agent was stopped.";
    const { name, agent } = approval;
    publishDecision(step, { id, name }, { approved: false, cause: "closed", reason, agent });
  } else if (question) {
    if (question.agent) step.do("notify", { type: "questionEnded", question });
    step.do("relay", { type: "question.ended", id, agent: question.agent });
  }
}

/** Closes the inquiries of work that has ended or was stopped. Only a sub-agent knows how a forwarded decision ends. */
export function closeInquiries(step: Step): void {
  const { context } = step;
  for (const inquiry of context.inquiries)
    if (!(inquiry.approval && inquiry.forwarded) && !isLive(inquiry, context)) close(step, inquiry);
}

/** Sends the person's response one level down. It takes the way of a halt, so the earlier of the two wins. */
export function forwardResponse(step: Step, { id, response }: ChartEventOf<"inquiry.forward">): void {
  const inquiry = step.context.inquiries.find((each) => each.id === id);
  if (!inquiry?.via || inquiry.forwarded || !("text" in response ? inquiry.question : inquiry.approval))
    return;
  step.context.inquiries = upsert(step.context.inquiries, { ...inquiry, forwarded: true });
  step.do("respond", { to: inquiry.via, id, response });
}

/** Halts the descendants that work outside their tasks. Each then stops its own. */
export function haltWorking(step: Step): void {
  const { context } = step;
  if (context.working.length === 0) return;
  for (const { kind, name } of context.working) step.do("haltDescendant", { kind, name });
  context.working = [];
  step.raise({ type: "review" });
}
