import { randomUUID } from "node:crypto";
import { z } from "zod";
import type {
  AgentDefinition,
  AgentRef,
  Lifecycle,
  Metadata,
  Outcome,
  Plugin,
  PluginAgent,
  ToolDecision,
} from "../../actors/index.ts";
import { refOf } from "../../base/address.ts";
import { functionSchema } from "../../base/validation.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition<Meta> {
    /** Functions that follow an agent's life, and may deny its calls. */
    readonly hooks?: Hooks<Meta>;
  }
}

type Details<Type> = Omit<Extract<Lifecycle, { type: Type }>, "type">;

type Hook<Meta, More = object, Result = unknown> = (
  context: AgentRef<Meta> & More & { id: string; signal: AbortSignal },
) => Result | Promise<Result>;

/**
 * Functions that follow an agent's life. All but `beforeTool` only watch. Each is called once its cause is in the journal, on the agent's
 * worker, and again with the same `id` if that worker dies first. They start in order, and may overlap.
 * One that throws, or outlasts `limits.hookMs`, gives an `error` output and harms nothing else.
 */
export interface Hooks<Meta = Metadata> {
  /** The agent has its first event. Its first model call waits for this. */
  onCreate?: Hook<Meta>;
  onReset?: Hook<Meta>;
  /** Its data is erased when this has ended. */
  onDelete?: Hook<Meta>;
  /** The model is first called after a reply, a failure or an interrupt. */
  onTurnStart?: Hook<Meta>;
  onTurnEnd?: Hook<Meta, Outcome>;
  /** Work is cancelled, preempted or halted. */
  onInterrupt?: Hook<Meta, Details<"interrupted">>;
  /**
   * Decides on a call with valid input, perhaps more than once. `deny` gives the model its reason, and
   * `ask` holds the call until a person approves it. If it throws or is late, the call does not run.
   */
  beforeTool?: Hook<Meta, { callId: string; name: string; input: unknown }, ToolDecision | undefined>;
  /** A call of the main turn has its result, or has been closed without one. */
  afterTool?: Hook<Meta, Omit<Details<"callEnded">, "taskStartedAt">>;
}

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

type HookCall = z.infer<typeof callSchema>;

/** Each call of a watching hook is a record, so it happens at least once. */
export function hooksPlugin({ hooks = {} }: AgentDefinition): Plugin<HookCall> {
  function listener(hook: Watcher, ...fields: string[]) {
    if (!hooks[hook]) return undefined;
    return (event: object, { records, now }: PluginAgent<HookCall>): void => {
      const details = Object.fromEntries(Object.entries(event).filter(([field]) => fields.includes(field)));
      records.put({ id: `${hook}:${randomUUID()}`, at: now(), data: { hook, details } });
    };
  }

  return {
    name: "hook",
    schema: callSchema,
    outlivesTask: true,
    on: {
      created: listener("onCreate"),
      reset: listener("onReset"),
      deleting: listener("onDelete"),
      turnStarted: listener("onTurnStart"),
      turnEnded: listener("onTurnEnd", "status", "text"),
      interrupted: listener("onInterrupt", "mode"),
      callEnded: listener("afterTool", "callId", "name", "status", "text"),
    },
    beforeModel:
      hooks.onCreate &&
      (({ until, records }, signal) =>
        until(() => !records.list().some(({ data }) => data.hook === "onCreate"), signal)),
    beforeTool:
      hooks.beforeTool &&
      ((call, agent) => hooks.beforeTool?.({ ...refOf(agent), ...call, id: call.callId })),
    async alarm({ id, data }, agent, ended) {
      const hook = hooks[data.hook] as Hook<Metadata> | undefined;
      await agent.withTimeout({ ms: agent.limits.hookMs, signal: ended }, (signal) =>
        hook?.({ ...refOf(agent), ...data.details, id, signal }),
      );
      return { next: "delete" };
    },
    afterFailure: () => "delete",
  };
}
