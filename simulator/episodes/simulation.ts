import type { AgentHandle } from "../../actors/client/handle.ts";
import type { ModelReply } from "../../actors/model.ts";
import type { Runtime } from "../../actors/runtime.ts";
import type { SafepointError } from "../../base/error.ts";
import { looseParser } from "../../base/schema/repair/loose-json.ts";
import { memoryBus } from "../../bus/local/local-bus.ts";
import { createRuntime } from "../../runtime.ts";
import { manualClock } from "../manual-clock.ts";
import { Activity } from "./activity.ts";
import type { Observation } from "./observation.ts";
import { type Plan, planOf } from "./plan.ts";
import {
  type Ending,
  type EpisodeHead,
  type FailedEpisode,
  type ScoredEpisode,
  transcriptOf,
} from "./record.ts";
import { score } from "./score.ts";
import type { EpisodeId, Settings } from "./settings.ts";
import { type Question, VirtualModel } from "./virtual-model.ts";
import { World } from "./world.ts";

/** The next model call to answer, or the end of the episode. `reward` is 0 until then. */
export type StepResult =
  | { done: false; reward: 0; observation: Observation }
  | { done: true; reward: number; episode: ScoredEpisode };

/** The runtime bounds thinking ahead, and to count it would handicap that setting. The events bound the router's calls. */
const isStep = ({ purpose }: Observation): boolean => purpose !== "ahead" && purpose !== "router";

/** One episode on a runtime of its own. It runs only inside `start` and `answer`, and must be closed. */
export class Simulation {
  readonly #head: EpisodeHead;
  readonly #settings: Settings;
  readonly #plan: Plan;
  readonly #clock = manualClock(0);
  readonly #model: VirtualModel;
  readonly #world: World;
  readonly #activity: Activity;
  readonly #faults: unknown[] = [];
  #runtime: Runtime | undefined;
  #agent: AgentHandle | undefined;
  #question: Question | undefined;
  #lastSaidAt = 0;
  #closed: Promise<void> | undefined;

  constructor(settings: Settings, { seed, episode }: Required<EpisodeId>) {
    const { scenarios, markers, thinking } = settings;
    const scenario = scenarios[episode % scenarios.length] ?? scenarios[0];
    this.#head = { v: 1, scenario: scenario.name, seed, episode, markers, thinking };
    this.#settings = settings;
    this.#plan = planOf(scenario, `${seed}/${episode}`, () => this.#clock.now());
    this.#model = new VirtualModel({ markers });
    this.#world = new World(this.#plan, {
      clock: this.#clock,
      fail: (error) => this.#faults.push(error),
      send: ({ content, strategy, source = "user" }) =>
        this.#watch(this.#agent?.send({ content, strategy, source: { type: source } })),
      heard: (heard) => this.#watch(this.#agent?.heard(heard)),
    });
    this.#activity = new Activity();
  }

  start(): Promise<StepResult> {
    return this.#activity.track(async () => {
      // The runtime loads this at a model's first loose call. Virtual time would not wait for that read of the disk.
      await looseParser();
      const { instructions, task, events, triage = false } = this.#plan;
      const routing = events.every(({ strategy }) => strategy) ? { router: false as const } : { triage };
      const { tools } = this.#world;
      const { thinking } = this.#settings;
      this.#runtime = await createRuntime({
        agents: [{ name: "agent", instructions, model: this.#model, tools, thinking, ...routing }],
        bus: memoryBus(),
        clock: this.#clock,
        limits: { closeMs: 0 },
      });
      this.#agent = this.#runtime.agent("agent", "simulated");
      this.#watch(this.#listen(this.#agent));
      await this.#agent.send(task);
      this.#world.start();
      return this.#run();
    });
  }

  answer(reply: ModelReply): Promise<StepResult> {
    return this.#activity.track(() => {
      const ms = this.#question?.answer(reply) ?? 0;
      if (this.#question?.observation.purpose === "turn") this.#world.thinks(ms, this.#question.observation);
      return this.#run();
    });
  }

  /** The record of an episode whose model could not answer. */
  failed({ code, message }: SafepointError): FailedEpisode {
    const transcript = transcriptOf(this.#model.exchanges, this.#lastSaidAt);
    return { ...this.#head, status: "error", reward: null, error: { code, message }, ...transcript };
  }

  close(): Promise<void> {
    this.#closed ??= Promise.resolve(this.#runtime?.close()).finally(() => this.#activity.close());
    return this.#closed;
  }

  /** Time moves only when the runtime is at rest and no model call waits, and then by one timer. */
  async #run(): Promise<StepResult> {
    const { maxSteps, maxMs } = this.#settings;
    for (;;) {
      await this.#activity.settle();
      if (this.#faults.length > 0) throw this.#faults[0];
      this.#question = this.#model.take();
      if (this.#question) {
        const { observation } = this.#question;
        const steps = this.#model.exchanges.filter((each) => isStep(each.observation)).length;
        if (steps >= maxSteps && isStep(observation)) return this.#end("step_cap");
        return { done: false, reward: 0, observation };
      }
      const [wait] = this.#clock.pending();
      if (wait === undefined) {
        if (!this.#world.prompt()) return this.#end("finished");
      } else if (this.#clock.now() + wait > maxMs) return this.#end("time_cap");
      else this.#clock.next();
    }
  }

  #end(status: Ending): StepResult {
    const transcript = transcriptOf(this.#model.exchanges, this.#lastSaidAt);
    const { inputTokens = 0, outputTokens } = transcript;
    // Silence must not hide slow work.
    const ms = Math.max(this.#lastSaidAt, this.#world.lastResultAt);
    const verdict = score(this.#plan, this.#world.log, { ms, tokens: inputTokens + outputTokens });
    // An agent that never comes to rest must not score as well as one that does.
    const reward = status === "finished" ? verdict.reward : 0;
    return { done: true, reward, episode: { ...this.#head, status, ...verdict, reward, ...transcript } };
  }

  async #listen(agent: AgentHandle): Promise<void> {
    const drafts = new Map<string, string>();
    for await (const update of agent.outputs()) {
      if (update.type === "text") {
        const text = (drafts.get(update.messageId) ?? "").slice(0, update.offset) + update.text;
        drafts.set(update.messageId, text);
        this.#world.hears(update.messageId, text);
      }
      if (update.type !== "reply" && update.type !== "message") continue;
      this.#world.log.push({ type: "said", text: update.text });
      this.#lastSaidAt = this.#clock.now();
    }
  }

  #watch(work: Promise<unknown> | undefined): void {
    work?.catch((fault: unknown) => this.#faults.push(fault));
  }
}
