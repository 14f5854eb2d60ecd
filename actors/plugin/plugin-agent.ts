import { randomUUID } from "node:crypto";
import { SafepointError } from "../../base/error.ts";
import { writeJson } from "../../base/json.ts";
import { readOptions, readRequest } from "../../base/validation.ts";
import type { DecodedEvent } from "../../bus/envelope.ts";
import { decodeBody } from "../../bus/envelope.ts";
import { pluginOutputSchema } from "../../machines/output.ts";
import { statusOf } from "../../machines/status.ts";
import type { Agent } from "../agent/agent.ts";
import { reportProgress } from "../calls/agent-messages.ts";
import { attachFile, openFile } from "../calls/tool-context.ts";
import { heardSchema } from "../client/handle.ts";
import { prepareInjection } from "../inbox/admission.ts";
import { deleteIfIdle } from "../inbox/commands.ts";
import { noteHeard } from "../thinking/heard.ts";
import { runSideSession } from "../thinking/side-session.ts";
import type { Plugin, PluginAgent, PluginEvent } from "./plugin.ts";
import { Records } from "./records.ts";

/** Checks a plugin's event as the inbox would. It throws if the event is not valid. */
export function decodePluginEvent(
  { name }: Plugin<unknown>,
  { timer, ...envelope }: PluginEvent,
): DecodedEvent {
  const body = Buffer.from(writeJson({ ...envelope, source: envelope.source ?? { type: "plugin", name } }));
  const decoded = decodeBody(body, { lane: "input", id: randomUUID() });
  if ("problem" in decoded) throw new SafepointError("invalid_event", decoded.problem);
  const { event } = decoded;
  // A plugin can vouch that the user ended a task, which no publisher can.
  const task = event.task && event.source.type === "user" && { ...event.task, answered: true };
  return { ...decoded, event: { ...event, ...(timer !== undefined && { timer }), ...(task && { task }) } };
}

function stageOf(agent: Agent): PluginAgent["stage"] {
  const { created, parent } = agent.context();
  if (agent.isEnding()) return "deleting";
  if (!created) return "new";
  return parent && parent.state !== "working" ? "finished" : "active";
}

/** `isCurrent` turns false once the agent has been deleted or has left this worker. */
export function createPluginAgent<Data>(
  agent: Agent,
  plugin: Plugin<Data>,
  isCurrent: () => boolean,
): PluginAgent<Data> {
  const records = new Records(agent, plugin);
  /** Only an inbox message may end a rest, since the bus gives no other agent to a new worker after a crash. */
  const whileAwake =
    <Arguments extends unknown[], Result>(change: (...args: Arguments) => Result) =>
    (...args: Arguments): Result => {
      if (isCurrent() && !agent.journal.hasRested) return change(...args);
      const problem = `The plugin ${plugin.name} cannot change ${agent.key} now: it is at rest, deleted or on another worker. Send it a command.`;
      throw new SafepointError("invalid_request", problem);
    };

  return {
    ...agent.ref(),
    get root() {
      return agent.ref().root;
    },
    get metadata() {
      return agent.ref().metadata;
    },
    records: {
      list: () => records.list(),
      get: (id) => records.get(id),
      put: whileAwake((record) => records.put(record)),
      delete: whileAwake((id) => records.delete(id)),
    },
    get stage() {
      return stageOf(agent);
    },
    get isIdle() {
      return agent.state() === "idle" && !agent.context().parked && !agent.context().closing;
    },
    get ancestorNotifies() {
      return agent.context().parent?.notifies === true;
    },
    limits: agent.limits,
    shared: agent.bus.shared,
    now: () => agent.clock.now(),
    status: () =>
      structuredClone(
        statusOf({ ...agent.restored, ...agent.thinking, state: agent.state(), context: agent.context() }),
      ),
    waitingEvents: () => agent.context().queue.map(({ event }) => structuredClone(event)),
    for: (other) => agent.plugins.viewFor(other),
    send: whileAwake((event) => prepareInjection(agent, decodePluginEvent(plugin, event))()),
    emit: whileAwake((given) => {
      const output =
        given.type === "plugin"
          ? { ...given, plugin: plugin.name, data: agent.secrets.maskJson(given.data) }
          : given;
      agent.write({
        output: readOptions(`an output of ${plugin.name}`, pluginOutputSchema, JSON.parse(writeJson(output))),
      });
      if (given.type !== "outgoing" || !given.message.question || given.message.agent) return;
      const { id, text, urgency, question } = given.message;
      agent.send({ type: "relay", news: { type: "question", id, text, urgency, ...question } });
    }),
    heard: whileAwake((part) => noteHeard(agent, readRequest(heardSchema, part))),
    progress: whileAwake((text) => reportProgress(agent, text)),
    cancelTask: whileAwake((id) => agent.send({ type: "task.cancel", id })),
    deleteIfIdle: whileAwake((ms) => deleteIfIdle(agent, ms, plugin.name)),
    commit: whileAwake(() => agent.journal.sync()),
    sideSession: whileAwake(async ({ event, purpose = "plugin", ...session }) => {
      const answer = await runSideSession(agent, {
        ...session,
        purpose,
        event: decodePluginEvent(plugin, event).event,
      });
      return answer?.text;
    }),
    until: agent.until,
    withTimeout: (options, work) => agent.jobs.withTimeout(options, work),
    attach: whileAwake((file) => attachFile(agent, file)),
    open: ({ blob }) => openFile(agent, blob),
    mask: (value) => agent.secrets.maskJson(value),
  };
}
