import { defineTool, type Tool } from "../../actors/tools/tool.ts";
import type { Clock } from "../../base/clock.ts";
import { sleep } from "../../base/clock.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Observation } from "./observation.ts";
import type { Plan } from "./plan.ts";
import type { Cue, ScenarioEvent, SimulatedTool } from "./scenario.ts";
import type { Happening } from "./score.ts";

interface Host {
  clock: Clock;
  send(event: ScenarioEvent): void;
  /** Tells the agent that the user got only the start of a reply. */
  heard(heard: { messageId: string; chars: number }): void;
  /** Ends the episode, unscored. */
  fail(error: SafepointError): void;
}

/** What an event waits for. */
function triggerOf(when: Cue): string {
  if ("heard" in when) return "reply";
  return "thought" in when ? `thought ${when.thought}` : when.tool ? `tool ${when.tool}` : "start";
}

function delayOf(when: Cue, thoughtMs: number): number {
  if ("heard" in when) return 0;
  return "ms" in when ? when.ms : Math.floor((thoughtMs * when.percent) / 100);
}

/** All that is outside the agent: it runs the tools, sends each event on its cue, and logs what happens. */
export class World {
  readonly log: Happening[] = [];
  readonly tools: readonly Tool[];
  /** When a tool last ended. */
  lastResultAt = 0;
  readonly #host: Host;
  #uncued: readonly ScenarioEvent[];
  #thoughts = 0;
  /** Some tool has accepted a call. */
  #working = false;

  constructor(plan: Plan, host: Host) {
    this.#host = host;
    this.#uncued = plan.events;
    this.tools = plan.tools.map((tool) => this.#toTool(tool));
  }

  start(): void {
    this.#trigger("start");
  }

  /** The main turn has begun a model call that will take this long. */
  thinks(ms: number, { messages }: Observation): void {
    // Otherwise a model could use up the cues with calls that do no work.
    if (!this.#working && messages.some(({ role }) => role === "tool")) return;
    this.#trigger(`thought ${++this.#thoughts}`, { thoughtMs: ms });
  }

  /** A reply to the user has grown to this text. */
  hears(messageId: string, text: string): void {
    for (const event of this.#uncued) {
      const chars = "heard" in event.when ? event.when.heard(text) : undefined;
      if (chars === undefined) continue;
      this.#host.heard({ messageId, chars });
      this.#schedule([event]);
      return;
    }
  }

  /** Gives the next cue that the agent never reached, so that idling dodges no event. False if there is none. */
  prompt(): boolean {
    const [event] = this.#uncued;
    if (event) this.#trigger(triggerOf(event.when), { prompted: true });
    return event !== undefined;
  }

  #trigger(trigger: string, how?: { thoughtMs?: number; prompted?: boolean }): void {
    const due = this.#uncued.filter(({ when }) => triggerOf(when) === trigger);
    this.#schedule(due, how);
  }

  #schedule(due: readonly ScenarioEvent[], { thoughtMs = 0, prompted = false } = {}): void {
    this.#uncued = this.#uncued.filter((event) => !due.includes(event));
    for (const event of due) {
      this.#host.clock.after(delayOf(event.when, thoughtMs), () => {
        this.log.push({ type: "event", event, prompted });
        this.#host.send(event);
      });
    }
  }

  #toTool(tool: SimulatedTool): Tool {
    const { ms: _ms, start: _start, result: _result, ...options } = tool;
    const { name, readOnly = false } = tool;
    return defineTool({
      ...options,
      run: async (input, { signal }) => {
        this.log.push({ type: "call", name, input, readOnly });
        const ms = this.#durationOf(tool, input);
        tool.start?.(input);
        this.#working = true;
        this.#trigger(`tool ${name}`);
        await sleep(this.#host.clock, ms, signal);
        this.lastResultAt = this.#host.clock.now();
        return this.#resultOf(tool, input);
      },
    });
  }

  #durationOf(tool: SimulatedTool, input: unknown): number {
    try {
      const ms = tool.ms(input);
      if (Number.isFinite(ms) && ms >= 0) return ms;
      throw new Error(`it returned ${ms}`);
    } catch (error) {
      throw this.#broken(`The ms() of ${tool.name} must return a number from 0 up, but ${messageOf(error)}.`);
    }
  }

  #resultOf(tool: SimulatedTool, input: unknown): string {
    let text: unknown;
    try {
      text = tool.result(input);
    } catch (error) {
      this.log.push({ type: "result", text: messageOf(error) });
      throw error;
    }
    if (typeof text !== "string")
      throw this.#broken(`The result() of ${tool.name} must return a string, at once.`);
    this.log.push({ type: "result", text });
    return text;
  }

  /**
   * Records a bug in the scenario. The runtime would pass it to the model as a tool's error, which would unfairly
   * lower its score.
   */
  #broken(problem: string): SafepointError {
    const error = new SafepointError("invalid_config", problem);
    this.#host.fail(error);
    return error;
  }
}
