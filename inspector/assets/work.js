/** @import { View } from "../http/protocol.ts" */
import { date, number, wordsFor } from "./format.js";
import { html, Tag } from "./ui.js";

/** @typedef {NonNullable<View["work"]>} Lists */
/** @typedef {Partial<Lists["calls"]["items"][number] & Lists["timers"]["items"][number]>} Item */

const LISTS = /** @type {const} */ ([
  ["queue", "Queue"],
  ["calls", "Calls"],
  ["tasks", "Tasks"],
  ["timers", "Timers"],
]);

/**
 * `progress` has the calls' newest reports, while the view is live.
 * @param {{ view: View, progress?: Record<string, string>, select: (key: string) => void }} props
 */
export function Work({ view: { work, usage, tokens }, progress = {}, select }) {
  if (!usage) return null;
  // An event or a timer has the id that its sender chose, which may be a call's, or `__proto__`.
  /** @param {string} list */
  const reportsIn = (list) => new Map(list === "calls" || list === "tasks" ? Object.entries(progress) : []);
  const { calls, uncounted } = usage;
  /** @param {number} value */
  const summed = (value) => (!uncounted ? number(value) : uncounted < calls ? `${number(value)}+` : "–");
  const figures = [
    ["model calls", number(calls)],
    ["tokens in", summed(usage.input)],
    ["out", summed(usage.output)],
    ["cached", summed(usage.cached)],
    ["all time", tokens === undefined ? "–" : number(tokens)],
  ];
  return html`<section class="card work" aria-label="Work" tabindex="0">
    ${
      work
        ? LISTS.map(
            ([name, title]) =>
              html`<${List} title=${title} ...${work[name]} reports=${reportsIn(name)} select=${select} />`,
          )
        : html`<p class="note">This step is older than the journal's last snapshot, so its queue, tasks and timers are no
            longer kept. Its state and trajectory are worked out from stored outputs.</p>`
    }
    <dl class="usage" title="Of the steps on the slider, up to this one. The last figure is all the tokens that the agent has used, with an estimate where the server gave no count.">
      ${figures.map(([name, value]) => html`<div class="figure"><dt>${name}</dt><dd>${value}</dd></div>`)}
    </dl>
  </section>`;
}

/** @param {{ title: string, count: number, items: Item[], reports: Map<string, string>, select: (key: string) => void }} props */
const List = ({
  title,
  count,
  items,
  reports,
  select,
}) => html`<div class="list" role="group" aria-label=${title}>
  <h3>${title}${count > 1 && html` <b>${number(count)}</b>`}</h3>
  <ul>
    ${count === 0 && html`<li class="none">none</li>`}
    ${items.map(
      ({ id = "", name, text, state, progress, agent, when }) => html`<li key=${id}>
        <b>${name}</b>
        ${agent ? html`<button type="button" onClick=${() => select(agent)}>${text}</button>` : html`<span title=${text}>${reports.get(id) ?? progress ?? text}</span>`}
        <${Tag} tone=${state}>${state ? wordsFor(state) : typeof when === "number" ? date(when) : when}<//>
      </li>`,
    )}
    ${count > items.length && html`<li><span>and ${number(count - items.length)} more</span></li>`}
  </ul>
</div>`;
