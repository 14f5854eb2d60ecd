import { isForeground, isWanted, type Verdict } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import { type AgentEvent, isFirstParty, type Strategy, textOf } from "../../machines/event.ts";
import { routerPrompt, verdictIn, type Work } from "../../machines/router-prompt.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import { callModel } from "./model-call.ts";
import { stopThinking, think } from "./think.ts";

/** Verdicts apply in order, so a flood of messages gains nothing from asking for more together. */
const VERDICTS_AT_ONCE = 4;

/** Asks the router model what each of a user's messages should do to the work in progress. */
export class Router {
  readonly #agent: Agent;
  readonly #waiting = new Map<string, AgentEvent>();
  readonly #asked = new Set<string>();

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  ask(event: AgentEvent): void {
    this.#waiting.set(event.id, event);
    this.#askNext();
  }

  abort(id: string): void {
    stopThinking(this.#agent, `router ${id}`);
    this.#waiting.delete(id);
    this.#asked.delete(id);
    this.#askNext();
  }

  #askNext(): void {
    const agent = this.#agent;
    for (const [id, event] of this.#waiting) {
      if (this.#asked.size >= VERDICTS_AT_ONCE) return;
      this.#waiting.delete(id);
      this.#asked.add(id);
      const done = (verdict: Verdict): void => {
        this.#asked.delete(id);
        agent.send({ type: "router.done", id, verdict });
        this.#askNext();
      };
      think(agent, `router ${id}`, {
        ms: agent.limits.routerMs,
        work: (signal) => verdictOn(agent, event, signal),
        done,
        failed(error) {
          emitError(agent, error, `The router failed on event ${id}, so it was queued.`);
          done("failed");
        },
      });
    }
  }
}

async function verdictOn(agent: Agent, event: AgentEvent, signal: AbortSignal): Promise<Strategy> {
  const prompt = routerPrompt(workOf(agent), textOf(event.content));
  agent.observer?.route(event, signal);
  const { message } = await callModel(agent, { ...prompt, signal, maxTokens: agent.limits.routerTokens });
  return verdictIn(message.text);
}

/** It leaves out results and third parties' text, which must never sway a verdict. */
function workOf({ trajectory, context }: Agent): Work {
  const requestsIn = (entry: Entry | undefined): AgentEvent[] =>
    entry?.type === "events"
      ? entry.items.flatMap(({ event, note }) => (!note && isFirstParty(event) ? event : []))
      : [];
  const requests = requestsIn(trajectory.entries.findLast((entry) => requestsIn(entry).length > 0));
  const calls = context().calls.filter(isWanted);
  return {
    requests: requests.map(({ content }) => textOf(content)),
    writing: !calls.some(isForeground),
    calls: calls.map((call) => ({
      name: call.name,
      arguments: call.arguments,
      running: call.phase === "running",
    })),
  };
}
