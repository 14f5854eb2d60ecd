// How the commands reach a process that has a bus on disk. A request and its response are both JSON Lines.
import { z } from "zod";
import type { AgentHandle } from "../../actors/client/handle.ts";
import type { Runtime } from "../../actors/runtime.ts";
import type { CommandFailure } from "../failure.ts";

const agentCallSchema = z.object({
  kind: z.string(),
  name: z.string(),
  method: z.enum([
    "send",
    "interrupt",
    "ask",
    "status",
    "history",
    "outputs",
    "inbox",
    "mark",
    "answer",
    "approve",
    "resume",
    "reset",
    "delete",
    "export",
  ]),
  event: z.union([z.string(), z.looseObject({})]).optional(),
  options: z.looseObject({}).optional(),
});
type AgentCall = z.infer<typeof agentCallSchema>;

const runtimeCallSchema = z.object({
  method: z.enum(["find", "health", "export", "import"]),
  kind: z.undefined().optional(),
  options: z.looseObject({}).optional(),
});
type RuntimeCall = z.infer<typeof runtimeCallSchema>;

/** A request's first line. An import's records follow it. The method checks `event` and `options`, as it does for any caller. */
export const callSchema = z.union([agentCallSchema, runtimeCallSchema]);
export type Method = z.infer<typeof callSchema>["method"];

/** As much of a handle as the commands use. */
export type CommandHandle = Pick<AgentHandle, "address" | AgentCall["method"]>;

/** As much of a runtime as they use. */
export interface CommandRuntime extends Pick<Runtime, RuntimeCall["method"]> {
  agent(kind: string, name: string): CommandHandle;
}

/** One line of a response. `outputs` and `export` send many, and any other method sends one. */
export type Reply = { value?: unknown } | { error: CommandFailure };
