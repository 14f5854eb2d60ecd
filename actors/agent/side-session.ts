import type { AgentEvent, CallStatus } from "../../machines/event.ts";
import { clip, PLACEHOLDERS, quote } from "../../machines/markers.ts";
import type { Json, ToolCall } from "../../machines/message.ts";
import type { OutputBody } from "../../machines/output.ts";
import { imagesOf, messageFor, type TrajectoryMessage } from "../../machines/trajectory.ts";
import { zoneOf } from "../time/timer-tools.ts";
import { describeTime } from "../time/zone.ts";
import { checkCall, execute, type Result, refusal } from "../tools/execute.ts";
import { describeTask, handBack, waitTasks } from "../tools/task-tools.ts";
import type { Tool } from "../tools/tool.ts";
import { objectionTo } from "./hooks.ts";
import { callModel } from "./model-call.ts";
import type { Scope } from "./scope.ts";
import { listTasks, toolContext } from "./tool-context.ts";
import { toolsOf } from "./toolset.ts";

const BRIEFING =
  "[Side Session] Your main work goes on meanwhile. Answer only the message above, and do not continue that " +
  "work. You can only read here: if the message needs an action or changes the work, call hand_back.";

interface Session {
  event: AgentEvent;
  signal: AbortSignal;
  /** A heartbeat's session sends no output but its usage. */
  purpose?: "side" | "heartbeat";
  briefing?: string;
}

interface Answer {
  messageId: string;
  text: string;
}

/** Answers an event beside the main turn. Returns the answer, or nothing if the main turn must have the event. */
export function runSideSession(
  agent: Scope,
  { purpose = "side", ...session }: Session,
): Promise<Answer | undefined> {
  const run = (): Promise<Answer | undefined> => converse(agent, { ...session, purpose });
  return agent.observer?.session({ ...session, purpose }, run) ?? run();
}

async function converse(
  agent: Scope,
  { event, signal, purpose, briefing: opening = BRIEFING }: Session & Required<Pick<Session, "purpose">>,
): Promise<Answer | undefined> {
  const publish = (output: OutputBody): unknown => purpose === "side" && agent.journal.publish(output);
  const all = await toolsOf(agent);
  const tools = [...all.filter((tool) => tool.readOnly && !tool.background && tool !== waitTasks), handBack];
  const mustAct = ({ name }: ToolCall): boolean =>
    name === handBack.name || all.some((tool) => tool.name === name && !tools.includes(tool));
  const question = messageFor([{ event }]);
  const zone = zoneOf(all, agent.identify);
  const time = zone ? `\n\n[Time] ${describeTime(agent.clock.now(), zone)}` : "";
  const tasks = listTasks(agent.context()).map(describeTask);
  const briefing = tasks.length > 0 ? `${opening}\nYour tasks: ${quote(tasks as unknown as Json)}` : opening;
  let messages: TrajectoryMessage[] = [
    ...agent.trajectory.messages(),
    { ...question, text: `${question.text}${time}\n\n${briefing}` },
  ];

  for (let step = 0; step < agent.limits.sideSteps; step++) {
    const { message, faults } = await callModel(agent, { purpose, messages, tools, signal });
    const { id: messageId, text, calls, native } = message;
    if (calls.length === 0) return { messageId, text };
    const givesUp = calls.some(mustAct);
    if (text) publish({ type: givesUp ? "discarded" : "message", messageId, text });
    if (givesUp) return undefined;
    const results = await Promise.all(
      calls.map((call, index) => runCall(agent, { call, fault: faults[index], tools, signal, publish })),
    );
    messages = [
      ...messages,
      { role: "assistant", text, calls, native },
      ...results.map(({ callId, text }) => ({ role: "tool", callId, text }) as const),
      ...results.flatMap(({ callId, images }) => (images ? imagesOf(callId, images) : [])),
    ];
  }
  return undefined;
}

async function runCall(
  agent: Scope,
  options: {
    call: ToolCall;
    fault: string | undefined;
    tools: readonly Tool[];
    signal: AbortSignal;
    publish(output: OutputBody): unknown;
  },
): Promise<Pick<Result, "text" | "images"> & { callId: string }> {
  const { call, fault, tools, signal, publish } = options;
  const { jobs, limits } = agent;
  const about = { type: "tool", callId: call.id, name: call.name, parallel: true } as const;
  let checked = fault ? { fault } : await checkCall(call, tools);
  const objection = "tool" in checked && (await objectionTo(agent, { callId: call.id, ...checked }));
  if (objection)
    checked = {
      fault: "deny" in objection ? `Not allowed: ${objection.deny}` : "It needs approval, so call hand_back.",
    };
  signal.throwIfAborted();

  const result = await new Promise<Omit<Result, "status"> & { status: CallStatus }>((resolve) => {
    if ("fault" in checked) return resolve(refusal(checked.fault));
    const key = `tool ${call.id}`;
    const ms = checked.tool.timeoutMs ?? limits.toolMs;
    publish({ ...about, status: "started", text: call.arguments });
    jobs.start(key, async (own) => {
      const stop = (): void => jobs.abort(key);
      signal.addEventListener("abort", stop, { once: true, signal: own });
      own.addEventListener("abort", () =>
        resolve({ status: "aborted", text: PLACEHOLDERS.aborted(call.id) }),
      );
      jobs.after(`deadline ${call.id}`, ms, () => {
        resolve({ status: "timeout", text: PLACEHOLDERS.timeout(ms) });
        jobs.expire(key);
      });
      const { tool, input } = checked;
      const run = (): Promise<Result> =>
        execute(tool, input, toolContext(agent, { callId: call.id, signal: own }));
      resolve(await (agent.observer?.tool({ call, signal: own, session: signal }, run) ?? run()));
    });
  });
  jobs.abort(`deadline ${call.id}`);
  const text = clip(agent.secrets.mask(result.text), limits.resultChars);
  publish({ ...about, status: result.status, text });
  return { callId: call.id, text, images: result.images };
}
