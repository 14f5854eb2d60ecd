/** @import { Row } from "../roster/summary.ts" */
/** @import { Roster } from "./live.js" */
import { Agent } from "./agent.js";
import { linkedAgent, linkTo, takeToken } from "./api.js";
import { outline } from "./forest.js";
import { counted, number } from "./format.js";
import { focus, KeyList, showKeys, useKeys } from "./keys.js";
import { useRoster } from "./live.js";
import { Tree } from "./tree.js";
import { html, render, useEffect, useState } from "./ui.js";

function App() {
  const [roster, dismiss] = useRoster();
  const [selected, setSelected] = useState(linkedAgent);
  const { rows, setup, lost, listing } = roster;
  /** @param {string} key */
  function select(key) {
    linkTo(key);
    setSelected(key);
  }
  useKeys({ "/": () => focus("search"), Escape: () => focus("tree"), "?": showKeys });
  useEffect(() => {
    if (selected) return;
    // Until it has been read, the top row may yet turn out to be a sub-agent.
    const top = outline(rows)[0]?.row;
    if (top?.state || top?.problem) select(top.key);
  }, [selected, rows]);
  useEffect(() => {
    addEventListener("hashchange", () => (takeToken() ? location.reload() : setSelected(linkedAgent())));
  }, []);

  if (lost?.status === 401) {
    return html`<main class="empty" role="alert">
      <h1>This page needs its token</h1>
      <p>Open the whole link that the inspector printed. It ends in <code>#token=…</code></p>
    </main>`;
  }
  return html`
    <${Header} roster=${roster} />
    <${Banners} roster=${roster} dismiss=${dismiss} />
    <${Tree} rows=${rows} partial=${roster.partial} selected=${selected} select=${select} />
    ${
      selected && setup
        ? html`<${Agent} key=${selected} agent=${selected} roster=${roster} select=${select} />`
        : html`<main class="empty">
            <h1>${listing || rows.size > 0 ? "Looking for agents…" : "No agents yet"}</h1>
            <p>An agent appears here as soon as it is sent an event.</p>
          </main>`
    }
    <${KeyList} />`;
}

/** @param {{ roster: Roster }} props */
function Header({ roster: { rows, lost, problem, setup } }) {
  const all = [...rows.values()];
  /** @type {[tone: string, name: string, rows: Row[]][]} */
  const counts = [
    ["thinking", "thinking", all.filter(({ state }) => state === "thinking")],
    [
      "tool-running",
      "running tools",
      all.filter(({ state, approvals }) => state === "tool-running" && !approvals),
    ],
    ["approval", "to approve", all.filter(({ approvals }) => approvals)],
  ];
  const link = lost || problem ? "offline" : setup ? "connected" : "connecting";
  return html`<header class="top">
    <span class="brand"><img src="icon.svg" alt="" width="22" height="22" /><b>Safepoint</b> Inspector</span>
    <span class="counts">
      <span id="total">${counted(rows.size, "agent")}</span>
      ${counts.map(([tone, name, { length }]) => html`<span data-tone=${tone}><i class="dot" /><b>${number(length)}</b> ${name}</span>`)}
    </span>
    <span class="link" data-tone=${link}><i class="dot" />${link}</span>
    <button type="button" class="quiet" aria-label="Keyboard shortcuts" onClick=${showKeys}>?</button>
  </header>`;
}

/** @param {{ roster: Roster, dismiss: () => void }} props */
function Banners({ roster: { lost, problem, skipped }, dismiss }) {
  const trouble = lost
    ? `The inspector's server cannot be reached (${lost.message}). Trying again…`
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

takeToken();
render(html`<${App} />`, document.body);
