// Runs in Temporal's workflow sandbox, so it imports nothing but the SDK.
import {
  CancellationScope,
  defineUpdate,
  isCancellation,
  proxyActivities,
  proxyLocalActivities,
  setHandler,
} from "@temporalio/workflow";
import type { Message, Reply } from "../model-call.ts";

export interface Activities {
  /** The worker keeps the first `from` messages. If it has lost them, the result is null. */
  callModel(from: number, added: Message[]): Promise<Reply | null>;
  runTool(json: string): Promise<string>;
}

const OPTIONS = { startToCloseTimeout: "10 minutes", retry: { maximumAttempts: 1 } } as const;

/** One turn, which returns the messages that it added. An activity's input has only those that are new to the worker. */
export async function turn(messages: Message[], { local }: { local: boolean }): Promise<Message[]> {
  const { callModel, runTool } = (local ? proxyLocalActivities : proxyActivities)<Activities>(OPTIONS);
  const given = messages.length;
  const interruptions: Message[] = [];
  let scope = new CancellationScope();
  let sent = 0;

  setHandler(defineUpdate<void, [string]>("interrupt"), (content) => {
    interruptions.push({ role: "user", content });
    scope.cancel();
  });

  /** By default, a cancelled activity fails at once, without a wait for it to stop. */
  async function step<Result>(activity: () => Promise<Result>): Promise<Result | undefined> {
    scope = new CancellationScope();
    try {
      return await scope.run(activity);
    } catch (error) {
      if (!isCancellation(error)) throw error;
    }
  }

  for (;;) {
    messages.push(...interruptions.splice(0));
    const reply = await step(() => callModel(sent, messages.slice(sent)));
    sent = reply ? messages.push(reply) : 0;
    const [call] = reply?.tool_calls ?? [];
    if (call) {
      const result = interruptions.length ? undefined : await step(() => runTool(call.function.arguments));
      messages.push({ role: "tool", tool_call_id: call.id, content: result ?? "Interrupted." });
    } else if (reply && interruptions.length === 0) return messages.slice(given);
  }
}
