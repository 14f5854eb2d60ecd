/** @import { Unread } from "../control/unread.ts" */
/** @import { Setup, View } from "../http/protocol.ts" */
/** @import { Roster } from "./live.js" */
/** @import { GoTo } from "./view.js" */
import { Actions } from "./actions.js";
import { Chart } from "./chart.js";
import { Approvals, Composer } from "./controls.js";
import { ancestorsOf } from "./forest.js";
import { counted, number, preciseClock, titleOf, wordsFor } from "./format.js";
import { focus, useKeys } from "./keys.js";
import { useAct } from "./receipts.js";
import { Slider } from "./slider.js";
import { Timeline } from "./timeline.js";
import { Trajectory } from "./trajectory.js";
import { classes, html, Tag, useState } from "./ui.js";
import { useUnread, useView } from "./view.js";
import { Work } from "./work.js";

/**
 * The selected agent: live, or at the step that the slider has pinned.
 * @param {{ agent: string, roster: Roster & { setup: Setup }, select: (key: string) => void }} props
 */
export function Agent({ agent, roster: { rows, setup, generation, problem, lost }, select }) {
  const [width, setWidth] = useState(60);
  const row = rows.get(agent);
  const title = row ? titleOf(row) : agent;
  const { view, error, step, isPast, goTo, move, turnTo } = useView(agent, width, [
    generation,
    row?.revision,
  ]);
  const unread = useUnread(agent, row?.unserved === true);
  const act = useAct(agent, title);
  useKeys({ "[": () => move(-1), "]": () => move(1), l: () => goTo(), m: () => focus("message") });

  const exists = view !== undefined && view.total > 0;
  const showsPast = exists && isPast;
  const present = showsPast ? undefined : row;
  const status = showsPast ? view.status : row?.status;
  // A reset or a delete is the remedy for a journal that cannot be read.
  const canAct = (exists || row?.problem !== undefined) && !setup.readOnly;
  const stall = lost || problem ? "offline" : row?.unserved ? "no worker" : undefined;
  return html`<main class=${classes("agent", showsPast && "past")}>
    <div class="title">
      <div class="name">
        <p class="crumbs">
          ${ancestorsOf(rows, agent).map((each) => html`<button type="button" onClick=${() => select(each.key)}>${titleOf(each)}</button>`)}
          <span>${row?.kind}${row?.task && ` · ${row.name}`}</span>
        </p>
        <div>
          <h1>${title}</h1>
          ${status && html`<span id="status"><${Tag} tone=${status}>${wordsFor(status)}<//></span>`}
          ${showsPast && html`<${PastLabel} view=${view} goTo=${goTo} />`}
        </div>
      </div>
      ${setup.readOnly && html`<${Tag}>read-only<//>`}
      ${canAct && html`<${Actions} title=${title} parked=${row?.parked} points=${view?.rewindPoints ?? []} act=${act} />`}
    </div>
    ${error?.status && html`<p class="problem" role="alert" data-tone="error">${error.message}</p>`}
    ${row?.unserved && html`<${NoWorker} kind=${row.kind} unread=${unread} />`}
    ${!view && !error && html`<p class="note">Reading its journal…</p>`}
    ${view && !exists && html`<p class="note">This agent has had no event, or has been deleted.</p>`}
    ${
      exists &&
      html`
      ${!isPast && view.work && html`<${Approvals} agent=${agent} approvals=${view.work.approvals} unread=${unread} act=${canAct && act} />`}
      <${Timeline} view=${view} isLive=${!isPast} width=${width} setWidth=${setWidth} goTo=${goTo}>
        <${Slider} view=${view} step=${step} stall=${stall} goTo=${goTo} />
      <//>
      <div class="lower">
        <div class="column">
          <${Work} view=${view} progress=${present?.progress} select=${select} />
          <${Chart} charts=${setup.charts} view=${view} />
        </div>
        <${Trajectory} view=${view} row=${present} turnTo=${turnTo}>
          ${canAct && html`<${Composer} agent=${agent} act=${act} onSent=${() => goTo()} />`}
        <//>
      </div>`
    }
  </main>`;
}

/** @param {{ view: View, goTo: GoTo }} props */
const PastLabel = ({ view: { step, total, at = 0, isGone }, goTo }) => html`
  <button type="button" id="past" title="Back to live" data-tone="past" onClick=${() => goTo()}>
    ${isGone ? "That step is no longer kept. This is" : "In the past:"} step ${number(step + 1)} of ${number(total)}, ${preciseClock(at)}
  </button>`;

/** @param {{ kind: string, unread: Unread | undefined }} props */
function NoWorker({ kind, unread }) {
  const { events = 0, decisions = [], more = false } = unread ?? {};
  const waiting = [
    events && counted(events, "event"),
    decisions.length && counted(decisions.length, "decision"),
  ]
    .filter(Boolean)
    .join(" and ");
  return html`<p class="problem" role="alert" data-tone="no worker">
    No worker serves “${kind}”. Nothing happens until one starts.${waiting && ` Unread: ${more ? "at least " : ""}${waiting}.`}
  </p>`;
}
