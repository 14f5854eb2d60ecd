import { defineScenario, type Scenario } from "../../simulator/episodes/scenario.ts";
import { CommandError } from "../failure.ts";
import { exportsOf } from "../module.ts";

const isScenario = (value: unknown): value is Scenario =>
  typeof value === "object" && value !== null && "name" in value && "build" in value;

/** The scenarios that a user's module exports, alone or in arrays. */
export async function loadScenarios(file: string): Promise<Scenario[]> {
  const scenarios = [...new Set((await exportsOf(file)).flat().filter(isScenario))].map(defineScenario);
  if (scenarios.length === 0) {
    const remedy = "Export one: export default defineScenario({ name, build })";
    throw new CommandError("bad_module", `${file} exports no scenarios. ${remedy}`);
  }
  const twin = scenarios.find(({ name }, index) => scenarios.findIndex((each) => each.name === name) < index);
  if (twin)
    throw new CommandError("bad_module", `${file} exports two scenarios named ${twin.name}. Rename one.`);
  return scenarios;
}
