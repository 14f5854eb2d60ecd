import { html, useEffect, useRef } from "./ui.js";

/** @type {[keys: string, action: string][]} */
const KEYS = [
  ["/", "Search the agents"],
  ["↑ ↓ Home End", "Move in the tree"],
  ["← →", "Fold and unfold"],
  ["[ ]", "One step back, and forward"],
  ["l", "Back to live"],
  ["m", "Write a message"],
  ["Esc", "Leave a field for the tree"],
  ["?", "This list"],
];

/**
 * Runs `actions[key]` for a key that is pressed outside any text field. No shortcut changes an agent.
 * @param {Record<string, () => unknown>} actions
 */
export function useKeys(actions) {
  const latest = useRef(actions);
  latest.current = actions;
  useEffect(() => {
    /** @param {KeyboardEvent} event */
    function onKey(event) {
      const target = /** @type {Element} */ (event.target);
      const isTyping = target.matches("textarea, input:not([type=range]):not([type=radio])");
      const action = latest.current[event.key];
      const isChord = event.metaKey || (event.ctrlKey && !event.altKey);
      if (!action || isChord || target.closest("dialog") || (isTyping && event.key !== "Escape")) return;
      event.preventDefault();
      action();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}

/** @param {string} id */
export const focus = (id) => document.getElementById(id)?.focus();
export const showKeys = () =>
  /** @type {HTMLDialogElement | null} */ (document.getElementById("keys"))?.showModal();

export const KeyList = () => html`
  <dialog id="keys" aria-label="Keyboard shortcuts">
    <h2>Keyboard</h2>
    <dl>${KEYS.map(([keys, action]) => html`<dt>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</dt><dd>${action}</dd>`)}</dl>
    <button type="button" onClick=${(event) => event.target.closest("dialog")?.close()}>Close</button>
  </dialog>`;
