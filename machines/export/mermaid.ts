import { describeCauses, type Outline, type State, type Transition } from "./outline.ts";

/** Mermaid cannot parse an id with a hyphen. */
const idOf = (name: string): string => name.replace(/\W/g, "_");

const triggerOf = ({ event, guard }: Transition): string => (guard ? `${event} [${guard}]` : event);

const withActions = (trigger: string, actions: readonly string[]): string =>
  actions.length > 0 ? `${trigger} / ${actions.join(", ")}` : trigger;

const labelOf = (transition: Transition): string => withActions(triggerOf(transition), transition.actions);

/** Mermaid draws only one loop on a state, and lays parallel arrows badly, so those with one target share an arrow. */
function arrows({ name, transitions }: State, label: (transition: Transition) => string): string[] {
  const targets = new Set(transitions.flatMap(({ target }) => target ?? []));
  return [...targets].map((target) => {
    const labels = transitions.filter((each) => each.target === target).map(label);
    return `${idOf(name)} --> ${idOf(target)}: ${labels.join("<br>")}`;
  });
}

/** As in UML, what happens without a change of state is written in the state. */
const innerLines = ({ entry, exit, transitions }: State): string[] => [
  ...(entry.length > 0 ? [withActions("entry", entry)] : []),
  ...(exit.length > 0 ? [withActions("exit", exit)] : []),
  ...transitions.filter(({ target }) => !target).map(labelOf),
];

function box(name: string, title: string, lines: readonly string[]): string[] {
  const id = idOf(name);
  return [`state "${title}" as ${id}`, ...lines.map((line) => `${id}: ${line}`)];
}

/**
 * An event that leads to one state from all the others, as `cancel` does, takes the chart there whenever an action
 * raises it. These arrows show that, though the action's own transition has another target or none.
 */
function raisedArrows(chart: Outline, from: State): string[] {
  const actionsOf = ({ entry, exit, transitions }: State) => [
    ...entry,
    ...exit,
    ...transitions.flatMap(({ actions }) => actions),
  ];
  const inherited = from === chart ? [] : actionsOf(chart);
  const own = [...new Set(actionsOf(from))].filter((action) => !inherited.includes(action));
  return chart.states.flatMap((to) => {
    const leadsThere = (raised: string): boolean =>
      chart.states.every(
        (state) =>
          state === to ||
          state.transitions.some(({ event, target }) => event === raised && target === to.name),
      );
    const labels = own.flatMap((action) =>
      (chart.causes[action]?.raises ?? []).filter(leadsThere).map((event) => `${action} raises ${event}`),
    );
    return from !== to && labels.length > 0
      ? `${idOf(from.name)} --> ${idOf(to.name)}: ${labels.join("<br>")}`
      : [];
  });
}

/** With `brief`, it has only the ways into each state. */
export function toMermaid(chart: Outline, { brief = false } = {}): string {
  const { states, initial } = chart;
  const all = [...states, chart];
  const causes = brief ? [] : describeCauses(chart, Object.keys(chart.causes), " → ");
  const lines = [
    ...all.flatMap((state) =>
      box(state.name, state === chart ? "in every state" : state.name, brief ? [] : innerLines(state)),
    ),
    ...(causes.length > 0 ? box("causes", "what each action may cause", causes) : []),
    `[*] --> ${idOf(initial)}`,
    ...all.flatMap((state) => [...arrows(state, brief ? triggerOf : labelOf), ...raisedArrows(chart, state)]),
  ];
  return ["stateDiagram-v2", ...lines.map((line) => `  ${line}`)].join("\n");
}
