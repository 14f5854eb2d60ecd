import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { ScenarioKit, SimulatedTool } from "../episodes/scenario.ts";
import { NAMES } from "./depot.ts";

export const DOCK_INSTRUCTIONS =
  "You work at the loading dock of a parcel depot. Parcels go by one-word names. Do what the user asks, with your " +
  "tools and without asking for confirmation. Tools can be slow, and messages can arrive while you work. Nothing " +
  "that is sent out can be taken back, so do each thing once, and do nothing that was not asked for.";

const CITIES = "Accra Bergen Cork Delhi Lima Lyon Osaka Oslo Perth Porto Quito Turin".split(" ");

const nameAmong = (names: readonly string[], what: string) =>
  z.string().transform((given, context) => {
    const name = names.find((each) => each.toLowerCase() === given.trim().toLowerCase());
    if (!name) context.addIssue({ code: "custom", message: `There is no such ${what}.` });
    return name ?? z.NEVER;
  });

export const parcelInput = z.object({ parcel: nameAmong(NAMES, "parcel") });
export const routeInput = parcelInput.extend({ city: nameAmong(CITIES, "city") });

function drawFrom(pool: string[]): string {
  const name = pool.pop();
  if (!name) throw new Error("The dock has run out of names.");
  return name;
}

/** The state of a hard scenario's world. Its tools do what they are told, so a wrong call shows only in the reward. */
export class Dock {
  /** Each thing that has been done and cannot be undone. */
  readonly done: string[] = [];
  readonly #kit: ScenarioKit;
  readonly #parcels: string[];
  readonly #cities: string[];

  constructor(kit: ScenarioKit) {
    this.#kit = kit;
    this.#parcels = kit.random.shuffle(NAMES);
    this.#cities = kit.random.shuffle(CITIES);
  }

  parcel(): string {
    return drawFrom(this.#parcels);
  }

  parcels(count: number): string[] {
    return Array.from({ length: count }, () => this.parcel());
  }

  city(): string {
    return drawFrom(this.#cities);
  }

  /** Whether these things were done, each once, and no others. */
  didOnly(wanted: readonly string[]): boolean {
    return isDeepStrictEqual(this.done.toSorted(), wanted.toSorted());
  }

  dispatchTool(ms: number): SimulatedTool {
    return this.#kit.tool({
      name: "dispatch",
      description: "Send a parcel out.",
      input: parcelInput,
      ms: () => ms,
      start: ({ parcel }) => this.done.push(parcel),
      result: () => "Dispatched.",
    });
  }
}
