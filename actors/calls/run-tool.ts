// What every call goes through, in the main turn and beside it.

import { z } from "zod";
import type { Attachment } from "../../base/attachment.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { clip } from "../../base/text.ts";
import type { Call, Remote } from "../../machines/context.ts";
import type { ToolCall } from "../../machines/message.ts";
import { PLACEHOLDERS } from "../../machines/placeholders.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import type { ToolDecision } from "../plugin/plugin.ts";
import type { Executed } from "../tools/execute.ts";
import { checkCall, execute } from "../tools/execute.ts";
import type { Tool } from "../tools/tool.ts";
import { toolContext } from "./tool-context.ts";

/** A call with valid input. `decision` is what a plugin or its tool has against it. */
export interface ReadyCall {
  call: ToolCall;
  tool: Tool;
  input: unknown;
  decision?: ToolDecision | undefined;
}

/** A call's end, as the model gets it. */
export interface ToolResult {
  status: "ok" | "error" | "timeout";
  text: string;
  images?: Attachment[] | undefined;
  /** The tool has left its task open. */
  deferred?: Remote | undefined;
}

/** Validates a call's arguments, and asks whether it may run. It never rejects. */
export async function prepareCall(
  agent: Agent,
  call: ToolCall & Partial<Pick<Call, "fault" | "fingerprint">>,
  tools: readonly Tool[],
): Promise<ReadyCall | { fault: string }> {
  if (call.fault) return { fault: call.fault };
  const checked = await checkCall(call, tools);
  if ("fault" in checked) return checked;
  return { ...checked, call, decision: await decide(agent, { ...checked, call }) };
}

const decisionSchema = z.union([
  z.object({ deny: z.string() }),
  z.object({ ask: z.string() }),
  z.undefined(),
]);

/** A denial from any plugin wins over a request for approval. */
async function decide(agent: Agent, { call, tool, input }: ReadyCall): Promise<ToolDecision | undefined> {
  const { needsApproval = false, name } = tool;
  const plugins = agent.plugins.having("beforeTool");
  if (plugins.length === 0 && !needsApproval) return undefined;
  const callId = call.id;
  try {
    return await agent.jobs.withTimeout({ ms: agent.limits.hookMs }, async (signal) => {
      let asked: ToolDecision | undefined;
      for (const plugin of plugins) {
        const answer = await plugin.beforeTool?.(
          { callId, name, input, signal },
          agent.plugins.viewFor(plugin, agent.metadata),
        );
        const { success, data } = decisionSchema.safeParse(answer);
        if (!success) throw new Error("It must return { deny }, { ask } or nothing.");
        if (data && "deny" in data) return data;
        asked ??= data;
      }
      if (asked) return asked;
      const asks =
        typeof needsApproval === "function"
          ? await needsApproval(input, { ...agent.ref(), callId })
          : needsApproval;
      return asks ? { ask: `${name} needs approval.` } : undefined;
    });
  } catch (error) {
    const consequence = `The check before ${name} failed, so the call did not run.`;
    emitError(agent, new SafepointError("hook_failed", messageOf(error)), consequence);
    return { deny: "The check that must come before it failed." };
  }
}

const forModel = ({ secrets, limits }: Agent, text: string): string =>
  clip(secrets.mask(text), limits.resultChars);

/** The result of a call that did not run. */
export const refuseCall = (agent: Agent, fault: string): ToolResult => ({
  status: "error",
  text: forModel(agent, `Error: ${fault} The call did not run.`),
});

interface RunOptions {
  /** The signal of the side session that makes the call. */
  session?: AbortSignal;
  /** It also takes what a tool returns after an abort or a timeout, since the tool has then done its work. */
  ended(result: ToolResult): void;
  aborted?(): void;
}

/** Starts the tool before it returns, as the job `tool <id>`, under its deadline. */
export function runTool(
  agent: Agent,
  { call, tool, input }: ReadyCall,
  { session, ended, aborted }: RunOptions,
): void {
  const { jobs, limits, clock, observer } = agent;
  const background = !session && tool.background === true;
  const ms = tool.timeoutMs ?? (background ? limits.taskMs : limits.toolMs);
  const deadline = clock.now() + ms;
  const done = ({ status, text, images, deferred }: Executed): void =>
    ended({
      status,
      text: forModel(agent, text),
      images,
      deferred: deferred && { child: deferred.child, deadline: deferred.deadline ?? deadline },
    });
  jobs.run(`tool ${call.id}`, {
    ms,
    signal: session,
    work(signal) {
      const run = (): Promise<Executed> =>
        execute(tool, input, toolContext(agent, { callId: call.id, signal, background, tool }));
      return observer?.tool({ call, signal, session }, run) ?? run();
    },
    done,
    late: done,
    aborted,
    // `execute` never rejects.
    failed: () => ended({ status: "timeout", text: PLACEHOLDERS.timeout(ms) }),
  });
}
