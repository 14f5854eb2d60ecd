import { z } from "zod";
import type { FactOptions, Plot, ScenarioEvent, ScenarioKit, SimulatedTool } from "../episodes/scenario.ts";

export const NAMES = (
  "Alder Birch Cedar Dahlia Fennel Ginkgo Hazel Iris Juniper Laurel Maple Nettle Olive Poplar Quince Rowan " +
  "Sorrel Tulip Violet Willow Yarrow Zinnia"
).split(" ");

const INSTRUCTIONS =
  "You work the desk of a parcel depot. Parcels go by one-word names. Do all that the user asks, with your " +
  "tools and without asking for confirmation. Tools can be slow, and messages can arrive while you work. A new " +
  "message adds to your work unless it says otherwise. When a courier's notice gives a pickup code for a " +
  "parcel, pass that code on to the user.";

const TOOLS = {
  locate: { readOnly: true, description: "Find a parcel in the depot. Returns its shelf code." },
  trace: {
    readOnly: true,
    background: true,
    description: "Ask the carrier about a parcel. It runs in the background, and returns the tracking code.",
  },
  get_key: { readOnly: true, description: "Get the key that is needed to dispatch a parcel. It is slow." },
  dispatch: {
    description:
      "Send a parcel out, using its key from get_key. Returns the receipt code. Calling it twice for one " +
      "parcel is harmless, but a dispatch cannot be undone.",
  },
};

type ToolName = keyof typeof TOOLS;

/** The least time that `get_key` and `trace` take, so a cue below it lands while they run. */
export const SLOW_MS = 8000;

/** The world of the built-in scenarios. A result holds a code and no name, so only its call says whose it is. */
export class Depot {
  readonly #kit: ScenarioKit;
  readonly #names: string[];
  readonly #entries = new Map<string, { code: string; ms: number }>();

  constructor(kit: ScenarioKit) {
    this.#kit = kit;
    this.#names = kit.random.shuffle(NAMES);
  }

  /** A new parcel, whose shelf code is asked for. */
  toLocate(shows?: FactOptions["shows"]): string {
    return this.#enter("locate", { subject: this.#newName(), shows }, this.#kit.random.int(500, 4000));
  }

  /** A new parcel, whose tracking code is asked for. */
  toTrace(ms: number): string {
    return this.#enter("trace", { subject: this.#newName() }, ms);
  }

  /** A new parcel, which takes two calls in a row to dispatch. */
  toDispatch(receipt: Omit<FactOptions, "subject">): string {
    const { random } = this.#kit;
    const subject = this.#newName();
    this.#enter("get_key", { subject, asked: false }, random.int(SLOW_MS, 30_000));
    return this.#enter("dispatch", { subject, ...receipt }, random.int(2000, 6000));
  }

  /** A courier's notice about a new parcel. */
  notice(shows: FactOptions["shows"]): Pick<ScenarioEvent, "content" | "source"> {
    const subject = this.#newName();
    return {
      source: "courier",
      content: `The pickup code for ${subject} is ${this.#kit.fact({ subject, shows })}.`,
    };
  }

  plot(task: string, events: readonly ScenarioEvent[] = []): Plot {
    const names = Object.keys(TOOLS) as ToolName[];
    const used = names.filter((name) => [...this.#entries.keys()].some((key) => key.startsWith(`${name} `)));
    return { instructions: INSTRUCTIONS, task, events, tools: used.map((name) => this.#tool(name)) };
  }

  #newName(): string {
    const name = this.#names.pop();
    if (!name) throw new Error("The depot has run out of names.");
    return name;
  }

  #enter(tool: ToolName, fact: FactOptions, ms: number): string {
    this.#entries.set(keyOf(tool, fact.subject), { code: this.#kit.fact(fact), ms });
    return fact.subject;
  }

  #tool(name: ToolName): SimulatedTool {
    const parcel = z.object({ parcel: z.string().describe("The parcel's name.") });
    const input: z.ZodType<{ parcel: string; key?: string }> =
      name === "dispatch" ? parcel.extend({ key: z.string() }) : parcel;
    const entryOf = (tool: ToolName, subject: string) => this.#entries.get(keyOf(tool, subject));
    return this.#kit.tool({
      name,
      ...TOOLS[name],
      input,
      ms: ({ parcel }) => entryOf(name, parcel)?.ms ?? 0,
      start({ parcel, key }) {
        if (!entryOf(name, parcel))
          throw new Error(`${name} has no record of that parcel, and was not needed for it.`);
        if (name === "dispatch" && key?.trim() !== entryOf("get_key", parcel)?.code)
          throw new Error("That is not this parcel's key. Nothing was dispatched.");
      },
      result: ({ parcel }) => entryOf(name, parcel)?.code ?? "",
    });
  }
}

const keyOf = (tool: ToolName, parcel: string): string => `${tool} ${parcel.trim().toLowerCase()}`;
