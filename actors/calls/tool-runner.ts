import { asSafepointError, messageOf } from "../../base/error.ts";
import { clip } from "../../base/text.ts";
import type { Call } from "../../machines/context.ts";
import { PLACEHOLDERS } from "../../machines/markers.ts";
import { objectionTo, type ToolDecision } from "../../plugins/hooks/index.ts";
import { tell } from "../../plugins/messaging/delivery.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/complain.ts";
import { type Checked, checkCall, Deferral, execute, type Result, refusal } from "../tools/execute.ts";
import type { Tool } from "../tools/tool.ts";
import { toolContext } from "./tool-context.ts";
import { toolsOf } from "./toolset.ts";

/** Takes the main turn's calls from the chart's release to their outcome. */
export class ToolRunner {
  readonly #agent: () => Agent;
  /** The tools that the model was last offered. After a restart there are none, and they are looked up. */
  offered: readonly Tool[] | undefined;
  readonly #ready = new Map<string, Extract<Checked, { tool: Tool }>>();
  /** The tools that the chart has just let through the gate. */
  readonly #passed: (() => void)[] = [];

  constructor(agent: () => Agent) {
    this.#agent = agent;
  }

  /** Does all that takes time, so that nothing is awaited between the last check of the gate and the start. */
  async prepare(calls: readonly Call[]): Promise<void> {
    const agent = this.#agent();
    const [checks] = await Promise.all([
      Promise.all(calls.map((call) => this.#check(call))),
      agent.journal.sync(),
    ]);
    // A "stop" that is stored by now must win, even if it has not been read.
    await agent.inbox.caughtUp();

    let starting = startingCalls(agent);
    // A message behind a full queue can get no verdict, so it is given the one for doubt.
    if (calls.some(({ id, readOnly }) => !readOnly && starting.has(id)) && agent.inbox.reachUnjudged()) {
      agent.send({ type: "cancel", mode: "preempt" });
      starting = startingCalls(agent);
    }
    const now = agent.clock.now();
    for (const { call, checked, objection } of checks.filter(({ call }) => starting.has(call.id))) {
      const { id } = call;
      if (objection && "deny" in objection) {
        agent.send({
          type: "tool.done",
          id,
          ...(call.attempted
            ? LOST
            : { status: "skipped", text: PLACEHOLDERS.denied(agent.secrets.mask(objection.deny)) }),
        });
      } else if (objection && !call.approval?.granted) {
        const reason = agent.secrets.mask(objection.ask);
        agent.send({
          type: "approval.needed",
          id,
          reason,
          deadline: now + agent.limits.approvalMs,
        });
        const text = `Your approval is needed for ${call.name}. ${reason}`;
        if (agent.definition.messaging) tell(agent, `approval-${id}`, { text, urgency: "normal" });
      } else if ("tool" in checked) this.#ready.set(id, checked);
      else if (call.attempted) agent.send({ type: "tool.done", id: call.id, ...LOST });
      else this.#report(call.id, refusal(checked.fault));
    }
    agent.send({ type: "journal.done", calls: calls.map(({ id }) => id), now });
    for (const { id } of calls) this.#ready.delete(id);
    // Not within the transition, where a tool would see the context from before it, and none of its own writes.
    for (const run of this.#passed.splice(0)) run();
  }

  /** Sets up a call's job. `prepare` runs the tool as soon as the transition has ended. */
  start(call: Call): void {
    const { id, background } = call;
    const agent = this.#agent();
    const ready = this.#ready.get(id);
    if (!ready) throw new Error(`Call ${id} was started before it was prepared.`);
    const { tool, input } = ready;
    const ms = tool.timeoutMs ?? (background ? agent.limits.taskMs : agent.limits.toolMs);
    const deadline = agent.clock.now() + ms;
    agent.jobs.after(`deadline ${id}`, ms, () =>
      agent.send({ type: "tool.done", id, status: "timeout", text: PLACEHOLDERS.timeout(ms) }),
    );
    agent.jobs.start(`tool ${id}`, async (signal) => {
      const run = (): Promise<Result> =>
        execute(tool, input, toolContext(agent, { callId: id, signal, background }));
      // Its outcome is reported even after an abort: what a tool has done, the model must hear.
      const result = await new Promise<Result | undefined>((resolve) =>
        // A tool that started just before it may have cancelled it.
        this.#passed.push(() =>
          resolve(signal.aborted ? undefined : (agent.observer?.tool({ call, signal }, run) ?? run())),
        ),
      );
      agent.jobs.abort(`deadline ${id}`);
      if (!result) agent.send({ type: "tool.done", id, status: "skipped", text: PLACEHOLDERS.skipped });
      else if (result.value instanceof Deferral) {
        const { child, deadline: own = deadline } = result.value;
        agent.send({ type: "tool.deferred", id, remote: { deadline: own, child } });
      } else this.#report(id, result);
    });
  }

  /** Runs the `cancel` of a tool whose task was deferred. Without one, nothing confirms the stop. */
  cancelDeferred(call: Call): void {
    const agent = this.#agent();
    agent.jobs.start(`cancel ${call.id}`, async (signal) => {
      try {
        const checked = await checkCall(call, await toolsOf(agent));
        if (!("tool" in checked && checked.tool.cancel)) return;
        await checked.tool.cancel(checked.input, { ...agent.ref(), callId: call.id, signal });
        agent.send({ type: "task.news", id: call.id, status: "cancelled", content: "Cancelled." });
      } catch (error) {
        // Once it has been given up the agent may be at rest, which only its inbox may end.
        if (agent.context().stop)
          emitError(agent, asSafepointError(error, "cancel_failed"), `Task ${call.id} may still run.`);
      }
    });
  }

  /** Aborts a call's tool, and gives up on hearing from it after a while. */
  abort(id: string): void {
    const { jobs, limits, send } = this.#agent();
    if (!jobs.has(`tool ${id}`)) return;
    jobs.after(`deadline ${id}`, Math.max(limits.toolMs, 2 * limits.graceMs), () =>
      send({ type: "tool.done", id, ...LOST }),
    );
    jobs.abort(`tool ${id}`);
  }

  async #check(call: Call): Promise<{ call: Call; checked: Checked; objection?: ToolDecision | undefined }> {
    if (call.fault) return { call, checked: { fault: call.fault } };
    try {
      const checked = await checkCall(call, this.offered ?? (await toolsOf(this.#agent())));
      if ("fault" in checked) return { call, checked };
      if (checked.tool.fingerprint !== call.fingerprint) {
        return { call, checked: { fault: "The tool has changed since you called it." } };
      }
      return { call, checked, objection: await objectionTo(this.#agent(), { callId: call.id, ...checked }) };
    } catch (error) {
      return { call, checked: { fault: messageOf(error) } };
    }
  }

  #report(id: string, { status, text, images }: Result): void {
    const { send, secrets, limits } = this.#agent();
    send({ type: "tool.done", id, status, text: clip(secrets.mask(text), limits.resultChars), images });
  }
}

const LOST = { status: "unknown", text: PLACEHOLDERS.unknown } as const;

const startingCalls = (agent: Agent): Set<string> =>
  new Set(agent.context().calls.flatMap(({ id, phase }) => (phase === "starting" ? id : [])));
