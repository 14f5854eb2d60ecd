import type { SafepointError } from "../../base/error.ts";
import type { AgentEvent } from "../../machines/event.ts";
import { metadataWithEvent } from "../../machines/rules/metadata.ts";
import type { Effects } from "../../machines/step.ts";
import { mainTurn, sideTurn } from "../../machines/turn-stamp.ts";
import { commandTo, haltChild, haltDescendant, report, startChild } from "../calls/agent-messages.ts";
import { relay, respond } from "../calls/relay.ts";
import { Interruption } from "../model.ts";
import { abortAlarm, runAlarm } from "../plugin/alarms.ts";
import { outputOf, readData } from "../thinking/data.ts";
import { appendEntry, applyHeard } from "../thinking/heard.ts";
import { runSideSession } from "../thinking/side-session.ts";
import { stopThinking, think } from "../thinking/think.ts";
import { takeTurn } from "../thinking/turn.ts";
import type { Agent } from "./agent.ts";
import { emitError, inTurn, withMetadata } from "./agent.ts";

/** What each of the chart's effects does for one agent. Every outcome goes back to the chart as an event. */
export const EFFECTS: { [Name in keyof Effects]: (agent: Agent, params: Effects[Name]) => void } = {
  append: appendEntry,
  publish(agent, output) {
    agent.write({ output });
    if (output.type === "approval" || output.type === "decision") relay(agent, output);
  },

  callModel(agent, { turn }) {
    const { damage } = agent.journal;
    if (damage)
      return agent.send({ type: "model.failed", turn, code: "unreadable_journal", message: damage });
    think(agent, "turn", {
      ms: agent.limits.modelMs,
      work: (signal) => takeTurn(inTurn(agent, mainTurn(agent.context())), signal),
      done({ tools, ...result }) {
        agent.runner.offered = tools;
        agent.send({ type: "model.done", turn, ...result });
      },
      failed: ({ code, message }) => agent.send({ type: "model.failed", turn, code, message }),
    });
  },
  abortModel(agent, { mode }) {
    const reason = agent.thinking.preemption ?? new Interruption(mode);
    reason.mode = mode;
    agent.thinking.preemption = mode === "preempt" ? reason : undefined;
    stopThinking(agent, "turn", reason);
  },

  askRouter: ({ thinking }, event) => thinking.router.ask(event),
  abortRouter: ({ thinking }, { id }) => thinking.router.abort(id),

  startSide(whole, event) {
    const agent = inTurn(whole, sideTurn(event.id));
    think(agent, `side ${event.id}`, {
      ms: agent.limits.modelMs,
      async work(signal) {
        const session = withMetadata(agent, metadataWithEvent(agent.context(), event.id));
        const answer = await runSideSession(session, { event, signal });
        const schema = event.output ?? (agent.context().parent ? undefined : outputOf(agent));
        return answer && { ...answer, read: schema && (await readData(answer.text, schema)) };
      },
      done(result) {
        if (!result?.text.trim()) return requeue(agent, event);
        const { read, ...answer } = result;
        if (read && "problem" in read) {
          agent.write({ output: { type: "discarded", ...answer } });
          return requeue(agent, event);
        }
        agent.write({ output: { type: "reply", ...answer, parallel: true } });
        agent.send({
          type: "record",
          event,
          note: { type: "answered", answer: answer.text, messageId: answer.messageId },
          data: read?.content,
        });
        applyHeard(agent, answer.messageId);
      },
      failed: (error) => requeue(agent, event, error),
    });
  },
  abortSide: (agent, { id }) => stopThinking(agent, `side ${id}`, new Interruption("cancel")),

  prepareCalls: ({ jobs, runner }, calls) => jobs.watch(runner.prepare(calls)),
  startTool: ({ runner }, call) => runner.start(call),
  abortTool: ({ runner }, { id }) => runner.abort(id),

  runRecord: (agent, { id }) => runAlarm(agent, id),
  abortRecord: (agent, { id }) => abortAlarm(agent, id),
  notify: ({ plugins }, event) => plugins.notify(event),
  callEnded({ plugins }, { call, status, text }) {
    const taskStartedAt = call.task === "running" && !call.remote?.owner ? call.startedAt : undefined;
    plugins.notify({ type: "callEnded", callId: call.id, name: call.name, status, text, taskStartedAt });
  },

  startChild,
  stopRemote: (agent, call) =>
    call.remote?.child ? haltChild(agent, call, call.remote.child) : agent.runner.cancelDeferred(call),
  childEnded: ({ runner }, ended) => runner.children.end(ended),
  report,
  relay,
  respond,
  haltDescendant,
  setAlarm: ({ write, key }, { at }) =>
    write({ message: { ...commandTo(key, `alarm:${at}`, { command: "wake", at }), at } }),

  readInbox: ({ inbox, send }) => inbox.whenCurrent(() => send({ type: "inbox.done" })),
  watchExpiry: ({ jobs, clock, send }, event) =>
    jobs.after(`expiry ${event.id}`, (event.expiresAt ?? 0) - clock.now(), () =>
      send({ type: "record", event, note: { type: "expired" } }),
    ),
  forgetExpiry: ({ jobs }, { id }) => jobs.abort(`expiry ${id}`),
  startGrace: ({ jobs, inbox, limits, send }) =>
    jobs.after("grace", limits.graceMs, () =>
      // A receipt that is stored by now has come in time, even if it has not been read.
      jobs.start("grace", async (signal) => {
        if (!inbox.isEmpty) await inbox.caughtUp();
        if (!signal.aborted) send({ type: "grace.over" });
      }),
    ),
  endGrace: ({ jobs }) => jobs.abort("grace"),

  erase: ({ jobs, journal, send }, { id }) =>
    jobs.watch(journal.flush().then(() => send({ type: "erased", id }))),
  forget({ journal, plugins }, { id }) {
    plugins.revokeViews();
    journal.forget((child) => commandTo(child, id, { command: "delete" }));
  },
};

function requeue(agent: Agent, event: AgentEvent, error?: SafepointError): void {
  if (error) emitError(agent, error, `The side session for event ${event.id} failed, so it was queued.`);
  agent.send({ type: "queue", event });
}
