import type { Plot, Scenario, ScenarioKit } from "../../episodes/scenario.ts";
import { DOCK_INSTRUCTIONS, Dock } from "../dock.ts";

/** The time that a budget allows for the model's own calls, beyond the waits that the world imposes. */
export const THINKING_MS = 60_000;

type Story = Omit<Plot, "instructions"> & Required<Pick<Plot, "goal" | "budget">> & { rule?: string };

/** A model that puts off its task until the events have come never meets the difficulty, so it misses the goal. */
export const atDock = (name: string, tell: (kit: ScenarioKit, dock: Dock) => Story): Scenario => ({
  name,
  build(kit) {
    const { rule = "", goal, ...plot } = tell(kit, new Dock(kit));
    const instructions = `${DOCK_INSTRUCTIONS} ${rule}`;
    return { ...plot, instructions, goal: (ending) => !ending.stalled && goal(ending) };
  },
});
