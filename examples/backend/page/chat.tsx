import { useChat } from "@ai-sdk/react";
import { isToolUIPart, type UIMessage } from "ai";
import { type SyntheticEvent, useEffect, useState } from "react";
import { AgentTransport, type ChatData, type ChatMetadata, type ChatState } from "safepoint/ai-sdk/browser";

type Message = UIMessage<ChatMetadata, ChatData>;

export const headers = () => ({ authorization: `Bearer ${sessionStorage.token}` });

const transport = new AgentTransport({ headers });

const NOTICES: Record<string, string> = {
  offline: "You are offline. The chat will catch up when you are back.",
  refused: "Open one of the links that the service printed.",
};
const FATES: Record<string, string> = {
  waiting: "Waiting",
  stopped: "Stopped",
  failed: "Failed",
  unsent: "Not sent",
};

export function Chat({ id, onListChange }: { id: string; onListChange(): void }) {
  const [problem, setProblem] = useState<Error>();
  const { messages, setMessages, sendMessage, regenerate } = useChat<Message>({ id, transport });
  const [state, onState] = useState<ChatState>();
  const [text, setText] = useState("");
  useEffect(() => transport.follow(id, { setMessages, onState }), [id, setMessages]);
  const isListed = messages.some(({ metadata }) => metadata?.seq);
  useEffect(
    () => (isListed || state?.deleted ? onListChange() : undefined),
    [isListed, state?.deleted, onListChange],
  );

  const attempt = (action: () => unknown) => async (event: SyntheticEvent) => {
    event.preventDefault();
    setProblem(undefined);
    await Promise.resolve(action()).catch(setProblem);
  };
  function send(): void {
    if (text.trim()) sendMessage({ text });
    setText("");
  }
  async function remove(): Promise<void> {
    if (!confirm("Delete this chat for good?")) return;
    const response = await fetch(`/api/chat/${encodeURIComponent(id)}`, {
      method: "DELETE",
      headers: headers(),
    }).catch(() => {});
    if (!response?.ok) throw new Error("The chat could not be deleted.");
  }

  return (
    <main>
      <button id="delete" type="button" onClick={attempt(remove)}>
        Delete chat
      </button>
      <div id="scroller">
        <div id="transcript" role="log">
          <button type="button" hidden={!state?.hasEarlier} onClick={() => transport.showEarlier(id)}>
            Show earlier messages
          </button>
          {messages.map((message, index) => (
            <Bubbles
              key={message.id}
              message={message}
              hasReply={messages[index + 1]?.metadata?.replyTo === message.id}
              retry={() => regenerate({ messageId: message.id })}
            />
          ))}
          {state?.deleted && <p className="note">This chat was deleted.</p>}
        </div>
      </div>
      <ul id="tasks" aria-label="Sub-agents">
        {state?.subAgents.map(({ id, state, kind, task }) => (
          <li key={id} className={state}>
            <b>{state}</b> {kind}: {task}
          </li>
        ))}
      </ul>
      <p role="alert">{NOTICES[state?.connection ?? ""] ?? problem?.message}</p>
      <form onSubmit={attempt(send)}>
        <input
          aria-label="Message"
          placeholder="Try: research tidal power"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <button type="submit">Send</button>
        <button id="stop" type="button" disabled={!state?.busy} onClick={attempt(() => transport.stop(id))}>
          Stop
        </button>
      </form>
    </main>
  );
}

function Bubbles({ message, hasReply, retry }: { message: Message; hasReply: boolean; retry(): void }) {
  const { role, parts, metadata } = message;
  const { status, error, notes = [] } = metadata ?? {};
  // A reply says for itself how it has ended.
  const fate = (!hasReply && metadata?.fate) || "";
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n\n");
  const research = parts.filter(isToolUIPart).findLast(({ type }) => type === "tool-research");
  const ending =
    research?.state === "output-available" ? "done" : status === "interrupted" ? "stopped" : "failed";
  const progress =
    research?.state === "input-available" ? `Researching: ${notes[0]?.text ?? "…"}` : `Research ${ending}.`;
  return (
    <>
      {research && <p className="note">{progress}</p>}
      {text && <p className={`${role} ${status ?? fate}`}>{text}</p>}
      {error && <p className="note">{error}</p>}
      {FATES[fate] && <p className="fate">{FATES[fate]}</p>}
      {fate === "unsent" && (
        <button className="fate" type="button" onClick={retry}>
          Send again
        </button>
      )}
    </>
  );
}
