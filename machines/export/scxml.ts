import type { Outline, State, Transition } from "./outline.ts";

function element(
  name: string,
  attributes: Record<string, string | undefined>,
  children: string[] = [],
): string[] {
  const written = Object.entries(attributes).map(([key, value]) =>
    value ? ` ${key}="${escaped(value)}"` : "",
  );
  const opening = `<${name}${written.join("")}`;
  return children.length > 0
    ? [`${opening}>`, ...children.map((line) => `  ${line}`), `</${name}>`]
    : [`${opening}/>`];
}

const escaped = (text: string): string => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const script = (actions: readonly string[]): string[] =>
  actions.length > 0 ? [`<script>${escaped(actions.map((name) => `${name}();`).join(" "))}</script>`] : [];

const transition = ({ event, guard, target, actions }: Transition): string[] =>
  element("transition", { event, cond: guard && `${guard}()`, target }, script(actions));

const bodyOf = ({ entry, exit, transitions }: State): string[] => [
  ...(entry.length > 0 ? element("onentry", {}, script(entry)) : []),
  ...(exit.length > 0 ? element("onexit", {}, script(exit)) : []),
  ...transitions.flatMap(transition),
];

/** `<scxml>` takes no transitions, so a state around the others has those that apply in all. */
export function toScxml(chart: Outline): string {
  const { name, initial } = chart;
  const states = chart.states.flatMap((state) => element("state", { id: state.name }, bodyOf(state)));
  const document = element(
    "scxml",
    {
      xmlns: "http://www.w3.org/2005/07/scxml",
      version: "1.0",
      datamodel: "ecmascript",
      name,
      initial: name,
    },
    element("state", { id: name, initial }, [...bodyOf(chart), ...states]),
  );
  return ['<?xml version="1.0" encoding="UTF-8"?>', ...document].join("\n");
}
