import { startOf } from "../../base/text.ts";
import { isWanted, type Verdict } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import { type AgentEvent, isFirstParty, isFromUser, type Strategy, textOf } from "../../machines/event.ts";
import { routerPrompt, triagePrompt, verdictIn, type Work } from "../../machines/router-prompt.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import { resolveOption } from "../dynamic-options.ts";
import { callModel } from "./model-call.ts";
import { stopThinking, think } from "./think.ts";

/** Verdicts apply in order, so a flood of messages gains nothing from asking for more together. */
const VERDICTS_AT_ONCE = 4;

/** Asks the router model what each event should do to the work in progress. */
export class Router {
  // Two queues, so that the user's messages never wait behind third parties' events.
  readonly #user: RouterQueue;
  readonly #others: RouterQueue;

  constructor(agent: Agent) {
    this.#user = new RouterQueue(agent);
    this.#others = new RouterQueue(agent);
  }

  ask(given: AgentEvent): void {
    // A typed answer ends a task, and is still the user's message.
    const event = given.task?.answered ? { ...given, task: undefined } : given;
    (isFromUser(event) ? this.#user : this.#others).ask(event);
  }

  abort(id: string): void {
    this.#user.abort(id);
    this.#others.abort(id);
  }
}

class RouterQueue {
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
  const work = workOf(agent);
  const background = !isFromUser(event);
  const prompt = background
    ? triagePrompt(work, event, await resolveOption(agent.definition, "instructions", agent.ref))
    : routerPrompt(work, textOf(event.content));
  agent.observer?.route(event, signal);
  const maxTokens = agent.limits.routerTokens;
  const { message } = await callModel(agent, {
    ...prompt,
    signal,
    maxTokens,
    ...(background && { background }),
  });
  return verdictIn(message.text, background ? undefined : work.said);
}

const saidIn = (entry: Entry): string | undefined =>
  entry.type === "assistant" || entry.type === "cutoff" ? startOf(entry.text, entry.heard).trim() : undefined;

/** It leaves out results and third parties' text, which must never sway a verdict. */
function workOf({ trajectory, context, state, thinking }: Agent): Work {
  const requestsIn = (entry: Entry | undefined): AgentEvent[] =>
    entry?.type === "events"
      ? entry.items.flatMap(({ event, note }) => (!note && isFirstParty(event) ? event : []))
      : [];
  const requests = requestsIn(trajectory.entries.findLast((entry) => requestsIn(entry).length > 0));
  const calls = context().calls.filter(isWanted);
  const draft = [...thinking.drafts].find(({ parallel }) => !parallel);
  const last = trajectory.entries.findLast(saidIn);
  const sideAnswers = context().queue.flatMap(({ note }) =>
    note?.type === "answered" ? startOf(note.answer, note.heard) : [],
  );
  return {
    said: [draft?.text || (last && saidIn(last)), sideAnswers.at(-1)].filter(Boolean).join("\n"),
    requests: requests.map(({ content }) => textOf(content)),
    writing: state() === "thinking",
    calls: calls.map((call) => ({
      name: call.name,
      arguments: call.arguments,
      running: call.phase === "running",
    })),
  };
}
