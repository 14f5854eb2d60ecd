/** @import { View } from "../http/protocol.ts" */
/** @import { Row } from "../roster/summary.ts" */
/** @import { ComponentChildren } from "preact" */
import { revealed } from "./format.js";
import { html, Tag, useLayoutEffect, useRef, useSize } from "./ui.js";

/** @type {Record<string, string>} */
const TONES = { pending: "idle", background: "placeholder", "task news": "late result" };
/** @param {string | undefined} mark */
const toneOf = (mark) => mark && (mark.startsWith("batch") ? "queue" : (TONES[mark] ?? mark));

/**
 * `row` has what is being written, while the view is live.
 * @param {{ view: View, row?: Row, turnTo: (page: number) => void, children: ComponentChildren }} props
 */
export function Trajectory({ view: { transcript, waiting, work }, row, turnTo, children }) {
  const { messages, page, pages } = transcript;
  // A change of size renders it again, and so keeps the end in view.
  const [ref] = useSize();
  const atEnd = useRef(true);
  useLayoutEffect(() => {
    if (atEnd.current && ref.current) ref.current.scrollTop = ref.current.scrollHeight;
  });
  /** @param {{ target: Element }} event */
  function onScroll({ target }) {
    atEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 24;
  }
  /** @type {(to: number, name: string) => ComponentChildren} */
  const turn = (to, name) =>
    html`<button type="button" class="quiet" disabled=${to < 0 || to >= pages} onClick=${() => turnTo(to)}>${name}</button>`;
  return html`<section class="card trajectory" aria-label="Trajectory">
    <header>
      <h2>Trajectory</h2>
      <span>${work ? "as the model sees it" : "the snapshot's, cut at about this step"}${pages > 1 && ` · page ${pages - page} of ${pages}`}</span>
      ${pages > 1 && html`${turn(page + 1, "Earlier")}${turn(page - 1, "Later")}`}
    </header>
    <ol ref=${ref} tabindex="0" aria-label="Messages" onScroll=${onScroll}>
      ${messages.map((message) => html`<${Message} ...${message} />`)}
      ${page === 0 && row?.state === "thinking" && html`<${Draft} text=${row.draft} />`}
      ${
        page === 0 &&
        waiting.length > 0 &&
        html`<li class="divider">The model reads these at the next safe point</li>
          ${waiting.map((message) => html`<${Message} ...${message} />`)}
          ${work?.queue.items.some(({ state }) => state === "aside") && html`<${Draft} text=${row?.sideDraft} />`}`
      }
    </ol>
    ${children}
  </section>`;
}

/** @param {{ text?: string }} props */
const Draft = ({ text }) =>
  text &&
  html`<li class="draft" data-role="assistant"><span class="role">writing</span><div><p>${text}</p></div></li>`;

/** @param {View["transcript"]["messages"][number]} props */
function Message({ role, text, marks, markers = [], tool, calls = [], clipped }) {
  const parts = [0, ...markers].map((start, index) => {
    const part = text.slice(start, markers[index]);
    return index % 2 ? html`<mark>${part}</mark>` : part;
  });
  const tags = [...marks, ...(clipped ? ["shortened here"] : [])];
  return html`<li data-role=${role} data-tone=${toneOf(marks[0])}>
    <span class="role">${role}</span>
    <div>
      ${(tool || tags.length > 0) && html`<div class="marks">${tool && html`<code>${tool}</code>`}${tags.map((mark) => html`<${Tag} tone=${toneOf(mark)}>${mark}<//>`)}</div>`}
      ${text && html`<p>${parts}</p>`}
      ${calls.map((call) => html`<p class="call"><b>${call.name}</b> ${revealed(call.arguments)}</p>`)}
    </div>
  </li>`;
}
