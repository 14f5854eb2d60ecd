// Draws a tool call's chart, with the selected step's calls in their phases.
/** @import { Outline } from "../../machines/export/outline.ts" */
/** @import { View } from "../http/protocol.ts" */
/** @import { Point } from "./diagram.js" */
import { BOX, Diagram } from "./diagram.js";
import { number } from "./format.js";
import { html } from "./ui.js";

/** @type {Record<string, Point>} */
const PLACES = {
  new: [54, 19],
  held: [54, 96],
  starting: [210, 96],
  running: [366, 96],
  stopping: [366, 202],
  over: [210, 202],
  removed: [54, 202],
};

/** A call can end in any phase. Naming each of those arrows would hide the rest, so they are only in the tooltips. */
const isFaint = (/** @type {{ from: string, to: string }} */ { from, to }) =>
  (to === "over" && from !== "stopping") || (to === "removed" && from !== "over");

/** @param {{ chart: Outline, phases: NonNullable<View["work"]>["phases"] | undefined }} props */
export function CallChart({ chart, phases = [] }) {
  const counts = phases.map(({ phase, count }) => `${number(count)} ${phase}`);
  return html`
    <${Diagram} chart=${chart} places=${PLACES} litStates=${phases.map(({ phase }) => phase)} isFaint=${isFaint}
      label=${`A tool call's chart: ${counts.join(", ") || "no calls"}`}>
      ${phases.map(({ phase, count }) => {
        const [x = 0, y = 0] = PLACES[phase] ?? [];
        return html`<g key=${phase} class="badge" data-tone=${phase} transform=${`translate(${x + BOX.width / 2 - 6} ${y - BOX.height / 2})`}>
          <circle r="9" /><text class="count" y="3.5">${count > 99 ? "99+" : count}</text>
        </g>`;
      })}
    <//>
    <dl class="phases">
      ${phases.map(
        ({ phase, count, items }) => html`<div key=${phase} data-tone=${phase}>
          <dt>${phase}</dt>
          <dd>${items.join(", ")}${count > items.length && ` and ${number(count - items.length)} more`}</dd>
        </div>`,
      )}
    </dl>`;
}
