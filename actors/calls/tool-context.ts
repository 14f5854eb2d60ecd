import { z } from "zod";
import { BLOB_NAME, isImage, Shown } from "../../base/attachment.ts";
import { SafepointError } from "../../base/error.ts";
import { clip, toText } from "../../base/text.ts";
import { readOptions } from "../../base/validation.ts";
import { type Call, isForeground, type StoredContext, wakes } from "../../machines/context.ts";
import type { AgentEvent } from "../../machines/event.ts";
import { PROGRESS_CHARS } from "../../machines/markers.ts";
import { isQueueFull } from "../../machines/rules/queue.ts";
import { identityOf } from "../../plugins/identity/addresses.ts";
import { readDraft, tell } from "../../plugins/messaging/delivery.ts";
import { subscriptionsOf } from "../../plugins/subscriptions/subscriptions.ts";
import { timersOf } from "../../plugins/timers/timers.ts";
import type { Agent } from "../agent/agent.ts";
import { Deferral } from "../tools/execute.ts";
import type { Task, Tasks, ToolContext } from "../tools/tool.ts";
import { sendMessage } from "./agent-messages.ts";
import { childFor } from "./children.ts";

export const listTasks = ({ calls }: StoredContext): Task[] =>
  calls.flatMap(({ id, name, arguments: input, task, phase, remote, ...call }: Call) => {
    if (!task) return [];
    const progress = remote?.child && phase === "held" ? "waiting for its turn to start" : call.progress;
    const agent = remote?.child && { kind: remote.child.kind, name: remote.child.name };
    return {
      id,
      name,
      arguments: input,
      state: task,
      ...(progress !== undefined && { progress }),
      ...(agent && { agent }),
    };
  });

export function toolContext(
  agent: Agent,
  { callId, signal, background = false }: { callId: string; signal: AbortSignal; background?: boolean },
): ToolContext {
  // A call that runs again counts in the same way, and so finds its children, and repeats no message.
  let spawns = 0;
  let messages = 0;
  let tellings = 0;
  // Once its call has ended the agent may be at rest, out of memory or deleted, and a change would be lost or worse.
  function checkLive(): void {
    const call = agent.context().calls.find(({ id }) => id === callId);
    if (!signal.aborted && !call?.remote && call?.phase === "running") return;
    throw new SafepointError("invalid_request", "Only a running call of the main turn can do that.");
  }
  return {
    ...agent.ref(),
    signal,
    callId,
    spawn(assignment) {
      const child = { id: `${callId}-${++spawns}`, owner: callId, checkLive };
      return agent.awaited.spawn(agent, { ...child, assignment: agent.secrets.maskJson(assignment) });
    },
    message: (to, content) =>
      sendMessage(agent, {
        id: `${callId}-${++messages}`,
        callId,
        to,
        content: agent.secrets.maskJson(content, { keys: true }),
        checkLive,
      }),
    defer(options) {
      if (!background)
        throw new SafepointError("invalid_request", "Only a tool with background: true can defer.");
      if (options && "agent" in options) return new Deferral({ child: childFor(agent, callId, options) });
      return new Deferral({
        deadline: options && agent.clock.now() + readOptions("defer", z.int().positive(), options.timeoutMs),
      });
    },
    identity: () => identityOf(agent),
    now: () => agent.clock.now(),
    reveal: (reference) => agent.secrets.reveal(reference),
    get mask() {
      return agent.secrets.current;
    },
    async attach({ data, ...about }) {
      checkLive();
      return { ...about, blob: await agent.bus.putBlob(agent.key, data, { waits: true }) };
    },
    async open({ blob }) {
      const data = BLOB_NAME.test(blob) && (await agent.bus.getBlob(agent.key, blob));
      if (data) return data;
      throw new SafepointError(
        "invalid_request",
        "There is no such attachment. Give its blob exactly as you saw it.",
      );
    },
    async show(value, images) {
      const stored = images.map(async ({ mediaType, data }) => {
        checkImage(agent, { mediaType, data });
        signal.throwIfAborted();
        return { mediaType, blob: await agent.bus.putBlob(agent.key, data, { waits: true }) };
      });
      return images.length > 0 ? new Shown(value, await Promise.all(stored)) : value;
    },
    async tell(message) {
      const id = tellings++ === 0 ? callId : `${callId}-${tellings}`;
      const draft = await readDraft(agent, agent.secrets.maskJson(message));
      checkLive();
      if (draft.question && !(background && id === callId)) {
        throw new SafepointError(
          "invalid_request",
          "A question must be a background tool's first message, and it must defer.",
        );
      }
      tell(agent, id, draft);
      return id;
    },
    get timers() {
      return timersOf(agent, checkLive);
    },
    get subscriptions() {
      return subscriptionsOf(agent, checkLive);
    },
    notify(content) {
      agent.send({
        type: "tool.notice",
        id: callId,
        text: clip(agent.secrets.mask(toText(content)), agent.limits.resultChars),
      });
    },
    progress(said) {
      if (signal.aborted) return;
      const text = clip(agent.secrets.mask(toText(said)), PROGRESS_CHARS);
      agent.send({ type: "tool.progress", id: callId, text });
      agent.journal.emitDelta({ type: "progress", callId, text });
    },
    tasks: {
      list: () => listTasks(agent.context()),
      cancel: (id) => agent.send({ type: "task.cancel", id }),
      wait: (options) => waitForTasks(agent, { ...options, callId, signal }),
    },
  };
}

function checkImage({ limits }: Agent, image: { mediaType: string; data: Uint8Array }): void {
  if (typeof image.mediaType === "string" && isImage(image) && image.data.length <= limits.attachmentBytes)
    return;
  const problem = `An image must be PNG, JPEG, GIF or WebP, of ${limits.attachmentBytes} bytes at most (limits.attachmentBytes).`;
  throw new SafepointError("invalid_request", problem);
}

function waitForTasks(
  { actor, clock, context }: Agent,
  options: Parameters<Tasks["wait"]>[0] & { callId: string; signal: AbortSignal },
): Promise<void> {
  const { ids, until, timeoutMs, callId, signal } = options;
  const isOver = (): boolean => {
    const { calls, queue } = context();
    const running = calls.filter(({ id, task }) => task === "running" && ids.includes(id)).length;
    if (running === 0 || (until === "any" && running < new Set(ids).size)) return true;
    // While the turn waits on this call no event is read, so it gives way to any but a task's result.
    const blocksTurn = calls.some((call) => call.id === callId && isForeground(call));
    const isNews = ({ call, task }: AgentEvent): boolean =>
      call ? call.status === "notice" : !task || task.status === "running";
    if (blocksTurn && isQueueFull(context())) return true;
    return blocksTurn && queue.some((item) => wakes(item) && item.stage !== "routing" && isNews(item.event));
  };
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    if (isOver()) return resolve();
    const end = (): void => {
      subscription.unsubscribe();
      cancelTimer();
      signal.removeEventListener("abort", end);
      if (signal.aborted) reject(signal.reason);
      else resolve();
    };
    const subscription = actor.subscribe({ next: () => isOver() && end(), error: end });
    const cancelTimer = clock.after(timeoutMs, end);
    signal.addEventListener("abort", end);
  });
}
