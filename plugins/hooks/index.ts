import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import type { AgentRef } from "../../actors/definition.ts";
import { type ChoreType, choreEnded, putChore } from "../../actors/plugin/records.ts";
import { cleanUpChore } from "../../actors/tools/clean-up.ts";
import type { Tool } from "../../actors/tools/tool.ts";
import { messageOf } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { functionSchema } from "../../base/validation.ts";
import type { CancelMode } from "../../machines/context.ts";
import type { CallStatus } from "../../machines/event.ts";
import type { Outcome } from "../../machines/output.ts";

type Hook<Details = object, Result = unknown> = (
  context: AgentRef & Details & { id: string; signal: AbortSignal },
) => Result | Promise<Result>;

/**
 * All but `beforeTool` only watch. Each is called once the journal has what it tells of, on the agent's
 * worker, and again with the same `id` if that worker dies first. They start in order, and may overlap.
 * One that throws, or outlasts `limits.hookMs`, gives an `error` output and harms nothing else.
 */
export interface Hooks {
  /** The agent has its first event. Its first model call waits for this. */
  onCreate?: Hook;
  onReset?: Hook;
  /** Its data is erased when this has ended. */
  onDelete?: Hook;
  onTurnStart?: Hook;
  onTurnEnd?: Hook<Outcome>;
  onInterrupt?: Hook<{ mode: CancelMode }>;
  /**
   * Decides on a call with valid input, perhaps more than once. `deny` gives the model its reason, and
   * `ask` holds the call until a person approves it. If it throws or is late, the call does not run.
   */
  beforeTool?: Hook<{ callId: string; name: string; input: unknown }, ToolDecision | undefined>;
  /** A call has its result, or has been closed without one. */
  afterTool?: Hook<{ callId: string; name: string; status: CallStatus; text: string }>;
}

export type ToolDecision = { deny: string } | { ask: string };

const WATCHERS = [
  "onCreate",
  "onReset",
  "onDelete",
  "onTurnStart",
  "onTurnEnd",
  "onInterrupt",
  "afterTool",
] as const;
type Watcher = (typeof WATCHERS)[number];

export const hooksSchema = z.strictObject(
  Object.fromEntries([...WATCHERS, "beforeTool"].map((name) => [name, functionSchema.optional()])),
);

const callSchema = z.object({ hook: z.enum(WATCHERS), details: z.record(z.string(), z.json()) });

export const hookChore: ChoreType<z.infer<typeof callSchema>> = {
  name: "hook",
  schema: callSchema,
  limit: "hookMs",
  outlivesTask: true,
  async run(agent, { id, data }, signal) {
    const hook = agent.definition.hooks?.[data.hook] as Hook | undefined;
    await hook?.({ ...agent.ref(), ...data.details, id, signal });
    return {};
  },
};

export function callHook(agent: Agent, hook: Watcher, details: Record<string, Json> = {}): void {
  const { hooks, tools } = agent.definition;
  if (hooks?.[hook])
    putChore(agent, hookChore, { id: `${hook}:${randomUUID()}`, when: "now", data: { hook, details } });
  if (hook === "onDelete" && tools)
    putChore(agent, cleanUpChore, { id: "after tools", when: "now", data: null });
}

/** Resolves once `onCreate` has ended. */
export const created = (agent: Agent): Promise<void> | undefined =>
  choreEnded(agent, ({ id }) => id.startsWith("onCreate:"));

const objectionSchema = z.union([
  z.object({ deny: z.string() }),
  z.object({ ask: z.string() }),
  z.undefined(),
]);

/** What `beforeTool`, or else the tool's own `needsApproval`, has against a call. It never rejects. */
export async function objectionTo(
  agent: Agent,
  { callId, tool, input }: { callId: string; tool: Tool; input: unknown },
): Promise<ToolDecision | undefined> {
  const { needsApproval = false, name } = tool;
  const beforeTool = agent.definition.hooks?.beforeTool;
  if (!beforeTool && !needsApproval) return undefined;
  const controller = new AbortController();
  const decide = async (): Promise<ToolDecision | undefined> => {
    const context = { ...agent.ref(), id: callId, signal: controller.signal };
    const said = objectionSchema.safeParse(await beforeTool?.({ ...context, callId, name, input }));
    if (!said.success) throw new Error("It must return { deny }, { ask } or nothing.");
    const asks =
      !said.data &&
      (typeof needsApproval === "function"
        ? await needsApproval(input, { ...context, callId })
        : needsApproval);
    return asks ? { ask: `${name} needs approval.` } : said.data;
  };
  const key = `objection ${callId}`;
  try {
    return await new Promise((resolve, reject) => {
      agent.jobs.after(key, agent.limits.hookMs, () => reject(new Error("It did not answer in time.")));
      decide().then(resolve, reject);
    });
  } catch (error) {
    const message = `The check before ${name} failed, so the call did not run. ${messageOf(error)}`;
    agent.journal.publish({ type: "error", code: "hook_failed", message });
    return { deny: "The check that must come before it failed." };
  } finally {
    agent.jobs.abort(key);
    controller.abort();
  }
}
