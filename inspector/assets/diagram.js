// Draws a chart that the server has read from the running machine. The caller only says where its states stand.
/** @import { Outline } from "../../machines/export/outline.ts" */
/** @import { ComponentChildren } from "preact" */
import { classes, html } from "./ui.js";

/** @typedef {[x: number, y: number]} Point */
/** @typedef {{ id: string, from: string, to: string, events: string[] }} Edge */

const [WIDTH, HEIGHT] = [420, 240];
export const BOX = { width: 96, height: 34 };

/**
 * One arrow for each pair of states, with the events that take it.
 * @param {Outline} chart
 */
function edgesOf({ states }) {
  /** @type {Map<string, Edge>} */
  const edges = new Map();
  for (const { name: from, transitions } of states) {
    for (const { event, target: to } of transitions) {
      if (!to) continue;
      const id = `${from} → ${to}`;
      edges.set(id, { id, from, to, events: [...new Set([...(edges.get(id)?.events ?? []), event])] });
    }
  }
  return [...edges.values()];
}

/**
 * Where a line from a box's centre towards a point leaves the box.
 * @param {Point} centre
 * @param {Point} towards
 */
function border([x, y], [towardsX, towardsY]) {
  const [dx, dy] = [towardsX - x, towardsY - y];
  const scale = Math.min((BOX.width / 2 + 3) / Math.abs(dx), (BOX.height / 2 + 3) / Math.abs(dy));
  return [x + dx * scale, y + dy * scale];
}

/**
 * Each arrow bends to its own left, so that two between the same states stay apart.
 * @param {Point} from
 * @param {Point} to
 * @param {Point[]} places
 */
function curve(from, to, places) {
  const [[x, y], [toX, toY]] = [from, to];
  if (x === toX && y === toY) {
    const top = y - BOX.height / 2 - 3;
    return {
      d: `M${x - 14} ${top}C${x - 26} ${top - 34} ${x + 26} ${top - 34} ${x + 14} ${top}`,
      label: [x, top - 32],
    };
  }
  const length = Math.hypot(toX - x, toY - y);
  /** @type {(by: number) => Point} */
  const aside = (by) => [
    (x + toX) / 2 + ((toY - y) / length) * by,
    (y + toY) / 2 - ((toX - x) / length) * by,
  ];
  // It bends further if a state stands halfway.
  const clearance = places.some((place) => `${place}` === `${aside(0)}`) ? 34 : 0;
  const bend = aside(24 + 2 * clearance);
  // The label lies along the arrow, and is never upside down. Beside a short arrow it stays level.
  const isShort = length < 100;
  const angle = isShort || Math.abs(toY - y) < 40 ? 0 : (Math.atan((toY - y) / (toX - x)) * 180) / Math.PI;
  return {
    d: `M${border(from, bend)}Q${bend} ${border(to, bend)}`,
    label: aside((isShort ? 46 : angle ? 22 : 28) + clearance / 2),
    angle,
  };
}

/**
 * @param {object} props
 * @param {Outline} props.chart
 * @param {Record<string, Point>} props.places
 * @param {string} props.label
 * @param {string[]} props.litStates
 * @param {string[]} [props.litEdges]
 * @param {(edge: Edge) => boolean} [props.isFaint]
 * @param {ComponentChildren} [props.children]
 */
export function Diagram({ chart, places, label, litStates, litEdges = [], isFaint, children }) {
  /** @type {(name: string) => Point} */
  const placeOf = (name) => places[name] ?? [54, 216];
  return html`<svg viewBox=${`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label=${label}>
    <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">
      <path class="arrowhead" d="M0 .5 8 4 0 7.5z" />
    </marker>
    ${edgesOf(chart).map((edge) => {
      const { id, from, to, events } = edge;
      const { d, label, angle = 0 } = curve(placeOf(from), placeOf(to), Object.values(places));
      const faint = isFaint?.(edge);
      return html`<g key=${id} class=${classes("edge", litEdges.includes(id) && "lit", faint && "faint")} data-edge=${id} data-tone=${to}>
        <title>${id}: ${events.join(", ")}</title>
        <path d=${d} marker-end="url(#arrow)" />
        ${!faint && html`<text transform=${`translate(${label}) rotate(${angle})`} y="3">${events[0]}${events.length > 1 && ` +${events.length - 1}`}</text>`}
      </g>`;
    })}
    ${chart.states.map(({ name }) => {
      const [x, y] = placeOf(name);
      return html`<g key=${name} class=${classes("state", litStates.includes(name) && "lit")} data-tone=${name}>
        <rect x=${x - BOX.width / 2} y=${y - BOX.height / 2} ...${BOX} rx="10" />
        <text class="name" x=${x} y=${y + 4.5}>${name}</text>
      </g>`;
    })}
    ${children}
  </svg>`;
}
