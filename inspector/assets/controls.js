/** @import { View } from "../http/protocol.ts" */
/** @import { Control } from "../http/routes.ts" */
import { control } from "./api.js";
import { revealed } from "./format.js";
import { html, useState } from "./ui.js";

/** @typedef {Control extends infer Each ? (Each extends unknown ? Omit<Each, "agent"> : never) : never} Request */
/** @typedef {(request: Request) => Promise<boolean>} Act */
/** @typedef {NonNullable<View["work"]>["approvals"]["items"][number]} WaitingCall */

const STRATEGIES = {
  auto: "The routing rules choose",
  queue: "Read at the next safe point",
  parallel: "Answered at once by a side session",
  preempt: "Read now; the work goes on in the background",
  cancel: "Read now; the work is aborted",
};

/**
 * `act` resolves with whether the agent's inbox has taken the request.
 * @param {string} agent
 */
export function useControl(agent) {
  const [problem, setProblem] = useState(/** @type {string | undefined} */ (undefined));
  const [pending, setPending] = useState(/** @type {Request[]} */ ([]));
  /** @type {Act} */
  async function act(request) {
    setProblem(undefined);
    setPending((old) => [...old, request]);
    try {
      await control({ agent, ...request });
      return true;
    } catch (error) {
      setProblem(`Could not ${request.action}: ${/** @type {Error} */ (error).message}`);
      return false;
    } finally {
      setPending((old) => old.filter((each) => each !== request));
    }
  }
  return { act, problem, pending };
}

/** @param {{ act: Act }} props */
export const Halt = ({ act }) => html`
  <button type="button" class="halt" title="Stop this agent's work, and all its sub-agents" onClick=${() => act({ action: "halt" })}>Halt</button>`;

/** @param {{ act: Act, onSent: () => void }} props */
export function Composer({ act, onSent }) {
  const [text, setText] = useState("");
  const [strategy, setStrategy] = useState(/** @type {keyof typeof STRATEGIES} */ ("auto"));
  /** @param {Event} event */
  async function send(event) {
    event.preventDefault();
    if (!text.trim()) return;
    setText("");
    if (await act({ action: "send", text, strategy: strategy === "auto" ? undefined : strategy })) onSent();
    else setText((typed) => typed || text);
  }
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event);
  return html`<form class="composer" onSubmit=${send}>
    <textarea id="message" rows="1" aria-label="Message" placeholder="Send a message as the user" value=${text}
      onInput=${(event) => setText(event.target.value)} onKeyDown=${onKeyDown} />
    <div class="strategies" role="radiogroup" aria-label="Strategy">
      ${Object.entries(STRATEGIES).map(
        ([name, meaning]) => html`<label data-tone=${name} title=${meaning}>
          <input type="radio" name="strategy" checked=${name === strategy} onChange=${() => setStrategy(/** @type {typeof strategy} */ (name))} />${name}
        </label>`,
      )}
    </div>
    <button class="primary">Send</button>
  </form>`;
}

/** @param {{ approvals: WaitingCall[], act: Act | false }} props */
export const Approvals = ({ approvals, act }) =>
  approvals.length > 0 &&
  html`<div class="approvals">${approvals.map((call) => html`<${Approval} key=${call.id} call=${call} act=${act} />`)}</div>`;

/** @param {{ call: WaitingCall, act: Act | false }} props */
function Approval({ call, act }) {
  const [reason, setReason] = useState("");
  // By the second half of a double click, the next call has moved up under the pointer.
  /** @type {(approved: boolean) => (event: MouseEvent) => unknown} */
  const decide = (approved) => (event) =>
    event.detail < 2 &&
    act &&
    act({ action: "approve", callId: call.id, approved, reason: (!approved && reason) || undefined });
  return html`<section class="approval" data-tone="approval" aria-label=${`Approval of ${call.name}`}>
    <div class="asked"><b>${revealed(call.reason ?? "")}</b><pre>${call.name} ${revealed(call.arguments)}</pre></div>
    ${
      act &&
      html`<input aria-label="Reason for denying" placeholder="Reason, if you deny" maxlength="2000" value=${reason}
          onInput=${(event) => setReason(event.target.value)} />
        <button type="button" onClick=${decide(false)}>Deny</button>
        <button type="button" class="primary" onClick=${decide(true)}>Approve</button>`
    }
  </section>`;
}
