import { type Address, keyOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { readRequest } from "../../base/validation.ts";
import type { Remote } from "../../machines/context.ts";
import { metadataSchema, textOf } from "../../machines/event.ts";
import type { Effects } from "../../machines/step.ts";
import type { Agent } from "../agent/agent.ts";
import type { Assignment, Tool } from "../tools/tool.ts";
import { checkMessage } from "./agent-messages.ts";

export const childName = (parent: Address, task: string): string => `${parent.name}/${task}`;

/** The child that would take an assignment as task `id`. It throws if the agent may not have it. */
export function childFor(
  agent: Agent,
  { agent: kind, task, context }: Assignment,
  { id, tool }: { id: string; tool?: Tool | undefined },
): Remote["child"] {
  const { definition, limits, address } = agent;
  const refuse = (problem: string): never => {
    throw new SafepointError("invalid_request", problem);
  };
  const kinds = [definition.subagents ?? [], tool?.subagents ?? []].flat();
  if (!kinds.includes(kind)) refuse(`${JSON.stringify(kind)} is not among the subagents of ${address.kind}.`);
  if ((agent.context().parent?.depth ?? 0) >= limits.depth) {
    refuse(`Sub-agents may go ${limits.depth} levels deep (limits.depth), so do this task yourself.`);
  }
  if (typeof task !== "string" || !task.trim()) refuse("A sub-agent's task must be some text.");
  const child = { kind, name: childName(address, id) };
  keyOf(child);
  const checked =
    context === undefined ? {} : { context: readRequest(metadataSchema, checkMessage(context)) };
  return { ...child, task: textOf(checkMessage(task)), ...checked };
}

/** The children that tools are awaiting. */
export class AwaitedChildren {
  readonly #waiting = new Map<string, (ended: Effects["childEnded"]) => void>();

  spawn(
    agent: Agent,
    options: { id: string; owner: string; tool: Tool | undefined; assignment: Assignment; checkLive(): void },
  ): Promise<Json> {
    const { id, owner, tool, assignment, checkLive } = options;
    const result = new Promise<Json>((resolve, reject) => {
      checkLive();
      const remote = {
        deadline: agent.clock.now() + agent.limits.taskMs,
        child: childFor(agent, assignment, { id, tool }),
        owner,
      };
      this.#waiting.set(id, ({ ok, content }) =>
        ok ? resolve(structuredClone(content)) : reject(new SafepointError("child_failed", textOf(content))),
      );
      agent.send({ type: "tool.spawn", id, remote, input: JSON.stringify(assignment) });
    });
    // A tool may well leave without the result: the child is then cancelled, and that must not crash the process.
    result.catch(() => {});
    return result;
  }

  end(ended: Effects["childEnded"]): void {
    this.#waiting.get(ended.id)?.(ended);
    this.#waiting.delete(ended.id);
  }
}
