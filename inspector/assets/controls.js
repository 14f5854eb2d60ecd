/** @import { Unread } from "../control/unread.ts" */
/** @import { View } from "../http/protocol.ts" */
/** @import { Act } from "./receipts.js" */
import { number, revealed } from "./format.js";
import { useKept } from "./kept.js";
import { html, Tag } from "./ui.js";

/** @typedef {NonNullable<View["work"]>["approvals"]} Waiting */

const STRATEGIES = {
  auto: "The routing rules choose",
  queue: "Read at the next safe point",
  parallel: "Answered at once by a side session",
  preempt: "Read now; the work goes on in the background",
  cancel: "Read now; the work is aborted",
};

const BLANK = { text: "", strategy: /** @type {keyof typeof STRATEGIES} */ ("auto") };

/** @param {{ agent: string, act: Act, onSent: () => void }} props */
export function Composer({ agent, act, onSent }) {
  const [draft, change] = useKept(`draft ${agent}`, BLANK);
  const { text, strategy } = draft;
  /** @param {object} fields */
  const edit = (fields) => change((old) => ({ ...old, ...fields }));
  /** @param {Event} event */
  async function send(event) {
    event.preventDefault();
    if (!text.trim()) return;
    change(() => BLANK);
    if (await act({ action: "send", text, strategy: strategy === "auto" ? undefined : strategy }, "Send"))
      onSent();
    else change((typed) => (typed.text ? { ...typed, text: `${text}\n${typed.text}` } : draft));
  }
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event);
  return html`<form class="composer" onSubmit=${send}>
    <textarea id="message" rows="1" aria-label="Message" placeholder="Message, as the user" value=${text}
      onInput=${(event) => edit({ text: event.target.value })} onKeyDown=${onKeyDown} />
    <div class="strategies" role="radiogroup" aria-label="Strategy">
      ${Object.entries(STRATEGIES).map(
        ([name, meaning]) => html`<label data-tone=${name} title=${meaning}>
          <input type="radio" name="strategy" checked=${name === strategy} onChange=${() => edit({ strategy: name })} />${name}
        </label>`,
      )}
    </div>
    <button class="primary">Send</button>
  </form>`;
}

/** @param {{ agent: string, approvals: Waiting, unread: Unread | undefined, act: Act | false }} props */
export const Approvals = ({ agent, approvals: { count, items }, unread, act }) =>
  count > 0 &&
  html`<div class="approvals">
    ${items.map(
      (call) => html`<${Approval} key=${call.id} agent=${agent} call=${call} act=${act}
        stored=${unread?.decisions.find(({ callId }) => callId === call.id)} />`,
    )}
    ${count > items.length && html`<p class="note">and ${number(count - items.length)} more</p>`}
  </div>`;

/** @param {{ agent: string, call: Waiting["items"][number], stored?: { approved: boolean }, act: Act | false }} props */
function Approval({ agent, call, stored, act }) {
  const [reason, setReason] = useKept(`reason ${agent} ${call.id}`, "");
  // By the second half of a double click, the next call has moved up under the pointer.
  /** @type {(approved: boolean) => (event: MouseEvent) => unknown} */
  const decide = (approved) => (event) =>
    event.detail < 2 &&
    act &&
    act(
      { action: "approve", callId: call.id, approved, reason: (!approved && reason) || undefined },
      `${approved ? "Approve" : "Deny"} ${call.name}`,
    );
  return html`<section class="approval" data-tone="approval" aria-label=${`Approval of ${call.name}`}>
    <div class="asked"><b>${revealed(call.reason ?? "")}</b><pre>${call.name} ${revealed(call.arguments)}</pre></div>
    ${stored && html`<${Tag} tone="no worker">${stored.approved ? "approved" : "denied"}, waits for a worker<//>`}
    ${
      act &&
      html`<input aria-label="Reason for denying" placeholder="Reason, if you deny" maxlength="2000" value=${reason}
          onInput=${(event) => setReason(() => event.target.value)} />
        <button type="button" onClick=${decide(false)}>Deny</button>
        <button type="button" class="primary" onClick=${decide(true)}>Approve</button>`
    }
  </section>`;
}
