/** @import { View } from "../http/protocol.ts" */
/** @import { Act } from "./receipts.js" */
import { html, useLayoutEffect, useRef, useState } from "./ui.js";

/** The actions that cannot be undone, and so are confirmed first. */
const DESTRUCTIVE = {
  rewind: [
    "Rewind",
    "It halts, and its model forgets this event and all after it. What its tools have done stays done.",
  ],
  reset: ["Reset", "It halts, and its model forgets the conversation. Metadata, timers and history stay."],
  delete: ["Delete", "It halts, and all its data and its sub-agents are erased."],
};

/** @typedef {{ action: keyof typeof DESTRUCTIVE, points: View["rewindPoints"] }} Asked */

/** @param {{ title: string, parked?: boolean, points: View["rewindPoints"], act: Act }} props */
export function Actions({ title, parked, points, act }) {
  const [asked, setAsked] = useState(/** @type {Asked | undefined} */ (undefined));
  const actions = /** @type {Asked["action"][]} */ (Object.keys(DESTRUCTIVE));
  return html`<div class="actions">
    ${parked && html`<button type="button" class="primary" onClick=${() => act({ action: "resume" }, "Resume")}>Resume</button>`}
    ${actions.map(
      (action) => html`<button type="button" disabled=${action === "rewind" && points.length === 0}
        onClick=${() => setAsked({ action, points })}>${DESTRUCTIVE[action][0]}…</button>`,
    )}
    <button type="button" class="halt" title="Stop this agent's work, and all its sub-agents" onClick=${() => act({ action: "halt" }, "Halt")}>Halt</button>
    ${asked && html`<${Confirmation} ...${asked} title=${title} act=${act} onClose=${() => setAsked(undefined)} />`}
  </div>`;
}

/** @param {Asked & { title: string, act: Act, onClose: () => void }} props */
function Confirmation({ action, points, title, act, onClose }) {
  const [name = "", meaning] = DESTRUCTIVE[action];
  const [before, setBefore] = useState(points[0]?.id ?? "");
  const ref = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => ref.current?.showModal(), []);
  function confirm() {
    ref.current?.close();
    void act(action === "rewind" ? { action, before } : { action }, name);
  }
  return html`<dialog ref=${ref} class="confirmation" aria-label=${name} onClose=${onClose}>
    <h2>${name} ${title}?</h2>
    ${
      action === "rewind" &&
      html`<label>To before
        <select value=${before} onChange=${(event) => setBefore(event.target.value)}>
          ${points.map(({ id, text }) => html`<option value=${id}>${text}</option>`)}
        </select>
      </label>`
    }
    <p>${meaning} This cannot be undone.</p>
    <footer>
      <button type="button" autofocus onClick=${() => ref.current?.close()}>Cancel</button>
      <button type="button" class="primary danger" onClick=${confirm}>${name}</button>
    </footer>
  </dialog>`;
}
