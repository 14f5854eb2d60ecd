import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { AgentHandle } from "../../actors/index.ts";
import { readOptions } from "../../base/validation.ts";
import type { Conversation } from "../front-end/conversation.ts";
import { FILE_PATH, fileResponse } from "../front-end/files.ts";
import {
  authorise,
  authoriseByPath,
  chatPathOf,
  eventStream,
  type FrontEndOptions,
  fetchHandler,
  frontEndOptionsSchema,
  Refusal,
  readJson,
  refusalOf,
} from "../front-end/http.ts";
import type { ChatMessage } from "../front-end/messages.ts";
import { replyOf } from "../front-end/reply.ts";
import { endedEarly, readConversation, type WatchOptions, watch } from "../front-end/watch.ts";
import { type AgUiEvent, ClientCopy } from "./client-copy.ts";
import { inputSchema } from "./input.ts";
import { interruptsOf } from "./interrupts.ts";
import { stateOf } from "./messages.ts";
import { progressOf, type Run, startRun } from "./run.ts";

/** The options of `agUiHandler`. The `chatId` that `agent` gets is AG-UI's `threadId`. */
export interface AgUiOptions extends FrontEndOptions {
  /** About how many entries of `history()` a messages snapshot goes back. Default: 500. */
  historyLimit?: number | undefined;
}

const optionsSchema = frontEndOptionsSchema.extend({ historyLimit: z.int().positive().default(500) });

/**
 * A `fetch` handler that speaks AG-UI. A POST is a run, and a GET below its path gives one of a thread's files.
 *
 * | The request has | The run |
 * |---|---|
 * | a new message | sends it, and ends with its reply. The same message again is a retry, and gets the same reply |
 * | a message as a snapshot gave it, with its reply removed or failed | rewinds, and sends the message again |
 * | a known id with other content | rewinds, and sends the new content |
 * | `resume` | answers interrupts, and ends when the agent is idle. An entry for what no longer waits is ignored |
 * | none of these | gives the history, and ends when the agent is idle |
 * | `forwardedProps: { safepoint: "follow" }` | does that, and stays until background tasks and their replies have ended |
 * | `forwardedProps: { safepoint: "regenerate" }` | regenerates from the user's last message |
 * | `forwardedProps: { safepoint: "stop" }` | halts the agent. Another run that is open ends as `cancelled` |
 *
 * A run opens with a `MESSAGES_SNAPSHOT`, and then streams all that happens in the thread, also for another tab.
 *
 * - A message's `metadata.safepoint` has the `fate` of a user's message, `cutOff` and `side` for a reply, the `state` of
 *   a tool's result, and the `title`, `card` and `files` of what the agent sent by `messaging`.
 * - A task has the result "Still running." until its real result replaces that.
 * - `state.safepoint` has `busy`, the open `calls` with their progress, and `subAgents`.
 * - A failed turn is a `RUN_ERROR`, and stays in the history as the activity `safepoint.error`.
 * - Send a file as an `image`, `audio`, `video` or `document` part with a `data` source, and its name in `metadata.filename`.
 *
 * A run ends with an interrupt for each open approval and question, also a sub-agent's. A reconnect raises them again.
 *
 * | `reason` | `payload` | `status: "cancelled"` |
 * |---|---|---|
 * | `tool_call` | `{ approved, reason }`, or a boolean. The arguments cannot be changed | denies the call |
 * | `input_required` | `{ answer }`, or the text. The interrupt's `metadata.safepoint` has `options` and `secret` | tells the model that the user chose not to answer. A sub-agent's secret question stays open |
 *
 * @example
 * const handler = agUiHandler({
 *   async agent(request, threadId) {
 *     const user = await userOf(request);
 *     return user && runtime.agent("assistant", `${user.id}/${threadId}`);
 *   },
 * });
 */
export function agUiHandler(options: AgUiOptions): (request: Request) => Promise<Response> {
  const { historyLimit: limit } = readOptions("agUiHandler", optionsSchema, options);
  return fetchHandler(options, async (request) => {
    const [, thread, blob] = FILE_PATH.exec(new URL(request.url).pathname) ?? [];
    if (request.method === "GET" && thread && blob)
      return fileResponse(await authoriseByPath(options, request, thread), blob, request);
    if (request.method !== "POST") throw new Refusal(405, "A run must be a POST.");

    const { body: input, request: copy } = await readJson(request, inputSchema, options);
    const agent = await authorise(options, copy, input.threadId);
    // Not the request's signal: a message that has arrived is stored, even if its sender has gone.
    const before = await readConversation(agent, { signal: new AbortController().signal, limit });
    const run = await startRun(agent, { input, before }, options);
    const ids = { threadId: input.threadId, runId: input.runId ?? randomUUID() };
    const client = new ClientCopy(input, chatPathOf(request, input.threadId));
    const from = Math.min(before.messages[0]?.seq ?? Infinity, run.reply?.from ?? Infinity);
    return eventStream(request, {
      produce: (signal) => eventsOf(agent, { run, client, ids, signal, limit, from }),
      failure: (error) => ({ type: "RUN_ERROR", message: refusalOf(error, options).message }),
    });
  });
}

async function* eventsOf(
  agent: AgentHandle,
  { run, client, ids, ...range }: { run: Run; client: ClientCopy; ids: object } & WatchOptions,
): AsyncGenerator<AgUiEvent> {
  yield { type: "RUN_STARTED", ...ids, protocolVersion: "1.0" };
  let hasStarted = false;
  for await (const conversation of watch(agent, range)) {
    const asked = run.reply && conversation.user(run.reply.id);
    // An earlier snapshot would take the user's own message off the page.
    const isOnItsWay =
      run.reply && (asked ? asked.seq === run.reply.replaces : !conversation.rejected.has(run.reply.id));
    if (isOnItsWay && !hasStarted) continue;
    // The conversation may change at each `yield`, so all events for this view of it are made first.
    const { state, error } = isOnItsWay
      ? { state: "stopped", error: undefined }
      : progressOf(conversation, run);
    const interrupts = state === "running" ? [] : interruptsOf(conversation, run.resumed);
    const isOver = state !== "running";
    const events = [
      ...(hasStarted ? [] : client.start(pastOf(conversation, run))),
      ...client.update(
        isOver && interrupts.length === 0 ? conversation.messages.map(leftRunning) : conversation.messages,
      ),
      ...client.state(stateOf(conversation)),
      ...(isOver ? client.finish() : []),
    ];
    hasStarted = true;
    yield* events;
    if (!isOver) continue;
    const outcome =
      interrupts.length > 0
        ? { type: "interrupt", interrupts }
        : { type: state === "stopped" ? "cancelled" : "success" };
    yield state === "failed"
      ? { type: "RUN_ERROR", message: error }
      : { type: "RUN_FINISHED", ...ids, outcome };
    return;
  }
  throw endedEarly();
}

/** What the first snapshot holds. All that the run brings about comes as events, however fast the agent is. */
function pastOf(conversation: Conversation, { reply, before }: Run): ChatMessage[] {
  if (!reply) return before.messages;
  const own = new Set<ChatMessage>(replyOf(conversation, reply.id).messages);
  return conversation.messages.filter((message) => !own.has(message));
}

/** To the client, a call that the run does not wait for is a task. */
const leftRunning = (message: ChatMessage): ChatMessage =>
  message.role === "assistant" && message.status === "running"
    ? {
        ...message,
        parts: message.parts.map((part) =>
          part.type === "tool" && part.state === "running" ? { ...part, state: "background" } : part,
        ),
      }
    : message;
