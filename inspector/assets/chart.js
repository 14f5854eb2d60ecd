/** @import { View, Setup } from "../http/protocol.ts" */
/** @import { Point } from "./diagram.js" */
import { CallChart } from "./call-chart.js";
import { Diagram } from "./diagram.js";
import { counted } from "./format.js";
import { html, useState } from "./ui.js";

/** @type {Record<string, Point>} */
const PLACES = { idle: [54, 68], thinking: [210, 68], "tool-running": [366, 68], interrupted: [210, 216] };

/**
 * The card that shows the agent's chart or a tool call's, at the selected step.
 * @param {{ charts: Setup["charts"], view: View }} props
 */
export function Chart({ charts, view: { path = [], work } }) {
  const [shown, setShown] = useState("Agent");
  const [state, previous, before] = path.toReversed();
  const last = `${previous} → ${state}`;
  // An agent only passes through `interrupted`, so the way in is lit with the way out.
  const lit = previous === "interrupted" ? [last, `${before} → ${previous}`] : [last];
  const told = path.slice(-1 - lit.length).join(" → ");
  const total = work?.phases.reduce((sum, { count }) => sum + count, 0);
  const calls = total === undefined ? "not kept for this step" : counted(total, "call");
  return html`<section class="card chart" aria-label="Chart">
    <header>
      <h2>Chart</h2><span id="transition">${shown === "Agent" ? told : calls}</span>
      ${["Agent", "Calls"].map((name) => html`<button type="button" class="quiet" aria-pressed=${name === shown} onClick=${() => setShown(name)}>${name}</button>`)}
    </header>
    ${
      shown === "Agent"
        ? html`<${Diagram} chart=${charts.agent} places=${PLACES} litStates=${[state]} litEdges=${lit} label=${`The agent's chart: ${told}`} />`
        : html`<${CallChart} chart=${charts.call} phases=${work?.phases} />`
    }
  </section>`;
}
