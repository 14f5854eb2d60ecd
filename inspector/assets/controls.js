import { control } from "./api.js";
import { revealed } from "./format.js";
import { html, useState } from "./ui.js";

const STRATEGIES = {
  auto: "The routing rules choose",
  queue: "Read at the next safe point",
  parallel: "Answered at once by a side session",
  preempt: "Read now; the work goes on in the background",
  cancel: "Read now; the work is aborted",
};

/** `act` resolves with whether the agent's inbox has taken the request. */
export function useControl(agent) {
  const [problem, setProblem] = useState();
  const [pending, setPending] = useState([]);
  async function act(request) {
    setProblem(undefined);
    setPending((old) => [...old, request]);
    try {
      await control({ agent, ...request });
      return true;
    } catch (error) {
      setProblem(`Could not ${request.action}: ${error.message}`);
      return false;
    } finally {
      setPending((old) => old.filter((each) => each !== request));
    }
  }
  return { act, problem, pending };
}

export const Halt = ({ act }) => html`
  <button type="button" class="halt" title="Stop this agent's work, and all its sub-agents" onClick=${() => act({ action: "halt" })}>Halt</button>`;

export function Composer({ act, onSent }) {
  const [text, setText] = useState("");
  const [strategy, setStrategy] = useState("auto");
  async function send(event) {
    event.preventDefault();
    if (!text.trim()) return;
    setText("");
    if (await act({ action: "send", text, strategy: strategy === "auto" ? undefined : strategy })) onSent();
    else setText((typed) => typed || text);
  }
  const onKeyDown = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event);
  return html`<form class="composer" onSubmit=${send}>
    <textarea id="message" rows="1" aria-label="Message" placeholder="Send a message as the user" value=${text}
      onInput=${(event) => setText(event.target.value)} onKeyDown=${onKeyDown} />
    <div class="strategies" role="radiogroup" aria-label="Strategy">
      ${Object.entries(STRATEGIES).map(
        ([name, meaning]) => html`<label data-tone=${name} title=${meaning}>
          <input type="radio" name="strategy" checked=${name === strategy} onChange=${() => setStrategy(name)} />${name}
        </label>`,
      )}
    </div>
    <button class="primary">Send</button>
  </form>`;
}

export const Approvals = ({ approvals, act }) =>
  approvals.length > 0 &&
  html`<div class="approvals">${approvals.map((call) => html`<${Approval} key=${call.id} call=${call} act=${act} />`)}</div>`;

function Approval({ call, act }) {
  const [reason, setReason] = useState("");
  // By the second half of a double click, the next call has moved up under the pointer.
  const decide = (approved) => (event) =>
    event.detail < 2 &&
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
