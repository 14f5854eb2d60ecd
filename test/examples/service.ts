import { createRuntime, memoryBus } from "safepoint";
import { expect, onTestFinished } from "vitest";
import { defineAgents } from "../../examples/backend/agents.ts";
import { createApp } from "../../examples/backend/app.ts";
import { DEMO_LABEL, demoModel } from "../../examples/backend/demo-model.ts";
import { listen } from "../../examples/backend/listen.ts";
import { authenticator, randomTokens } from "../../examples/backend/tenants.ts";
import { deferred, until } from "../support/harness.ts";

/** The demo's model with no delays. `holdAt(word)` stops each stream before that word, until `release()`. */
export function heldModel() {
  let hold;
  const model = demoModel(async (word, signal) => {
    if (word.trim() !== hold?.word) return;
    hold.signals.push(signal);
    await Promise.race([hold.promise, new Promise((resolve) => signal.addEventListener("abort", resolve))]);
    signal.throwIfAborted();
  });
  function holdAt(word) {
    const { promise, resolve } = deferred();
    const signals = [];
    hold = { word, promise, signals };
    return { signals, release: resolve, reached: (count = 1) => until(() => signals.length >= count) };
  }
  return { model, holdAt };
}

export function client(url, token) {
  const call = (method, path, body) =>
    fetch(`${url}/api${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const get = async (path) => (await call("GET", path)).json();
  const history = async (chat) =>
    (await get(`/chat/${chat}/messages`)).messages.map(({ role, parts, metadata: { status } }) => ({
      role,
      status,
      text: parts.map(({ text }) => text).join(""),
    }));
  const messageOf = (text) => ({ id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text }] });
  return {
    call,
    history,
    link: `${url}/#token=${token}`,
    chats: async () => (await get("/session")).chats.map(({ id }) => id),
    say: (id, text) => call("POST", "/chat", { id, message: messageOf(text), stream: false }),
    reply: (chat) => until(async () => (await history(chat)).find(({ status }) => status === "done")),
  };
}

/** The example on a free port. One tenant's name starts with the other's, to catch a careless prefix. */
export async function startService({ model, holdAt } = heldModel()) {
  const logged = [];
  const logger = { error: ({ err }) => logged.push(err) };
  const agents = defineAgents(model);
  const runtime = await createRuntime({ agents, bus: memoryBus(), logger, limits: { closeMs: 0 } });
  const tokens = randomTokens("acme", "acme-labs");
  const app = createApp({ runtime, authenticate: authenticator(tokens), modelLabel: DEMO_LABEL });
  const { url, close } = await listen(app, 0);
  onTestFinished(async () => {
    await Promise.all([close(), runtime.close()]);
    expect(logged).toEqual([]);
  });
  return { url, runtime, holdAt, acme: client(url, tokens.acme), labs: client(url, tokens["acme-labs"]) };
}
