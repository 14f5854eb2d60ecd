import { describeCauses, type Outline, type State } from "./outline.ts";

function configOf(chart: Outline, state: State): object {
  const { entry, exit, transitions } = state;
  // A target that is a sibling needs no prefix, and one that is the root's child needs a dot.
  const prefix = state === chart ? "." : "";
  const describe = (actions: string[]) => describeCauses(chart, actions).join("\n") || undefined;
  const on: Record<string, object[]> = {};
  for (const { event, guard, target, reenter, actions } of transitions) {
    const config = { guard, target: target && prefix + target, reenter, actions: orNone(actions) };
    on[event] = [...(on[event] ?? []), { ...config, description: describe(actions) }];
  }
  return { entry: orNone(entry), exit: orNone(exit), description: describe([...entry, ...exit]), on };
}

const orNone = (names: string[]): string[] | undefined => (names.length > 0 ? names : undefined);

/** A module that Stately's editor imports. It names the guards and actions, and implements none. */
export function toStately(chart: Outline): string {
  const states = Object.fromEntries(chart.states.map((state) => [state.name, configOf(chart, state)]));
  const config = {
    id: chart.name,
    initial: chart.initial,
    ...configOf(chart, chart),
    states,
    meta: { causes: chart.causes },
  };
  return `import { createMachine } from "xstate";\n\nexport const machine = createMachine(${JSON.stringify(config, null, 2)});`;
}
