import { describeCauses, type Outline, type State, type Transition } from "./outline.ts";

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

/** What an action causes is a comment, because `<raise>` and `<send>` would say that it always does. */
function script(chart: Outline, actions: readonly string[]): string[] {
  if (actions.length === 0) return [];
  return [
    ...describeCauses(chart, actions).map((line) => `<!-- ${escaped(line)} -->`),
    `<script>${escaped(actions.map((name) => `${name}();`).join(" "))}</script>`,
  ];
}

function transition(chart: Outline, { event, guard, target, actions }: Transition): string[] {
  // SCXML matches an event by its prefix, so `reply` would take `reply.lost` too.
  const isPrefix = [chart, ...chart.states].some(({ transitions }) =>
    transitions.some((other) => other.event.startsWith(`${event}.`)),
  );
  const cond = [isPrefix && `_event.name === '${event}'`, guard && `${guard}()`].filter(Boolean).join(" && ");
  return element("transition", { event, cond, target }, script(chart, actions));
}

const bodyOf = (chart: Outline, { entry, exit, transitions }: State): string[] => [
  ...(entry.length > 0 ? element("onentry", {}, script(chart, entry)) : []),
  ...(exit.length > 0 ? element("onexit", {}, script(chart, exit)) : []),
  ...transitions.flatMap((each) => transition(chart, each)),
];

/** `<scxml>` takes no transitions, so a state around the others has those that apply in all. */
export function toScxml(chart: Outline): string {
  const { name, initial } = chart;
  const states = chart.states.flatMap((state) => element("state", { id: state.name }, bodyOf(chart, state)));
  const document = element(
    "scxml",
    {
      xmlns: "http://www.w3.org/2005/07/scxml",
      version: "1.0",
      datamodel: "ecmascript",
      name,
      initial: name,
    },
    element("state", { id: name, initial }, [...bodyOf(chart, chart), ...states]),
  );
  return ['<?xml version="1.0" encoding="UTF-8"?>', ...document].join("\n");
}
