import { z } from "zod";
import type { AgentDefinition, Plugin } from "../../actors/index.ts";
import { hasFailedForLong } from "../../base/backoff.ts";
import { personOf } from "./delivery.ts";
import { inbox, tell } from "./inbox.ts";

/** The id of a notice is this, and that of the call. */
export const NOTICE_ID = "notice:";

const LONG_TASK_MS = 60_000;
/** The model is woken by the task's end, and has this long to tell the person in its own words. */
const MODELS_TURN_MS = 60_000;

const noticeSchema = z.object({ text: z.string(), endedAt: z.number() });

/** Makes sure that a person who is away hears of the end of a long task. */
export const taskNoticePlugin = (definition: AgentDefinition): Plugin<z.infer<typeof noticeSchema>> => ({
  name: "task-notice",
  schema: noticeSchema,
  on: definition.messaging && {
    callEnded({ callId, name, status, taskStartedAt }, agent) {
      const endedAt = agent.now();
      const isLong =
        endedAt - (taskStartedAt ?? endedAt) >= (definition.messaging?.longTaskMs ?? LONG_TASK_MS);
      if (!isLong || name === "ask_user" || status === "aborted" || agent.status().parent) return;
      const text = `A task has ${status === "ok" ? "finished" : "failed"}: ${name}.`;
      agent.records.put({ id: NOTICE_ID + callId, at: endedAt + MODELS_TURN_MS, data: { text, endedAt } });
    },
  },
  async alarm({ id, data: { text, endedAt } }, agent) {
    const { present } = await personOf(definition, agent);
    const messages = agent.for(inbox);
    const isTold = messages.records.list().some(({ data }) => Date.parse(data.at) >= endedAt);
    if (!present && !isTold) tell(messages, id, { text, urgency: "normal" });
    return { next: "delete" };
  },
  afterFailure: ({ data }, agent) => (hasFailedForLong(data.endedAt, agent.now()) ? "delete" : undefined),
});
