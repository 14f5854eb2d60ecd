import { useCallback, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { Chat, headers } from "./chat.tsx";

interface Session {
  tenant: string;
  model: string;
  chats: { id: string; title: string }[];
}

const newChat = (): string => `#chat=${crypto.randomUUID()}`;

function App({ id }: { id: string }) {
  const [session, setSession] = useState<Session>();
  const refresh = useCallback(() => {
    // If this fails, the chat has the same trouble, and says so.
    fetch("/api/session", { headers: headers() })
      .then((response) => response.json())
      .then(setSession, () => {});
  }, []);
  useEffect(refresh, [refresh]);
  return (
    <>
      <nav>
        <h1>Research chat</h1>
        <p id="tenant">{session && `Tenant: ${session.tenant}`}</p>
        <p id="model">{session?.model}</p>
        <button type="button" onClick={() => location.assign(newChat())}>
          New chat
        </button>
        <ul id="chats" aria-label="Chats">
          {session?.chats.map((chat) => (
            <li key={chat.id}>
              <a href={`#chat=${encodeURIComponent(chat.id)}`} aria-current={chat.id === id}>
                {chat.title}
              </a>
            </li>
          ))}
        </ul>
      </nav>
      <Chat key={id} id={id} onListChange={refresh} />
    </>
  );
}

const root = createRoot(document.body);

function show(): void {
  const link = new URLSearchParams(location.hash.slice(1));
  const [token, id] = [link.get("token"), link.get("chat")];
  // The token comes in the fragment, which no server logs, and leaves the address bar at once.
  if (token) localStorage.token = token;
  // A new tab takes the newest token. It then keeps its own, so that another tab cannot change its tenant.
  sessionStorage.token = token || sessionStorage.token || localStorage.token || "";
  if (token || !id) location.replace(newChat());
  else root.render(<App key={sessionStorage.token} id={id} />);
}

addEventListener("hashchange", show);
show();
