import { z } from "zod";
import type { AgentDefinition, Plugin } from "../../actors/index.ts";
import { hasFailedForLong } from "../../base/backoff.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { InboxItem, messageDraftSchema } from "../../base/inbox-item.ts";
import { deliver } from "./delivery.ts";
import { awaitsAnswer, inbox, mark, readDraft, tell } from "./inbox.ts";
import { MESSAGE_TOOLS } from "./message-tools.ts";
import type { Messaging } from "./messaging.ts";
import { promptListeners } from "./prompts.ts";
import { taskNoticePlugin } from "./task-notice.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition<Meta> {
    /** With this it gets `reply_to_user`, `send_card`, `send_notification` and `ask_user`. */
    readonly messaging?: Messaging<Meta>;
  }
  interface ToolContext {
    /** Sends the agent's person a message, and resolves with its id. A call that runs again sends no second one. */
    tell(message: z.input<typeof messageDraftSchema>): Promise<string>;
  }
}

const markCommand = z.object({ message: z.string(), state: z.enum(["delivered", "read"]) });
const answerCommand = z.object({ message: z.string(), text: z.string() });

export function messagingPlugins(definition: AgentDefinition): Plugin<unknown>[] {
  const messages: Plugin<InboxItem> = {
    ...inbox,
    outlivesTask: true,
    ...(definition.messaging && { tools: () => MESSAGE_TOOLS }),
    notifies: Boolean(definition.messaging?.transports?.length),
    on: promptListeners(definition.messaging !== undefined),
    toolContext: {
      tell(agent, call) {
        // A call that runs again counts in the same way, and so repeats no message.
        let count = 0;
        return async (message) => {
          const id = count++ === 0 ? call.id : `${call.id}-${count}`;
          if (!definition.messaging)
            throw new SafepointError("invalid_request", "The agent's definition has no `messaging`.");
          const draft = await readDraft(agent, message);
          call.checkLive();
          if (draft.question && !(call.background && id === call.id))
            throw new SafepointError(
              "invalid_request",
              "A question must be a background tool's first message, and it must defer.",
            );
          tell(agent, id, draft);
          return id;
        };
      },
    },
    alarm: (record, agent, signal) =>
      deliver({ agent, definition, signal }, record).then(
        (next) => ({ next }),
        (error) => Promise.reject(asSafepointError(error, "transport_failed")),
      ),
    afterFailure: ({ data }, agent) =>
      hasFailedForLong(Date.parse(data.at), agent.now()) ? "keep" : undefined,
    commands: {
      mark(body, agent) {
        const { message, state } = markCommand.parse(body);
        mark(agent, message, state);
      },
      answer(body, agent) {
        const { message: id, text } = answerCommand.parse(body);
        if (!awaitsAnswer(agent.status(), id)) return;
        mark(agent, id, "read");
        agent.send({
          id: `answer:${id}`,
          source: { type: "user" },
          content: text,
          task: { id, status: "completed" },
        });
      },
    },
    idempotentCommands: ["mark"],
  };
  return [messages, taskNoticePlugin(definition)];
}
