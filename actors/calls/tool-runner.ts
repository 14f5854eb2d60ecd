import { asSafepointError, messageOf } from "../../base/error.ts";
import type { Call } from "../../machines/context.ts";
import { PLACEHOLDERS, STOPPED_BY } from "../../machines/placeholders.ts";
import { metadataOfCall } from "../../machines/rules/metadata.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError, withMetadata } from "../agent/agent.ts";
import { checkCall } from "../tools/execute.ts";
import type { Tool } from "../tools/tool.ts";
import { AwaitedChildren } from "./children.ts";
import type { ReadyCall, ToolResult } from "./run-tool.ts";
import { prepareCall, refuseCall, runTool } from "./run-tool.ts";
import { toolsOf } from "./toolset.ts";

const LOST = { status: "unknown", text: PLACEHOLDERS.unknown } as const;

/** Takes the main turn's calls from the chart's release to their outcome. */
export class ToolRunner {
  readonly children = new AwaitedChildren();
  /** The tools that the model was last offered. After a restart there are none, and they are looked up. */
  offered: readonly Tool[] | undefined;
  readonly #agent: Agent;
  /** The calls that the chart has just let through the gate. */
  readonly #passed = new Set<string>();
  /** The calls whose tools have started and not returned. */
  readonly #running = new Set<string>();

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  /** Does all that takes time, so that nothing is awaited between the last check of the gate and the start. */
  async prepare(calls: readonly Call[]): Promise<void> {
    const agent = this.#agent;
    const [prepared] = await Promise.all([
      Promise.all(calls.map((call) => this.#check(call))),
      agent.journal.sync(),
    ]);
    // A "stop" that is stored by now must win, even if it has not been read.
    await agent.inbox.caughtUp();
    // The router cannot see a message behind a full queue, so preempt to be safe.
    if (
      calls.some(({ id, readOnly }) => !readOnly && this.#phaseOf(id) === "starting") &&
      agent.inbox.readToUnrouted()
    )
      agent.send({ type: "cancel", mode: "preempt" });
    const ready = calls.flatMap((call, index) => {
      const each = prepared[index];
      return each && this.#phaseOf(call.id) === "starting" ? (this.#clear(call, each) ?? []) : [];
    });
    agent.send({ type: "journal.done", calls: calls.map(({ id }) => id), now: agent.clock.now() });
    // Not within the transition, where a tool would see the context from before it, and none of its own writes.
    for (const each of ready) if (this.#passed.delete(each.call.id)) this.#run(each);
  }

  /** `prepare` runs the tool as soon as the transition has ended. */
  start({ id }: Call): void {
    this.#passed.add(id);
  }

  stop(): void {
    this.#passed.clear();
  }

  /** Runs the `cancel` of a tool whose task was deferred. Without one, nothing confirms the stop. */
  cancelDeferred(call: Call): void {
    const agent = this.#agentFor(call);
    agent.jobs.start(`cancel ${call.id}`, async (signal) => {
      try {
        const checked = await checkCall(call, await toolsOf(agent));
        if (!("tool" in checked && checked.tool.cancel)) return;
        await checked.tool.cancel(checked.input, { ...agent.ref(), callId: call.id, signal });
        agent.send({ type: "task.news", id: call.id, status: "cancelled", content: "Cancelled." });
      } catch (error) {
        // After the grace period the agent may be at rest, and must not write.
        if (agent.context().stop)
          emitError(agent, asSafepointError(error, "cancel_failed"), `Task ${call.id} may still run.`);
      }
    });
  }

  /** Aborts a call's tool, and stops waiting for it after a while. */
  abort(id: string): void {
    const { jobs, limits, send } = this.#agent;
    if (!this.#running.has(id)) return;
    jobs.after(`lost ${id}`, Math.max(limits.toolMs, 2 * limits.graceMs), () =>
      send({ type: "tool.done", id, ...LOST }),
    );
    jobs.abort(`tool ${id}`);
  }

  #agentFor(call: Pick<Call, "modelCall">): Agent {
    return withMetadata(this.#agent, metadataOfCall(this.#agent.context(), call));
  }

  #phaseOf(id: string): Call["phase"] | undefined {
    return this.#agent.context().calls.find((call) => call.id === id)?.phase;
  }

  async #check(call: Call): Promise<ReadyCall | { fault: string }> {
    try {
      const agent = this.#agentFor(call);
      const offered = call.modelCall === agent.context().turn ? this.offered : undefined;
      const tools = call.fault ? [] : (offered ?? (await toolsOf(agent)));
      const tool = tools.find(({ name }) => name === call.name);
      if (tool && tool.fingerprint !== call.fingerprint)
        return { fault: "The tool has changed since you called it." };
      return await prepareCall(agent, call, tools);
    } catch (error) {
      return { fault: messageOf(error) };
    }
  }

  /** Returns the call if it may run. Otherwise it closes the call, or holds it for approval. */
  #clear({ id, attempted, approval }: Call, prepared: ReadyCall | { fault: string }): ReadyCall | undefined {
    const agent = this.#agent;
    const close = (result: ToolResult | { status: "skipped"; text: string }): undefined =>
      void agent.send({ type: "tool.done", id, ...(attempted ? LOST : result) });
    if ("fault" in prepared) return close(refuseCall(agent, prepared.fault));
    const { decision } = prepared;
    if (decision && "deny" in decision)
      return close({ status: "skipped", text: PLACEHOLDERS.denied(agent.secrets.mask(decision.deny)) });
    if (!decision || approval?.granted) return prepared;
    const deadline = agent.clock.now() + agent.limits.approvalMs;
    return void agent.send({
      type: "approval.needed",
      id,
      reason: agent.secrets.mask(decision.ask),
      deadline,
    });
  }

  #run(ready: ReadyCall): void {
    const { jobs, send } = this.#agent;
    const { id } = ready.call;
    // A tool that started just before it may have cancelled it.
    const call = this.#agent.context().calls.find((each) => each.id === id);
    if (call?.phase !== "running") {
      send({ type: "tool.done", id, status: "skipped", text: PLACEHOLDERS.skipped(STOPPED_BY.cancelTask) });
      return;
    }
    this.#running.add(id);
    runTool(this.#agentFor(call), ready, {
      ended: ({ deferred, ...result }) => {
        if (result.status !== "timeout") this.#running.delete(id);
        jobs.abort(`lost ${id}`);
        send(
          deferred ? { type: "tool.deferred", id, remote: deferred } : { type: "tool.done", id, ...result },
        );
      },
    });
  }
}
