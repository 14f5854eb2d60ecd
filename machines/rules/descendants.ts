// What an agent knows of its descendants: what they ask of the person, and which work on after their tasks.
import { type Address, keyOf } from "../../base/address.ts";
import { isWanted, type StoredContext } from "../context.ts";
import type { Prompt } from "../relay.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { upsert } from "../step.ts";
import { publishDecision } from "./decisions.ts";

/** A descendant's name starts with those of its ancestors. */
const isWithin = ({ name }: Address, top: Address): boolean => `${name}/`.startsWith(`${top.name}/`);

/** Whether the work that it belongs to is still wanted. */
function isLive({ id, approval, question }: Prompt, { calls, working }: StoredContext): boolean {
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
  const known = (id: string): Prompt | undefined => context.prompts.find((prompt) => prompt.id === id);
  const open = (prompt: Prompt): boolean => {
    if (known(prompt.id) || !isLive(prompt, context)) return false;
    context.prompts = [...context.prompts, prompt];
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
    context.prompts = context.prompts.filter(({ id }) => id !== news.callId);
  } else if (news.type === "question.ended") {
    const prompt = known(news.id);
    if (prompt) close(step, prompt);
  } else if (news.agent) {
    const id = keyOf(news.agent);
    const others = context.working.filter((each) => each.id !== id);
    context.working = news.working ? [...others, { id, ...news.agent }] : others;
    step.do("relay", news);
  }
  step.raise({ type: "review" });
}

function close(step: Step, { id, approval, question }: Prompt): void {
  step.context.prompts = step.context.prompts.filter((prompt) => prompt.id !== id);
  if (approval) {
    const reason = "The sub-agent was stopped.";
    const { name, agent } = approval;
    publishDecision(step, { id, name }, { approved: false, cause: "closed", reason, agent });
  } else if (question) {
    if (question.agent) step.do("notify", { type: "questionEnded", question });
    step.do("relay", { type: "question.ended", id, agent: question.agent });
  }
}

/** Closes the prompts of work that has ended or was stopped. Only a sub-agent knows how a forwarded decision ends. */
export function closePrompts(step: Step): void {
  const { context } = step;
  for (const prompt of context.prompts)
    if (!(prompt.approval && prompt.forwarded) && !isLive(prompt, context)) close(step, prompt);
}

/** Sends the person's response one level down. It takes the way of a halt, so the earlier of the two wins. */
export function forwardResponse(step: Step, { id, response }: ChartEventOf<"prompt.forward">): void {
  const prompt = step.context.prompts.find((each) => each.id === id);
  if (!prompt?.via || prompt.forwarded || !("text" in response ? prompt.question : prompt.approval)) return;
  step.context.prompts = upsert(step.context.prompts, { ...prompt, forwarded: true });
  step.do("respond", { to: prompt.via, id, response });
}

/** Halts the descendants that work outside their tasks. Each then stops its own. */
export function haltWorking(step: Step): void {
  const { context } = step;
  if (context.working.length === 0) return;
  for (const { kind, name } of context.working) step.do("haltDescendant", { kind, name });
  context.working = [];
  step.raise({ type: "review" });
}
