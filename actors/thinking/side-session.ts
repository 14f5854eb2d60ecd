import type { Json } from "../../base/json.ts";
import { quote } from "../../base/text.ts";
import type { AgentEvent } from "../../machines/event.ts";
import type { ToolCall } from "../../machines/message.ts";
import type { OutputBody } from "../../machines/output.ts";
import { messageFor, type TrajectoryMessage } from "../../machines/projection.ts";
import type { Agent } from "../agent/agent.ts";
import { listTasks } from "../agent/status.ts";
import { exchangeOf, onlyReads, runSideCall } from "../calls/side-calls.ts";
import { describeTask, handBack } from "../tools/task-tools.ts";
import { callModel } from "./model-call.ts";
import { buildPrompt } from "./prompt.ts";

const BRIEFING =
  "[Side Session] Your main work goes on meanwhile. Answer only the message above, and do not continue that " +
  "work. You can only read here: if the message needs an action or changes the work, call hand_back.";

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
  { event, signal, purpose, briefing: opening = BRIEFING }: Session & Required<Pick<Session, "purpose">>,
): Promise<Answer | undefined> {
  const publish = (output: OutputBody): unknown => purpose === "side" && agent.write({ output });
  const { tools: all, instructions, withEvents } = await buildPrompt(agent, [event], signal);
  const tools = [...all.filter(onlyReads), handBack];
  const mustAct = ({ name }: ToolCall): boolean =>
    name === handBack.name || all.some((tool) => tool.name === name && !tools.includes(tool));
  const question = messageFor([{ event }]);
  const tasks = listTasks(agent.context()).map(describeTask);
  const briefing = tasks.length > 0 ? `${opening}\nYour tasks: ${quote(tasks as unknown as Json)}` : opening;
  let messages: TrajectoryMessage[] = [
    ...agent.trajectory.messages(),
    { ...question, text: [question.text, withEvents, briefing].filter(Boolean).join("\n\n") },
  ];

  for (let step = 0; step < agent.limits.sideSteps; step++) {
    const { message, faults } = await callModel(agent, {
      purpose,
      instructions,
      messages,
      tools,
      signal,
      background: event.source.type !== "user",
    });
    const { id: messageId, text, calls } = message;
    if (calls.length === 0) return { messageId, text };
    const givesUp = calls.some(mustAct);
    if (text) publish({ type: givesUp ? "discarded" : "message", messageId, text });
    if (givesUp) return undefined;
    const results = await Promise.all(
      calls.map((call, index) => runSideCall(agent, { call, fault: faults[index], tools, signal, publish })),
    );
    messages = [...messages, ...exchangeOf(message, results)];
  }
  return undefined;
}
