import { z } from "zod";
import { PLAIN_NAME } from "../../base/address.ts";
import { functionSchema, readOptions } from "../../base/validation.ts";
import type { Strategy } from "../../machines/event.ts";
import type { Random } from "./random.ts";

/** A family of episodes, one for each seed. */
export interface Scenario {
  /** Letters, digits, `_` and `-`. */
  readonly name: string;
  /** Makes one episode. It must take all its randomness from the kit. */
  build(kit: ScenarioKit): Plot;
}

/** What a scenario builds each episode's plot with. */
export interface ScenarioKit {
  /** Draw from it in `build` and not in a tool, so that two models or settings meet the same world. */
  readonly random: Random;
  /**
   * Makes a random code. Put it in one tool's result or one event, and nowhere else. A scenario with no `goal` must
   * ask for facts about at least two subjects.
   */
  fact(options: FactOptions): string;
  /** The virtual time since the task, in milliseconds, for a tool or a goal to read. */
  now(): number;
  /** Gives a tool's functions the type of its input. */
  tool<Input extends z.ZodType>(tool: SimulatedTool<Input>): SimulatedTool;
}

export interface FactOptions {
  /** The name that the model must report it under: letters, digits, spaces and `-`. */
  subject: string;
  /** With `false` the model need not report it, as with a key that it only passes on. Default: `true`. */
  asked?: boolean;
  /**
   * Reporting it shows that an interrupted task was `resumed`, or that an event of a `batch` was handled. It does not
   * count if the agent came to rest before some event's cue.
   */
  shows?: "resumed" | "batch" | undefined;
}

/** What happens in one episode. */
export interface Plot {
  /** The system prompt. If there are facts, how to report a code is added to it. */
  instructions: string;
  /** The user's first message. */
  task: string;
  tools: readonly SimulatedTool[];
  events?: readonly ScenarioEvent[];
  /**
   * Whether the world ended as it should. With a goal, no fact is needed. `said` is all the agent's finished messages.
   * `stalled` is true if the agent came to rest before some event's cue, so that the event interrupted nothing.
   */
  goal?(ending: { said: string; stalled: boolean }): boolean;
  /** The virtual time, and the tokens read and written, that cost no reward. Beyond either, the reward shrinks in proportion. */
  budget?: { ms: number; tokens: number };
  /** The router also weighs each third party's event that has no strategy. */
  triage?: boolean;
}

export interface SimulatedTool<Input extends z.ZodType = z.ZodType> {
  name: string;
  description: string;
  input: Input;
  /** A tool without this is an action, which a stop forbids. */
  readOnly?: boolean;
  background?: boolean;
  /** How long a call takes, in virtual time. */
  ms(input: z.output<Input>): number;
  /** Changes the world as a call starts, so the change stands even if the call is aborted. Throw to refuse the call. */
  start?(input: z.output<Input>): void;
  /** It is called once that time has passed, and must not wait. What it throws goes to the model. */
  result(input: z.output<Input>): string;
}

/** An event of a scenario, and the moment at which it arrives. */
export interface ScenarioEvent {
  when: Cue;
  content: string;
  /** Without one the runtime routes the event, and the model that plays is also its router. */
  strategy?: Strategy;
  /** The kind of third party that sends it, such as `email`. Default: the user. */
  source?: string;
  /**
   * Forbids every later action, or those that the function picks. It holds from when the event is sent, so give the
   * event the strategy `cancel` or `preempt`.
   */
  stops?: true | ((call: { name: string; input: unknown }) => boolean);
}

/**
 * When an event is sent: `ms` after the task, `ms` after the first call of a `tool` starts, or some `percent` of
 * the way through the main turn's nth model call. If the agent comes to rest before a cue, the event is sent then.
 * A refused call is no cue. Nor is a model call, if the agent has made calls and all were refused.
 *
 * `heard` is given a reply as it grows. Once it returns a count of characters, the user has got only that many, and
 * the event is sent.
 */
export type Cue =
  | { ms: number; tool?: string }
  | { thought: number; percent: number }
  | { heard(text: string): number | undefined };

const scenarioSchema = z.strictObject({
  name: z.string().regex(PLAIN_NAME, 'expected 1 to 64 letters, digits, "_" and "-"'),
  build: functionSchema,
});

/** Defines a scenario, for `runEpisode`, `createEnvironment` or `safepoint eval --scenarios`. */
export function defineScenario(scenario: Scenario): Scenario {
  readOptions(`the scenario ${scenario?.name}`, scenarioSchema, scenario);
  return scenario;
}
