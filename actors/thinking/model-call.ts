import { ModelError, SafepointError } from "../../base/error.ts";
import { faultInReply } from "../../base/reply-faults.ts";
import { repairCalls } from "../../base/schema/repair/repair.ts";
import { checkBudget } from "../../machines/budget.ts";
import { checkCount } from "../../machines/dropped-input.ts";
import type { PromptSize } from "../../machines/entry.ts";
import type { Message, OfferedTool, Usage } from "../../machines/message.ts";
import type { TrajectoryMessage } from "../../machines/projection.ts";
import { offer } from "../../machines/refused-tools.ts";
import { tokensIn, tokensOf } from "../../machines/size.ts";
import type { Agent } from "../agent/agent.ts";
import { peerName } from "../calls/agent-messages.ts";
import { resolveOption } from "../dynamic-options.ts";
import type { Model } from "../model.ts";
import { Interruption, type ModelReply, type ModelRequest, readReply } from "../model.ts";
import type { Tool } from "../tools/tool.ts";
import { type Generated, toGenerated } from "./generated.ts";
import { withImages } from "./images.ts";
import { WaitNotice } from "./model-waits.ts";
import { type StreamOptions, TextStream } from "./text-stream.ts";
import { UsageMeter } from "./usage-meter.ts";

interface Request
  extends StreamOptions,
    Pick<ModelRequest, "signal" | "maxTokens" | "resume" | "background"> {
  instructions: string;
  messages: readonly TrajectoryMessage[];
  tools: readonly Tool[];
  /** Those of `tools` that are not to be offered. */
  without?: readonly OfferedTool[] | undefined;
  /** The size of an earlier request, whose messages these begin with. */
  before?: PromptSize | undefined;
}

interface Reply extends Generated {
  /** A job that goes on after it has published the text calls this, or an interrupt would discard that text. */
  taken(): void;
}

/**
 * One call to the agent's model or router. It streams the text, reports the usage, and reports what
 * was streamed as discarded if no message comes of it. It rejects as soon as the signal aborts.
 */
