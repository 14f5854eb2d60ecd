import type { Outline, State, Transition } from "./outline.ts";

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

function box(state: State, title: string, lines: readonly string[]): string[] {
  const id = idOf(state.name);
  return [`state "${title}" as ${id}`, ...lines.map((line) => `${id}: ${line}`)];
}

/** With `brief`, it has only the transitions that enter a state, and no actions. */
export function toMermaid(chart: Outline, { brief = false } = {}): string {
  const { states, initial } = chart;
  const lines = [
    ...states.flatMap((state) => box(state, state.name, brief ? [] : innerLines(state))),
    ...(brief ? [] : [...box(chart, "in every state", innerLines(chart)), ...arrows(chart, labelOf)]),
    `[*] --> ${idOf(initial)}`,
    ...states.flatMap((state) => arrows(state, brief ? triggerOf : labelOf)),
  ];
  return ["stateDiagram-v2", ...lines.map((line) => `  ${line}`)].join("\n");
}
