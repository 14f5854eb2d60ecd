import type { AgentEvent } from "../../machines/event.ts";
import type { OutputBody } from "../../machines/output.ts";
import { messageFor, type TrajectoryMessage } from "../../machines/projection.ts";
import { renderSideBriefing, sideTextNote, unreadNotes } from "../../machines/side-briefing.ts";
import type { Agent } from "../agent/agent.ts";
import { exchangeOf, onlyReads, runSideCall } from "../calls/side-calls.ts";
import { outputOf } from "./data.ts";
import { callModel } from "./model-call.ts";
import { buildPrompt } from "./prompt.ts";

interface Session {
  event: AgentEvent;
  signal: AbortSignal;
  /** A plugin's session sends no output but its usage. */
  purpose?: "side" | "heartbeat" | "plugin";
  briefing?: string;
}

interface Answer {
  messageId: string;
  text: string;
}

/** Answers an event beside the main turn. Returns the answer, or nothing if the main turn must have the event. */
export function runSideSession(
  agent: Agent,
  { purpose = "side", ...session }: Session,
): Promise<Answer | undefined> {
  const run = (): Promise<Answer | undefined> => converse(agent, { ...session, purpose });
  return agent.observer?.session({ ...session, purpose }, run) ?? run();
}

async function converse(
  agent: Agent,
  { event, signal, purpose, briefing }: Session & Required<Pick<Session, "purpose">>,
): Promise<Answer | undefined> {
  const publish = (output: OutputBody): unknown => purpose === "side" && agent.write({ output });
  const { tools: offered, instructions, withEvents } = await buildPrompt(agent, [event], signal);
  // It is offered all the tools, so that its request starts as the turn's do, and shares their prompt cache.
  const tools = offered.filter(onlyReads);
  const question = messageFor([{ event }]);
  const draft = [...agent.thinking.drafts].find(({ parallel }) => !parallel)?.text;
  const context = agent.context();
  const liftsFormat = purpose !== "side" && outputOf(agent) !== undefined;
  const notes = renderSideBriefing({ briefing, draft, liftsFormat, context, offered, readOnly: tools });
  const unread = unreadNotes(context);
  let messages: TrajectoryMessage[] = [
    ...agent.trajectory.messages(),
    ...(unread.length > 0 ? [messageFor(unread)] : []),
    { ...question, text: [question.text, withEvents, notes].filter(Boolean).join("\n\n") },
  ];

  for (let step = 0; step < agent.limits.sideSteps; step++) {
    const { message, faults, taken } = await callModel(agent, {
      purpose,
      instructions,
      messages,
      tools: offered,
      signal,
      background: event.source.type !== "user",
    });
    const { id: messageId, text, calls } = message;
    if (calls.length === 0) return { messageId, text };
    const givesUp = calls.some((call) => !tools.some(({ name }) => name === call.name));
    if (text) publish({ type: givesUp ? "discarded" : "message", messageId, text });
    taken();
    if (givesUp) return undefined;
    if (text && purpose === "side") agent.send({ type: "record", ...sideTextNote(messageId, text) });
    const results = await Promise.all(
      calls.map((call, index) => runSideCall(agent, { call, fault: faults[index], tools, signal, publish })),
    );
    messages = [...messages, ...exchangeOf(message, results)];
  }
  return undefined;
}