export async function callModel(agent: Agent, request: Request): Promise<Reply> {
  const { purpose, instructions, signal, maxTokens, resume, onProgress, tools, without, before } = request;
  const { definition, clock, ref } = agent;
  const [model, messages, budget, tenant] = await Promise.all([
    resolveOption(definition, purpose === "router" ? "router" : "model", ref),
    withImages(agent, request.messages),
    definition.budget && resolveOption(definition, "budget", ref),
    definition.tenant ? resolveOption(definition, "tenant", ref) : peerName(ref().root),
  ]);
  const charge = budget?.scope === "tenant" ? await agent.budgets.check(tenant, budget) : undefined;
  signal.throwIfAborted();
  if (budget && !charge) checkBudget(agent.restored.spent, budget, clock.now());

  const name = model.about?.name;
  const earlier = agent.trajectory.lastReply?.refusedTools;
  const { specs, refusedTools } = offer(tools, { earlier, without, model: name, now: clock.now() });
  const toolTokens = tools.reduce(
    (sum, { tokens, spec }) => sum + (refusedTools && !specs.includes(spec) ? 0 : tokens),
    0,
  );
  const stream = new TextStream(agent, request);
  const estimateInput = (): number => tokensIn(instructions) + toolTokens + tokensOf(messages);
  const meter = new UsageMeter(agent, { purpose, model: name, estimateInput, charge });
  const notice = new WaitNotice(agent, model);
  // The others are of use only at once.
  const waits = purpose === "turn" || purpose === "side" || purpose === "summary";
  const checked: Model = {
    about: model.about,
    generate: async (each) => readReply(await model.generate(each)),
  };
  const observed = agent.observer?.model(checked) ?? checked;
  const { background } = request;
  const sent = {
    purpose,
    instructions,
    messages,
    tools: specs,
    signal,
    clock,
    tenant,
    background,
    maxTokens,
    resume,
  };

  async function count(others: readonly Message[]): Promise<Usage | undefined> {
    const extra = new UsageMeter(agent, { purpose, model: name, estimateInput, charge });
    const quiet = { onText() {}, onRetry() {}, onUsage: extra.note.bind(extra) };
    const reply = await observed
      .generate({ ...sent, ...quiet, messages: others, maxTokens: 16 })
      .catch(() => undefined);
    if (signal.aborted) return undefined;
    extra.note(reply?.usage ?? {});
    extra.end(reply ? "finished" : "failed", 0);
    return reply?.usage;
  }

  return new Promise((resolve, reject) => {
    let ended = false;
    const end = (how: Parameters<UsageMeter["end"]>[0]): void => {
      ended = true;
      signal.removeEventListener("abort", abort);
      notice.end();
      meter.end(how, stream.tokens);
    };
    const fail = (error: unknown): void => {
      if (ended) return;
      stream.discard(signal.reason);
      end(signal.aborted ? "stopped" : "failed");
      reject(error);
    };
    const abort = (): void => fail(signal.reason);
    signal.addEventListener("abort", abort);
    /** An interrupt can still come between the end of the stream and the output that holds its text. */
    const cutOff = (): unknown => signal.reason instanceof Interruption && stream.discard(signal.reason);

    const hear = (write: () => void): void => {
      notice.end();
      if (!ended) write();
    };

    const generate = async (): Promise<void> => {
      const given = await observed.generate({
        ...sent,
        onText: (text) => hear(() => stream.write(text)),
        onReasoning: (text) => hear(() => stream.reason(text)),
        onUsage: (usage) => ended || meter.note(usage),
        onRetry() {
          if (ended) return;
          const { tokens } = stream;
          stream.restart();
          meter.end("retried", tokens);
        },
        onWait: (cause, until) => ended || notice.start(cause, until),
        deadline: waits ? clock.now() + agent.limits.modelMs : undefined,
      });
      const reply = await repairCalls(given, request.tools);
      if (ended) return;
      const { usage } = reply;
      if (usage) meter.note(usage);
      const prompt =
        usage && (await checkCount(usage, { ...sent, toolTokens, before, model, name: meter.model, count }));
      if (ended) return;
      checkReply(reply, { ...request, specs, window: agent.limits.contextTokens });
      const generated = toGenerated(stream.finish(), reply);
      Object.assign(generated.message, prompt && { prompt }, refusedTools && { refusedTools });
      resolve({ ...generated, taken: () => signal.removeEventListener("abort", cutOff) });
      end("finished");
      if (stream.isShown) signal.addEventListener("abort", cutOff);
      // A model need not stream.
      onProgress?.({ reasoning: reply.reasoning ?? stream.reasoning, text: reply.text });
    };
    generate().catch(fail);
  });
}

/** Throws if the reply is no answer. `reliableModel` has tried again by now, but a model need not use that. */
function checkReply(
  reply: ModelReply,
  { purpose, maxTokens, specs, window }: Request & { specs: ModelRequest["tools"]; window: number },
): void {
  const { truncated, text, calls, usage } = reply;
  if (truncated && !text.trim() && calls.length === 0 && maxTokens === undefined) {
    // A server whose window the request fills says no more than that the reply reached its limit.
    if (usage && (usage.outputTokens <= 1 || usage.inputTokens + usage.outputTokens > 0.98 * window))
      throw new SafepointError(
        "model_overflow",
        "The request left no room for a reply in the model's context window.",
      );
    throw noAnswer("The model used up its output limit before it wrote anything. Raise that limit.");
  }
  const fault = (purpose === "turn" || purpose === "side") && faultInReply(reply, specs);
  if (fault === "empty") throw noAnswer("The model sent an empty reply.");
  if (fault === "callAsText") throw noAnswer("The model wrote a tool call as text, so nothing ran.");
}

const noAnswer = (problem: string): ModelError =>
  new ModelError("model_failed", problem, { blames: "reply" });
