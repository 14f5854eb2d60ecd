import { clip } from "../../base/text.ts";
import { type AgentContext, type AgentState, isForeground } from "../../machines/context.ts";
import type { Entry, ThoughtEntry } from "../../machines/entry.ts";
import { renderWait } from "../../machines/markers.ts";
import type { OutputBody } from "../../machines/output.ts";
import { messagesOfThought } from "../../machines/projection.ts";
import { tokensIn } from "../../machines/size.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import { exchangeOf, onlyReads, runSideCall } from "../calls/side-calls.ts";
import { callModel } from "./model-call.ts";
import { buildPrompt } from "./prompt.ts";
import { stopThinking, think } from "./think.ts";

/** After so long, the next words are taken to be a new message. */
const LAPSE_MS = 30_000;

/** One wait: for the calls of one message, or for the rest of one message. */
interface Wait {
  thought: ThoughtEntry & Required<Pick<ThoughtEntry, "reads">>;
  tokensLeft: number;
  stepsLeft: number;
  /** The newest entry when it began. */
  since: Entry | undefined;
  /** The message so far, until the model has been shown it. */
  unheard?: string | undefined;
  /** The type of its source. */
  source?: string;
}

/**
 * Has the model think ahead while the agent waits. Its thoughts stay in memory until the next turn takes them, so
 * the chart and the journal know nothing of it, and it can be dropped at any moment.
 */
export class ThinkAhead {
  readonly #agent: Agent;
  #wait: Wait | undefined;
  #state: AgentState | undefined;
  /** The calls that the turn waits for, once one of them runs. */
  #awaited = "";

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  get isThinking(): boolean {
    return this.#agent.jobs.has("thought ahead");
  }

  /** It is called after each transition, and so before any job that the transition has started goes on. */
  follow(state: AgentState, { calls }: AgentContext): void {
    const open = state === "tool-running" ? calls.filter(isForeground) : [];
    const awaited = open.some(({ phase }) => phase === "running") ? open.map(({ id }) => id).join() : "";
    if (state === this.#state && awaited === this.#awaited) return;
    this.#stop();
    if (state === "idle") this.#wait = undefined;
    this.#state = state;
    this.#awaited = awaited;
    const { jobs, limits } = this.#agent;
    // Most tools return sooner, and then cost no model call.
    if (awaited) jobs.after("ahead delay", limits.aheadMs, () => this.#start(this.#begin("waiting")));
  }

  /** Takes the start of a message that its sender has not finished. */
  onPartialInput(words: string, source: string): void {
    const { state, context, jobs } = this.#agent;
    if (state() !== "idle" || context().parked) return;
    const wait = this.#begin("listening");
    Object.assign(wait, { unheard: words, source });
    jobs.after("ahead delay", LAPSE_MS, () => this.drop());
    // To start again at each word would pay for the whole prompt each time, and finish no thought.
    if (!this.isThinking) this.#start(wait);
  }

  /** A halt of an idle agent leaves no entry, and a reset wipes its own, so `take` could see neither. */
  drop(): void {
    this.#stop();
    this.#wait = undefined;
  }

  /** What has been thought for the turn that now starts, if it still applies. */
  take(): ThoughtEntry | undefined {
    const wait = this.#wait;
    this.#wait = undefined;
    if (!wait) return undefined;
    const { trajectory, limits } = this.#agent;
    const { thought, since, source } = wait;
    const later = trajectory.entries.slice(since ? trajectory.entries.lastIndexOf(since) + 1 : 0);
    const halted = later.some((entry) => entry.type === "stop" && entry.mode === "halt");
    const spoken = later.some(
      (entry) =>
        entry.type === "events" &&
        entry.items.some(({ event }) => event.source.type === source && !event.task),
    );
    if (halted || (thought.when === "listening" && !spoken)) return undefined;
    const text = clip(thought.text.trim(), limits.resultChars);
    return text || thought.reads.length > 0 ? { ...thought, text } : undefined;
  }

  #begin(when: ThoughtEntry["when"]): Wait {
    const { limits, trajectory } = this.#agent;
    this.#wait ??= {
      thought: { type: "thought", when, text: "", reads: [] },
      tokensLeft: limits.aheadTokens,
      stepsLeft: limits.sideSteps,
      since: trajectory.entries.at(-1),
    };
    return this.#wait;
  }

  #start(wait: Wait): void {
    const agent = this.#agent;
    if (!mayGoOn(wait)) return;
    think(agent, "ahead", {
      ms: agent.limits.modelMs,
      work: (signal) => thinkAhead(agent, { wait, signal, onSpent: () => this.#stopThinking() }),
      done: () => {
        if (wait.unheard !== undefined) this.#start(wait);
        agent.write();
      },
      failed(error) {
        wait.stepsLeft = 0;
        emitError(agent, error, "Thinking ahead failed, and the agent goes on without it.");
      },
    });
  }

  #stop(): void {
    this.#agent.jobs.abort("ahead delay");
    this.#stopThinking();
  }

  #stopThinking(): void {
    if (!this.isThinking) return;
    stopThinking(this.#agent, "ahead");
    // The agent may not rest while it thinks, and an entry must say that it now does.
    this.#agent.write();
  }
}

const mayGoOn = ({ tokensLeft, stepsLeft }: Wait): boolean => tokensLeft > 0 && stepsLeft > 0;

/** It adds to the wait as it goes, so that an abort loses nothing. */
async function thinkAhead(
  agent: Agent,
  { wait, signal, onSpent }: { wait: Wait; signal: AbortSignal; onSpent(): void },
): Promise<void> {
  const { thought } = wait;
  // It is offered all of them, so that the request starts as the turn's will, and shares its prompt cache.
  const { tools: offered, instructions } = await buildPrompt(agent, [], signal);
  signal.throwIfAborted();
  const tools = offered.filter(onlyReads);
  const briefing = renderWait({
    tools: tools.map(({ name }) => name),
    words: wait.unheard,
    source: wait.source,
  });
  wait.unheard = undefined;
  let messages = [
    ...agent.trajectory.messages(),
    ...messagesOfThought(thought),
    { role: "user", text: briefing } as const,
  ];

  while (mayGoOn(wait)) {
    wait.stepsLeft--;
    const before = { text: thought.text && `${thought.text}\n`, tokensLeft: wait.tokensLeft };
    const {
      message,
      faults,
      outputTokens = 0,
    } = await callModel(agent, {
      ...{ purpose: "ahead", instructions, messages, tools: offered, signal, maxTokens: wait.tokensLeft },
      onProgress({ reasoning, text }) {
        const written = [reasoning, text].filter(Boolean).join("\n");
        thought.text = before.text + written;
        wait.tokensLeft = before.tokensLeft - tokensIn(written);
        // Not every server heeds `maxTokens`.
        if (wait.tokensLeft < 0) onSpent();
      },
    });
    wait.tokensLeft = Math.min(wait.tokensLeft, before.tokensLeft - outputTokens);
    const { calls } = message;
    const results = await Promise.all(
      calls.flatMap((call, index) => {
        if (!tools.some(({ name }) => name === call.name)) return [];
        const publish = (output: OutputBody): void => agent.write({ output });
        return runSideCall(agent, { call, fault: faults[index], tools, signal, publish }).then((result) => {
          const { status, text, images } = result;
          if (status === "ok" && !signal.aborted)
            thought.reads.push({ name: call.name, arguments: call.arguments, text, images });
          return result;
        });
      }),
    );
    // A call that would change something is never run or kept, and all after it would build on it.
    if (calls.length === 0 || results.length < calls.length) return;
    messages = [...messages, ...exchangeOf(message, results)];
  }
}
