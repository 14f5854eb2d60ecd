import { messageOf } from "../../base/error.ts";
import type { InputSchema } from "../../base/schema/input-schema.ts";
import { type DataReply, parseReply, type Reading } from "../../machines/data-reply.ts";
import { judgeReply } from "../../machines/data-turn.ts";
import type { Agent } from "../agent/agent.ts";
import { checkMessage } from "../calls/agent-messages.ts";

/** The definition's schema, unless the agent is a sub-agent whose task has ended. */
export function outputOf({ definition, context }: Agent): InputSchema | undefined {
  const { parent } = context();
  return !parent || parent.state === "working" ? definition.output : undefined;
}

export async function readData(text: string, schema: InputSchema): Promise<Reading> {
  const parsed = await parseReply(text, schema);
  try {
    return "problem" in parsed ? parsed : { content: checkMessage(parsed.value) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

/** A sub-agent's own schema is for its report, which may be a later reply than this. */
export function checkAnswer(agent: Agent, text: string): Promise<DataReply | undefined> {
  const output = agent.context().parent ? undefined : outputOf(agent);
  return judgeReply(agent, { output, read: (schema) => readData(text, schema) });
}
