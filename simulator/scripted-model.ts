import type { Model, ModelReply, ModelRequest } from "../actors/model.ts";
import { SafepointError } from "../base/error.ts";
import { writeArguments } from "../base/schema/bigint-json.ts";
import { checkTranscript } from "./transcript-rules.ts";

/** What a scripted model says: plain text, or a message with calls. A string `input` is sent as raw JSON. */
export type ScriptedReply =
  string | (Partial<Omit<ModelReply, "calls">> & { calls?: readonly { name: string; input?: unknown }[] });

/** A reply, or a function that works one out. The function may wait, throw, or stream with `onText`. */
export type ScriptStep = ScriptedReply | ((request: ModelRequest) => ScriptedReply | Promise<ScriptedReply>);

/** A list answers one call with each step, in order. A function answers every call. */
export type Script = readonly ScriptStep[] | Extract<ScriptStep, CallableFunction>;

/** A model that follows a script, and keeps its requests for a test to check. */
export interface ScriptedModel extends Model {
  /** Every request so far, oldest first. */
  readonly requests: readonly ModelRequest[];
  /** Throws if a call was unexpected or had an illegal transcript, or if a step is still unused. */
  assertDone(): void;
}

type Purpose = ModelRequest["purpose"];

/**
 * A model that follows a script, for testing agents with no server. A call that the script has no
 * step for fails, as does one with an illegal transcript. A bare script answers the agent's own
 * turns; side sessions and the router have theirs.
 *
 * @example
 * scriptedModel([{ calls: [{ name: "search", input: { query: "Bob" } }] }, "Found him."]);
 * scriptedModel({ turn: ["Done."], router: ["parallel"], side: ["It is noon."] });
 */
export function scriptedModel(script: Script | Partial<Record<Purpose, Script>>): ScriptedModel {
  const scripts = typeof script === "function" || Array.isArray(script) ? { turn: script } : script;
  const byPurpose = new Map(Object.entries<Script>(scripts as Record<string, Script>));
  const requests: ModelRequest[] = [];
  const used = new Map<string, number>();
  let surprise: unknown;

  function stepFor({ purpose, messages }: ModelRequest): ScriptStep {
    checkTranscript(messages);
    const steps = byPurpose.get(purpose) ?? [];
    if (typeof steps === "function") return steps;
    const index = used.get(purpose) ?? 0;
    used.set(purpose, index + 1);
    const step = steps[index];
    if (step !== undefined) return step;
    const last = JSON.stringify(messages.at(-1)?.text.slice(0, 200));
    const problem = `The script has no step for ${purpose} call ${index + 1}, whose last message is ${last}.`;
    throw new SafepointError("model_failed", problem);
  }

  return {
    requests,
    async generate(request) {
      requests.push(request);
      let streamed = "";
      const onText = (text: string): void => {
        streamed += text;
        request.onText(text);
      };
      let step: ScriptStep;
      try {
        step = stepFor(request);
      } catch (error) {
        surprise ??= error;
        throw error;
      }
      const reply = toModelReply(typeof step === "function" ? await step({ ...request, onText }) : step);
      for (const word of reply.text.slice(streamed.length).match(/\S+\s*|\s+/g) ?? []) request.onText(word);
      return reply;
    },
    assertDone() {
      if (surprise) throw surprise;
      for (const [purpose, steps] of byPurpose) {
        const left = typeof steps === "function" ? 0 : steps.length - (used.get(purpose) ?? 0);
        if (left > 0) throw new SafepointError("model_failed", `The ${purpose} script has ${left} unused.`);
      }
    },
  };
}

function toModelReply(reply: ScriptedReply): ModelReply {
  if (typeof reply === "string") return { text: reply, calls: [] };
  const calls = (reply.calls ?? []).map(({ name, input = {} }) => ({
    name,
    arguments: typeof input === "string" ? input : writeArguments(input),
  }));
  return { ...reply, text: reply.text ?? "", calls };
}
