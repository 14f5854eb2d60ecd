import type { Outline, State } from "./outline.ts";

/** `prefix` makes a state's name into a target: siblings need none, and the root's children need a dot. */
function configOf({ entry, exit, transitions }: State, prefix: string): object {
  const on: Record<string, object[]> = {};
  for (const { event, guard, target, reenter, actions } of transitions) {
    const config = { guard, target: target && prefix + target, reenter, actions: orNone(actions) };
    on[event] = [...(on[event] ?? []), config];
  }
  return { entry: orNone(entry), exit: orNone(exit), on };
}

const orNone = (names: string[]): string[] | undefined => (names.length > 0 ? names : undefined);

/** A module that Stately's editor imports. It names the guards and actions, and implements none. */
export function toStately(chart: Outline): string {
  const states = Object.fromEntries(chart.states.map((state) => [state.name, configOf(state, "")]));
  const config = { id: chart.name, initial: chart.initial, ...configOf(chart, "."), states };
  return `import { createMachine } from "xstate";\n\nexport const machine = createMachine(${JSON.stringify(config, null, 2)});`;
}
