import { z } from "zod";
import type { Attachment } from "../../base/attachment.ts";
import { BLOB_NAME, isImage, Shown } from "../../base/attachment.ts";
import { SafepointError } from "../../base/error.ts";
import { clip, toText } from "../../base/text.ts";
import { readOptions } from "../../base/validation.ts";
import { isForeground, wakes, wantsOwnTurn } from "../../machines/context.ts";
import type { AgentEvent } from "../../machines/event.ts";
import { PROGRESS_CHARS } from "../../machines/placeholders.ts";
import { isQueueFull } from "../../machines/rules/queue.ts";
import { listTasks } from "../../machines/status.ts";
import type { Agent } from "../agent/agent.ts";
import type { PluginCall } from "../plugin/plugin.ts";
import { Deferral } from "../tools/execute.ts";
import type { Tasks, Tool, ToolContext } from "../tools/tool.ts";
import { sendMessage } from "./agent-messages.ts";
import { childFor } from "./children.ts";

export function toolContext(
  agent: Agent,
  options: { callId: string; signal: AbortSignal; background?: boolean; tool?: Tool },
): ToolContext {
  const { callId, signal, background = false, tool } = options;
  // A call that runs again counts in the same way, and so finds its children, and repeats no message.
  let spawns = 0;
  let messages = 0;
  // Once its call has ended the agent may be at rest, out of memory or deleted, and a change would be lost or worse.
  function checkLive(): void {
    const call = agent.context().calls.find(({ id }) => id === callId);
    if (!signal.aborted && !call?.remote && call?.phase === "running") return;
    throw new SafepointError("invalid_request", "Only a running call of the main turn can do that.");
  }
  const context: Partial<ToolContext> = {
    ...agent.ref(),
    signal,
    callId,
    spawn(assignment) {
      const child = { id: `${callId}-${++spawns}`, owner: callId, tool, checkLive };
      return agent.runner.children.spawn(agent, { ...child, assignment: agent.secrets.maskJson(assignment) });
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
      if (options && "agent" in options)
        return new Deferral({
          child: childFor(agent, agent.secrets.maskJson(options), { id: callId, tool }),
        });
      return new Deferral({
        deadline: options && agent.clock.now() + readOptions("defer", z.int().positive(), options.timeoutMs),
      });
    },
    now: () => agent.clock.now(),
    reveal: (reference) => agent.secrets.reveal(reference),
    get mask() {
      return agent.secrets.current;
    },
    async attach(file) {
      checkLive();
      return attachFile(agent, file);
    },
    async open({ blob }) {
      const data = await openFile(agent, blob);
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
        return attachFile(agent, { mediaType, data });
      });
      return images.length > 0 ? new Shown(value, await Promise.all(stored)) : value;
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
  return withPluginMembers(agent, context, { id: callId, background, checkLive });
}

/** Each member is made when it is first read, so a tool that does not use a plugin runs none of its code. */
function withPluginMembers(
  { plugins, metadata }: Agent,
  context: Partial<ToolContext>,
  call: PluginCall,
): ToolContext {
  for (const plugin of plugins.having("toolContext")) {
    for (const name in plugin.toolContext) {
      const make = plugin.toolContext[name as keyof ToolContext];
      let member: unknown;
      const get = (): unknown => (member ??= make?.(plugins.viewFor(plugin, metadata), call));
      Object.defineProperty(context, name, { get, enumerable: true, configurable: true });
    }
  }
  return context as ToolContext;
}

export const attachFile = async (
  { bus, key }: Agent,
  { data, ...about }: { name?: string; mediaType: string; data: Uint8Array },
): Promise<Attachment> => ({
  ...about,
  blob: await bus.putBlob(key, data, { waits: true }),
});

export async function openFile({ bus, key }: Agent, blob: string): Promise<Uint8Array | undefined> {
  return BLOB_NAME.test(blob) ? bus.getBlob(key, blob) : undefined;
}

function checkImage({ limits }: Agent, image: { mediaType: string; data: Uint8Array }): void {
  if (typeof image.mediaType === "string" && isImage(image) && image.data.length <= limits.attachmentBytes)
    return;
  const problem = `An image must be PNG, JPEG, GIF or WebP, of ${limits.attachmentBytes} bytes at most (limits.attachmentBytes).`;
  throw new SafepointError("invalid_request", problem);
}

async function waitForTasks(
  { jobs, context, until: waitUntil }: Agent,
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
    return (
      blocksTurn &&
      queue.some(
        (item) => wakes(item) && !wantsOwnTurn(item) && item.stage !== "routing" && isNews(item.event),
      )
    );
  };
  await jobs
    .withTimeout({ ms: timeoutMs, signal }, (own) => waitUntil(isOver, own))
    .catch(() => signal.throwIfAborted());
}
