/** @import { Row } from "../roster/summary.ts" */
/** @import { Roster } from "./live.js" */
import { linkTo } from "./address.js";
import { counted, number } from "./format.js";
import { showKeys } from "./keys.js";
import { html } from "./ui.js";

/** @type {{ tone: string, name: string, of: (row: Row) => number | boolean | undefined, always?: true }[]} */
const COUNTS = [
  {
    tone: "thinking",
    name: "thinking",
    of: (row) => !row.unserved && row.state === "thinking",
    always: true,
  },
  { tone: "tool-running", name: "running", of: (row) => !row.unserved && row.running, always: true },
  { tone: "approval", name: "to approve", of: (row) => row.approvals, always: true },
  { tone: "failed", name: "failed", of: (row) => row.status === "failed" },
  { tone: "parked", name: "parked", of: (row) => row.parked },
  { tone: "no worker", name: "with no worker", of: (row) => row.unserved },
];

/** @param {{ roster: Roster, selected?: string }} props */
export function Header({ roster: { rows, lost, problem, setup }, selected }) {
  const all = [...rows.values()];
  const link = lost || problem ? "offline" : setup ? "connected" : "connecting";
  return html`<header class="top">
    <span class="brand"><img src="icon.svg" alt="" width="22" height="22" /><b>Safepoint</b> Inspector</span>
    <span class="counts">
      <span id="total">${counted(rows.size, "agent")}</span>
      ${COUNTS.map((count) => html`<${Count} ...${count} rows=${all} selected=${selected} />`)}
    </span>
    <span class="link" data-tone=${link}><i class="dot" />${link}</span>
    <button type="button" class="quiet" aria-label="Keyboard shortcuts" onClick=${showKeys}>?</button>
  </header>`;
}

/**
 * It links to the next of the agents that it counts, so that clicks go through them all.
 * @param {typeof COUNTS[number] & { rows: Row[], selected?: string }} props
 */
function Count({ tone, name, of, always, rows, selected = "" }) {
  const found = rows.filter(of);
  const keys = found.map(({ key }) => key).sort();
  const next = keys.find((key) => key > selected) ?? keys[0];
  const sum = found.reduce((total, row) => total + Number(of(row)), 0);
  const words = html`<i class="dot" /><b>${number(sum)}</b> ${name}`;
  return next
    ? html`<a data-tone=${tone} href=${linkTo(next)}>${words}</a>`
    : always && html`<span data-tone=${tone}>${words}</span>`;
}

/** @param {{ roster: Roster, dismiss: () => void }} props */
export function Banners({ roster: { lost, problem, skipped }, dismiss }) {
  const trouble = lost
    ? `The inspector's server cannot be reached (${lost.message}). This is what it last said. Trying again…`
    : problem;
  return html`<div class="banners">
    ${trouble && html`<p role="alert" data-tone="error">${trouble}</p>`}
    ${
      skipped &&
      html`<p role="alert" data-tone="approval">
        This tab fell ${skipped.missed > 0 && `${counted(skipped.missed, "change")} `}behind, and has skipped to the present.
        <button type="button" onClick=${dismiss}>Dismiss</button>
      </p>`
    }
  </div>`;
}
