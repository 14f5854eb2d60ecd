import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import { builtInScenarios } from "../scenarios/built-in.ts";
import { defineScenario, type Scenario } from "./scenario.ts";

/** The options that `runEpisode` and `createEnvironment` share. */
export interface SimulatorOptions {
  /** Episodes take them in turn. Default: `builtInScenarios`. */
  scenarios?: readonly Scenario[] | undefined;
  /** With `false`, a batch's events are not numbered, and it has no closing line. Default: `true`. */
  markers?: boolean;
  /** The agent's `thinking`. Default: `discard`. */
  thinking?: "discard" | "continuous";
  /** Model calls in an episode, not counting the router's or those that think ahead. Default: 40. */
  maxSteps?: number;
  /** Virtual time in an episode. Default: 1 hour. */
  maxMs?: number;
}

/** Which episode to play. With the same scenarios, the same two numbers give the same one. */
export interface EpisodeId {
  seed: number;
  /** Counts from 0, the default. */
  episode?: number;
}

export interface Settings extends Required<Omit<SimulatorOptions, "scenarios">> {
  scenarios: readonly [Scenario, ...Scenario[]];
}

const optionsSchema = z.strictObject({
  scenarios: z.array(z.custom<Scenario>()).min(1).optional(),
  markers: z.boolean().default(true),
  thinking: z.enum(["discard", "continuous"]).default("discard"),
  maxSteps: z.int().positive().default(40),
  maxMs: z.int().positive().default(3_600_000),
});

const idSchema = z.strictObject({ seed: z.int(), episode: z.int().min(0).default(0) });

export function settingsOf(subject: string, options: SimulatorOptions): Settings {
  const { scenarios = builtInScenarios, ...rest } = readOptions(subject, optionsSchema, options);
  return { ...rest, scenarios: scenarios.map(defineScenario) as [Scenario, ...Scenario[]] };
}

export const readId = (subject: string, id: EpisodeId): Required<EpisodeId> =>
  readOptions(subject, idSchema, id);
