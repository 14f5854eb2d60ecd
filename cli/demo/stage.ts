import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentHandle } from "../../actors/client/handle.ts";
import type { Tool } from "../../actors/tools/tool.ts";
import type { Delta, Output } from "../../machines/output.ts";
import type { ScriptedModel } from "../../simulator/scripted-model.ts";

export type Update = Output | Delta;

/** Matches an update that has all of these fields. */
type Cue = { type: Update["type"] } & Record<string, string | boolean>;

export interface Scene {
  title: string;
  /** What is true at the end, if the runtime works. */
  claim: string;
  setUp(stage: Stage): {
    model: ScriptedModel;
    tools: Tool[];
    /** Plays the user, and then checks the claim. It throws if that is false. */
    play(agent: AgentHandle): Promise<void>;
  };
}

/** Long enough to watch. No scene depends on it: cues alone put things in order. */
const BEAT_MS = 150;

export const beat = (): Promise<void> => sleep(BEAT_MS);

/** What the agent has emitted, for a scene's user, tools and model to take their cues from. */
export class Stage {
  /** Adds to the timeline something that no output shows. */
  readonly note: (label: string, text: string) => void;
  readonly #heard: Update[] = [];
  readonly #events = new EventEmitter();

  constructor(note: Stage["note"]) {
    this.note = note;
  }

  hear(update: Update): void {
    this.#heard.push(update);
    this.#events.emit("update");
  }

  /** Resolves a short pause after a matching update has come. */
  async after(cue: Cue): Promise<void> {
    while (this.#indexOf(cue) < 0) await once(this.#events, "update");
    await beat();
  }

  /** Whether all of these have come, in this order. */
  saw(...cues: Cue[]): boolean {
    const places = cues.map((cue) => this.#indexOf(cue));
    return places.every((place, index) => place > (places[index - 1] ?? -1));
  }

  #indexOf(cue: Cue): number {
    const fields = Object.entries(cue);
    return this.#heard.findIndex((update) =>
      fields.every(([key, value]) => Reflect.get(update, key) === value),
    );
  }
}
