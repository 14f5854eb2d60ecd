// Draws the chart that the server has read from the running machine. Only the places of its states are ours.
import { classes, html } from "./ui.js";

const [WIDTH, HEIGHT] = [420, 240];
const BOX = { width: 96, height: 34 };
const PLACES = { idle: [54, 68], thinking: [210, 68], "tool-running": [366, 68], interrupted: [210, 216] };

/** Any other state stands along the bottom. */
const placeOf = (name, index) => PLACES[name] ?? [54 + 312 * (index % 2), 216];

/** One arrow for each pair of states, with the events that take it. */
function edgesOf({ states }) {
  const edges = new Map();
  for (const { name: from, transitions } of states) {
    for (const { event, target: to } of transitions.filter(({ target }) => target)) {
      const id = `${from} → ${to}`;
      edges.set(id, { id, from, to, events: [...new Set([...(edges.get(id)?.events ?? []), event])] });
    }
  }
  return [...edges.values()];
}

/** Where a line from a box's centre towards a point leaves the box. */
function border([x, y], [towardsX, towardsY]) {
  const [dx, dy] = [towardsX - x, towardsY - y];
  const scale = Math.min((BOX.width / 2 + 3) / Math.abs(dx), (BOX.height / 2 + 3) / Math.abs(dy));
  return [x + dx * scale, y + dy * scale];
}

/** Each arrow bends to its own left, so that two between the same states stay apart. */
function curve(from, to) {
  const [[x, y], [toX, toY]] = [from, to];
  if (from === to) {
    const top = y - BOX.height / 2 - 3;
    return {
      d: `M${x - 14} ${top}C${x - 26} ${top - 34} ${x + 26} ${top - 34} ${x + 14} ${top}`,
      label: [x, top - 32],
    };
  }
  const length = Math.hypot(toX - x, toY - y);
  const aside = (by) => [
    (x + toX) / 2 + ((toY - y) / length) * by,
    (y + toY) / 2 - ((toX - x) / length) * by,
  ];
  const bend = aside(24);
  // The label lies along the arrow, and is never upside down.
  const angle = Math.abs(toY - y) < 40 ? 0 : (Math.atan((toY - y) / (toX - x)) * 180) / Math.PI;
  return { d: `M${border(from, bend)}Q${bend} ${border(to, bend)}`, label: aside(angle ? 22 : 28), angle };
}

export function Chart({ chart, path }) {
  const places = new Map(chart.states.map(({ name }, index) => [name, placeOf(name, index)]));
  const [state, previous, before] = path.toReversed();
  const last = `${previous} → ${state}`;
  // An agent only passes through `interrupted`, so the way in is lit with the way out.
  const lit = previous === "interrupted" ? [last, `${before} → ${previous}`] : [last];
  const told = path.slice(-1 - lit.length).join(" → ");
  return html`<section class="card chart" aria-label="Chart">
    <header><h2>Chart</h2><span id="transition">${told}</span></header>
    <svg viewBox=${`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label=${`The agent's chart: ${told}`}>
      <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">
        <path class="arrowhead" d="M0 .5 8 4 0 7.5z" />
      </marker>
      ${edgesOf(chart).map(({ id, from, to, events }) => {
        const { d, label, angle = 0 } = curve(places.get(from), places.get(to));
        return html`<g key=${id} class=${classes("edge", lit.includes(id) && "lit")} data-edge=${id} data-tone=${to}>
          <title>${id}: ${events.join(", ")}</title>
          <path d=${d} marker-end="url(#arrow)" />
          <text transform=${`translate(${label}) rotate(${angle})`} y="3">${events[0]}${events.length > 1 && ` +${events.length - 1}`}</text>
        </g>`;
      })}
      ${[...places].map(
        ([
          name,
          [x, y],
        ]) => html`<g key=${name} class=${classes("state", name === state && "lit")} data-tone=${name}>
          <rect x=${x - BOX.width / 2} y=${y - BOX.height / 2} ...${BOX} rx="10" />
          <text class="name" x=${x} y=${y + 4.5}>${name}</text>
        </g>`,
      )}
    </svg>
  </section>`;
}
