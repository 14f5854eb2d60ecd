import { giveToken, storedToken, takeToken, useSelection } from "./address.js";
import { Agent } from "./agent.js";
import { outline } from "./forest.js";
import { Banners, Header } from "./header.js";
import { focus, KeyList, showKeys, useKeys } from "./keys.js";
import { useRoster } from "./live.js";
import { Receipts } from "./receipts.js";
import { Tree } from "./tree.js";
import { html, render, useEffect, useState } from "./ui.js";

function App() {
  const [roster, dismiss] = useRoster();
  const [selected, select] = useSelection();
  const { rows, setup, lost, listing } = roster;
  useKeys({ "/": () => focus("search"), Escape: () => focus("tree"), "?": showKeys });
  useEffect(() => {
    if (selected) return;
    // Until it has been read, the top row may yet turn out to be a sub-agent.
    const top = outline(rows)[0]?.row;
    if (top?.state || top?.problem) select(top.key, { replace: true });
  }, [selected, rows]);

  if (lost?.status === 401) return html`<${TokenForm} />`;
  return html`
    <${Header} roster=${roster} selected=${selected} />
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
    <${Receipts} />
    <${KeyList} />`;
}

function TokenForm() {
  const [typed, setTyped] = useState("");
  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    giveToken(typed);
  }
  return html`<main class="empty" role="alert">
    <h1>This page needs its token</h1>
    <p>${storedToken() && "The server has refused this tab's token. "}Paste the link that the inspector printed, or its token.</p>
    <form onSubmit=${onSubmit}>
      <input type="password" aria-label="Token" autocomplete="off" required value=${typed} onInput=${(event) => setTyped(event.target.value)} />
      <button class="primary">Open</button>
    </form>
  </main>`;
}

takeToken();
render(html`<${App} />`, document.body);
