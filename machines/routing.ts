import { isStopWord } from "../base/stop-words.ts";
import { type AgentState, hasWork, isWanted, type StoredContext } from "./context.ts";
import {
  type AgentEvent,
  isFromUser,
  isThirdParty,
  type Route,
  type Strategy,
  strategySchema,
  type TaskNews,
} from "./event.ts";

export interface Situation {
  state: AgentState;
  context: StoredContext;
  now: number;
  hasRouter: boolean;
  /** The router weighs third parties' events too. */
  hasTriage?: boolean | undefined;
  hasSettled(id: string): boolean;
}

/** The routing rules. The first that matches wins. */
export function route(event: AgentEvent, situation: Situation): Route {
  const { state, context } = situation;
  if (event.expiresAt !== undefined && event.expiresAt <= situation.now) {
    return { strategy: "record", rule: "expired" };
  }
  if (onlySetsMetadata(event)) return { strategy: "ignore", rule: "metadata" };
  const target = event.context?.target;
  if (event.content === undefined && typeof target === "string" && situation.hasSettled(target)) {
    return { strategy: "ignore", rule: "stale-halt" };
  }
  if (event.withdraws !== undefined && !hasHadEffect(event.withdraws, context)) {
    return { strategy: "ignore", rule: "withdraw" };
  }
  const unwaking = event.task && withoutWaking(event.task, context);
  if (unwaking) return { strategy: unwaking, rule: "task" };
  if (context.parked && event.content !== undefined) return { strategy: "record", rule: "parked" };
  if (event.strategy) return { strategy: event.strategy, rule: "explicit" };
  if (interrupts(event)) return { strategy: "cancel", rule: "interrupt" };
  // Before `urgent`, or marking a "Stop!" as urgent would make it weaker.
  if (isFromUser(event) && isStopWord(event.content) && (hasWork(context) || context.working.length > 0)) {
    return { strategy: "cancel", rule: "stop-word" };
  }
  // A preempt shields the call that it starts, or a storm of alerts would abort every call.
  const urgent = event.context?.priority === "urgent";
  if (urgent && (!context.preempted || state === "interrupted"))
    return { strategy: "preempt", rule: "urgent" };
  // An interrupted agent reads its whole queue next, so a verdict would be void on arrival.
  const busy = state === "thinking" || state === "tool-running";
  if (isFromUser(event) && busy && situation.hasRouter) return { strategy: "queue", rule: "router" };
  if (urgent) return { strategy: "queue", rule: "urgent" };
  const isWeighed = situation.hasTriage && isThirdParty(event) && !event.waitMs;
  return { strategy: "queue", rule: isWeighed ? "triage" : "default" };
}

/** Only a halt can end an event that the model is working on, or that has ended a question's task. */
const hasHadEffect = (id: string, { open, queue }: StoredContext): boolean =>
  open.some((each) => each.id === id) || queue.some((each) => each.id === id && each.event.task?.answered);

/** News of a task may be only worth recording for the model, or tell it nothing at all. */
function withoutWaking({ id, status }: TaskNews, { calls }: StoredContext): "record" | "ignore" | undefined {
  const call = calls.find((each) => each.id === id);
  if (!call || call.dropped) return "ignore";
  // A tool that awaits a child gets its outcome, in the model's place.
  if (isWanted(call)) return call.remote?.owner && status !== "running" ? "ignore" : undefined;
  if (status === "cancelled" || status === "unknown") return "ignore";
  return status === "completed" && call.task !== "completed" && !call.halted ? undefined : "record";
}

/** Why the agent cannot take an event that speaks of a task or of its parent, if it cannot. */
export function refusalOf(event: AgentEvent, { calls, parent }: StoredContext): string | undefined {
  const { task, source } = event;
  const call = task && calls.find((each) => each.id === task.id && each.task);
  if (task && !call) return `The agent has no task ${JSON.stringify(task.id)}. It may have ended long ago.`;
  const child = call?.remote?.child;
  if (child && (child.kind !== source.kind || child.name !== source.name)) {
    return "Only the sub-agent itself can report on that task. To end it, halt the sub-agent.";
  }
  if (!event.parent || (!parent && event.parent.depth)) return undefined;
  if (parent?.task !== event.parent.task || parent.kind !== source.kind || parent.name !== source.name) {
    return "The sender is not this agent's parent.";
  }
  return parent.state === "working" || event.content === undefined
    ? undefined
    : "The agent's task has ended.";
}

/** Whether its type alone makes it cancel. */
export const interrupts = ({ type }: Pick<AgentEvent, "type">): boolean =>
  type === "user.interrupt" || type === "agent.interrupt" || type === "supervisor.instruction";

/** An event with no content is otherwise a halt. */
export const onlySetsMetadata = (event: AgentEvent): boolean =>
  event.content === undefined && !event.strategy && !interrupts(event);

/** A verdict stands by itself: on a line, after a label such as "Answer:", in JSON, or ahead of its reason. */
const VERDICT =
  /(?:^|(?:verdict|answer|decision|strategy|choice)[\W_]*(?: is )?)[^\p{L}\n]*(cancel|preempt|queue|parallel|record)[*_`"']*(?=$|[^\p{L}\s,?/|*_`"']|\s+[^\p{L}\s/|]|\s*$|,? (?:because|since)\b)/gimu;

/** Reads a router's answer: one of the five words, however it is dressed. An answer that gives two is no verdict. */
export function readVerdict(answer: string): Strategy | undefined {
  const afterThoughts = answer.split("</think>").at(-1) ?? "";
  const found = afterThoughts
    .slice(0, 4000)
    .replace(/pre-empt/gi, "preempt")
    .matchAll(VERDICT);
  const verdicts = new Set([...found].map(([, word]) => word?.toLowerCase()));
  return verdicts.size === 1 ? strategySchema.safeParse([...verdicts][0]).data : undefined;
}
