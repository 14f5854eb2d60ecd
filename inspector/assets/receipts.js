/** @import { Control, Receipt } from "../control/controls.ts" */
/** @import { Failure } from "./api.js" */
import { control, pause } from "./api.js";
import { useKept } from "./kept.js";
import { html } from "./ui.js";

/** @typedef {Control extends infer Each ? (Each extends unknown ? Omit<Each, "agent"> : never) : never} Request */
/** @typedef {(request: Request, name: string) => Promise<boolean>} Act `name` is what its receipt calls it. */
/** @typedef {{ id: number, title: string, status: Receipt["status"] | "pending" | "error", text: string }} Shown */

const WORDS = {
  done: "Done.",
  stored: "Stored in the agent's inbox.",
  "no worker": "Stored, but there is no worker. It takes effect when one starts.",
  "under way": "Not finished yet. It may still take effect.",
};
const MOST_SHOWN = 4;

/** A receipt for what went as expected goes by itself. */
const SHOWN_MS = 6000;

let count = 0;
const useReceipts = () => useKept("receipts", /** @type {Shown[]} */ ([]));

/**
 * Its function resolves with whether the request was taken.
 * @param {string} agent
 * @param {string} title
 * @returns {Act}
 */
export function useAct(agent, title) {
  const [, change] = useReceipts();
  return async (request, name) => {
    const id = ++count;
    /** @type {(status: Shown["status"], text: string) => void} */
    const show = (status, text) =>
      change((old) =>
        [...old.filter((each) => each.id !== id), { id, title: `${name} · ${title}`, status, text }].sort(
          (a, b) => a.id - b.id,
        ),
      );
    show("pending", "Sending…");
    try {
      const { status } = await control({ agent: /** @type {Control["agent"]} */ (agent), ...request });
      show(status, WORDS[status]);
      if (status === "done" || status === "stored")
        void pause(SHOWN_MS).then(() => change((old) => old.filter((each) => each.id !== id)));
      return true;
    } catch (thrown) {
      const { status, message } = /** @type {Failure} */ (thrown);
      show("error", status ? message : `The server gave no answer (${message}). It may have taken effect.`);
      return false;
    }
  };
}

export function Receipts() {
  const [receipts, change] = useReceipts();
  return html`<div class="receipts" role="status">
    ${receipts.slice(-MOST_SHOWN).map(
      ({ id, title, status, text }) => html`<div key=${id} class="receipt" data-tone=${status}>
        <b>${title}</b>
        <button type="button" class="quiet" aria-label="Dismiss" onClick=${() => change((old) => old.filter((each) => each.id !== id))}>×</button>
        <p>${text}</p>
      </div>`,
    )}
  </div>`;
}
