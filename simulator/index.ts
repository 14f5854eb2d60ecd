export { createEnvironment, type Environment } from "./episodes/environment.ts";
export type { Observation } from "./episodes/observation.ts";
export type { Episode } from "./episodes/record.ts";
export { type EpisodeOptions, runEpisode } from "./episodes/run-episode.ts";
export {
  defineScenario,
  type Plot,
  type Scenario,
  type ScenarioEvent,
  type ScenarioKit,
} from "./episodes/scenario.ts";
export type { SimulatorOptions } from "./episodes/settings.ts";
export type { StepResult } from "./episodes/simulation.ts";
export { type ManualClock, manualClock } from "./manual-clock.ts";
export type { SteerOutcome } from "./responses/steer-outcome.ts";
export {
  type RouterCase,
  type RouterResult,
  type RouterScore,
  routerCases,
  type ScoreRouterOptions,
  scoreRouter,
} from "./router/index.ts";
export { builtInScenarios } from "./scenarios/built-in.ts";
export { hardScenarios } from "./scenarios/hard/index.ts";
export {
  type Script,
  type ScriptedModel,
  type ScriptedReply,
  type ScriptStep,
  scriptedModel,
} from "./scripted-model.ts";
export { type StrictServer, type StrictServerOptions, strictServer } from "./strict-server.ts";
export { checkTranscript } from "./transcript-rules.ts";
export type { SimulatedCall, SimulatedCallEvent } from "./twilio/api.ts";
export {
  type SimulatedTwilio,
  type SimulatedTwilioOptions,
  simulatedTwilio,
} from "./twilio/simulated-twilio.ts";
