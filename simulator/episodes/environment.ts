import { type ModelReply, readReply } from "../../actors/model.ts";
import { SafepointError } from "../../base/error.ts";
import { type EpisodeId, readId, type SimulatorOptions, settingsOf } from "./settings.ts";
import { Simulation, type StepResult } from "./simulation.ts";

/** The simulator with the caller as its model. It plays one episode at a time; make several to play more. */
export interface Environment {
  /** Drops any episode under way, starts this one, and runs it to its first model call. */
  reset(id: EpisodeId): Promise<StepResult>;
  /** Answers the last observation, and runs to the next model call or to the end. */
  step(reply: ModelReply): Promise<StepResult>;
  /** Drops any episode under way. One that is done needs no closing. */
  close(): Promise<void>;
}

/**
 * An environment for a trainer. Virtual time stands still between its calls.
 *
 * @example
 * const environment = createEnvironment();
 * let result = await environment.reset({ seed: 1, episode: 0 });
 * while (!result.done) result = await environment.step(await policy(result.observation));
 */
export function createEnvironment(options: SimulatorOptions = {}): Environment {
  const settings = settingsOf("createEnvironment", options);
  let simulation: Simulation | undefined;
  let running: Promise<unknown> | undefined;

  async function drop(): Promise<void> {
    const old = simulation;
    simulation = undefined;
    await old?.close();
  }

  async function advance(work: () => Promise<StepResult>): Promise<StepResult> {
    try {
      const result = await work();
      if (result.done) await drop();
      return result;
    } catch (error) {
      await drop();
      throw error;
    }
  }

  function alone(work: () => Promise<StepResult>): Promise<StepResult> {
    if (running) throw new SafepointError("invalid_request", "Await each reset or step before the next.");
    const result = advance(work).finally(() => {
      running = undefined;
    });
    running = result.catch(() => {});
    return result;
  }

  return {
    async reset(given) {
      const id = readId("reset", given);
      return alone(async () => {
        await drop();
        simulation = new Simulation(settings, id);
        return simulation.start();
      });
    },
    async step(given) {
      const reply = readReply(given);
      const current = simulation;
      if (!current)
        throw new SafepointError("invalid_request", "No episode is under way. Call reset() first.");
      return alone(() => current.answer(reply));
    },
    async close() {
      await running;
      await drop();
    },
  };
}
