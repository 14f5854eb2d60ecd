import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import { type ChoreType, choresOf, putChore, retryAfter } from "../../actors/plugin/records.ts";
import type { Effects } from "../../machines/step.ts";
import { messageChore, personOf, tell } from "./delivery.ts";

const LONG_TASK_MS = 60_000;

/** The model is woken by the task's end, and has this long to tell the person in its own words. */
const MODELS_TURN_MS = 60_000;

const noticeSchema = z.object({ text: z.string(), endedAt: z.number() });

export const taskNoticeChore: ChoreType<z.infer<typeof noticeSchema>> = {
  name: "task-notice",
  schema: noticeSchema,
  afterFailure: (agent, { endedAt }) => retryAfter(agent, endedAt),
  async run(agent, { id, data: { text, endedAt } }) {
    const { present } = await personOf(agent);
    const told = choresOf(agent, messageChore).some(({ data }) => Date.parse(data.at) >= endedAt);
    if (!present && !told) tell(agent, id, { text, urgency: "normal" });
    return {};
  },
};

/** Sees to it that a person who is away hears of the end of a long task. */
export function noteTaskEnd(agent: Agent, { call, status }: Effects["callEnded"]): void {
  const { messaging } = agent.definition;
  const endedAt = agent.clock.now();
  const long = endedAt - (call.startedAt ?? endedAt) >= (messaging?.longTaskMs ?? LONG_TASK_MS);
  const theirs =
    call.task === "running" && call.name !== "ask_user" && !call.remote?.owner && !agent.context().parent;
  if (!messaging || !long || !theirs || status === "aborted") return;
  const text = `A task has ${status === "ok" ? "finished" : "failed"}: ${call.name}.`;
  putChore(agent, taskNoticeChore, {
    id: `notice:${call.id}`,
    when: endedAt + MODELS_TURN_MS,
    data: { text, endedAt },
  });
}
