/** @import { Setup } from "../http/protocol.ts" */
/** @import { Roster } from "./live.js" */
/** @import { GoTo } from "./slider.js" */
import { Chart } from "./chart.js";
import { Approvals, Composer, Halt, useControl } from "./controls.js";
import { ancestorsOf, statusOf } from "./forest.js";
import { titleOf } from "./format.js";
import { focus, useKeys } from "./keys.js";
import { useView } from "./live.js";
import { Slider } from "./slider.js";
import { Timeline } from "./timeline.js";
import { Trajectory } from "./trajectory.js";
import { html, Tag, useState } from "./ui.js";
import { Work } from "./work.js";

/**
 * The selected agent: live, or at the step that the slider has pinned.
 * @param {{ agent: string, roster: Roster & { setup: Setup }, select: (key: string) => void }} props
 */
export function Agent({ agent, roster: { rows, setup, generation, problem: outage }, select }) {
  const [{ step, page }, setPlace] = useState(/** @type {{ step?: number, page?: number }} */ ({}));
  const [width, setWidth] = useState(60);
  const row = rows.get(agent);
  const isLive = step === undefined;
  // A pinned step does not change, but its agent may be deleted.
  const revision = isLive ? row?.revision : rows.has(agent);
  const { view, error } = useView({ agent, step, page, width }, [generation, revision]);
  const { act, problem, pending } = useControl(agent);

  /** @type {GoTo} */
  const goTo = (wanted) =>
    setPlace(view && wanted !== undefined && wanted < view.total - 1 ? { step: Math.max(wanted, 0) } : {});
  /** @param {number} by */
  const move = (by) => view && goTo((step ?? view.step) + by);
  /** @param {number} wanted */
  const turnTo = (wanted) => setPlace({ step, page: wanted });
  useKeys({ "[": () => move(-1), "]": () => move(1), l: () => goTo(), m: () => focus("message") });

  const exists = view !== undefined && view.total > 0;
  const canAct = exists && !setup.readOnly;
  return html`<main class="agent">
    <div class="title">
      <div>
        <p class="crumbs">
          ${ancestorsOf(rows, agent).map((each) => html`<button type="button" onClick=${() => select(each.key)}>${titleOf(each)}</button>`)}
          <span>${row?.kind}${row?.task && ` · ${row.name}`}</span>
        </p>
        <h1>${row ? titleOf(row) : agent}</h1>
      </div>
      ${row && html`<${Tag}>${statusOf(row)}<//>`}
      <span class="spacer" />
      ${setup.readOnly && html`<${Tag}>read-only<//>`}
      ${canAct && html`<${Halt} act=${act} />`}
    </div>
    ${(problem || error?.status) && html`<p class="problem" role="alert" data-tone="error">${problem ?? error?.message}</p>`}
    ${outage && pending.length > 0 && html`<p class="problem" role="status" data-tone="approval">Waiting for the bus to ${pending.map(({ action }) => action).join(", ")}…</p>`}
    ${!view && !error && html`<p class="note">Reading its journal…</p>`}
    ${view && !exists && html`<p class="note">This agent has had no event, or has been deleted.</p>`}
    ${
      exists &&
      html`
      ${isLive && view.work && html`<${Approvals} approvals=${view.work.approvals.items} act=${canAct && act} />`}
      <${Timeline} view=${view} isLive=${isLive} width=${width} setWidth=${setWidth} goTo=${goTo}>
        <${Slider} view=${view} step=${step} goTo=${goTo} />
      <//>
      <div class="lower">
        <div class="column">
          <${Chart} charts=${setup.charts} view=${view} />
          <${Work} view=${view} select=${select} />
        </div>
        <${Trajectory} view=${view} draft=${isLive && row?.state === "thinking" && row.doing}
          turnTo=${turnTo}>
          ${canAct && html`<${Composer} act=${act} onSent=${() => goTo()} />`}
        <//>
      </div>`
    }
  </main>`;
}
