/** @import { View } from "../http/protocol.ts" */
/** @import { GoTo } from "./view.js" */
import { number, preciseClock } from "./format.js";
import { html, Tag } from "./ui.js";

const MODES = { live: "Live", offline: "Offline", "no worker": "No worker", pinned: "Go live" };

const EXACT = "This step is a journal entry: the state, queue, tasks and trajectory are as they were stored.";
const REBUILT =
  "This step is older than the journal's snapshot. Its state and trajectory are worked out from stored outputs.";

/**
 * A `stall` is why the newest step may not be the present.
 * @param {{ view: View, step: number | undefined, stall?: "offline" | "no worker", goTo: GoTo }} props
 */
export function Slider({ view: { total, firstExact, at = 0, facts = [], ...view }, step, stall, goTo }) {
  const value = step ?? total - 1;
  const mode = step === undefined ? (stall ?? "live") : "pinned";
  const isExact = view.step >= firstExact;
  const place = `${number(view.step + 1)} / ${number(total)}`;
  return html`<div class="slider">
    <button type="button" class="live" data-tone=${mode} onClick=${() => goTo()}><i class="dot" />${MODES[mode]}</button>
    <input type="range" aria-label="Step" min="0" max=${total - 1} value=${value} aria-valuetext=${`${place}: ${facts.join(", ")}`}
      style=${{ "--exact": `${(100 * firstExact) / Math.max(total - 1, 1)}%` }} onInput=${(event) => goTo(event.target.valueAsNumber)} />
    <span class="place"><b id="place">${place}</b> ${preciseClock(at)}</span>
    <span id="fidelity" title=${isExact ? EXACT : REBUILT}><${Tag}>${isExact ? "exact" : "rebuilt"}<//></span>
  </div>`;
}
