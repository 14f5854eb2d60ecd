import { createRuntime, memoryBus } from "safepoint";
import { chatChannel } from "safepoint/chat";
import { scriptedModel } from "safepoint/simulator";
import { expect, onTestFinished } from "vitest";
import { record, until } from "../../support/harness.ts";

/** A worker with a chat channel, on which Ann may instruct and Bob may approve. What it logs fails the test. */
export async function worker(
  app,
  { script = [], bus = memoryBus(), clock, errors, chat: options, more = [], ...definition } = {},
) {
  const model = scriptedModel(script);
  const chat = chatChannel({
    adapters: [app.adapter()],
    to: "assistant",
    instruct: [app.idOf("ann")],
    approve: [app.idOf("bob")],
    ...options,
  });
  const logged = errors ?? [];
  const runtime = await createRuntime({
    agents: [{ name: "assistant", model, router: false, ...definition }, ...more],
    channels: [chat],
    bus,
    clock,
    limits: { closeMs: 0 },
    logger: { error: ({ err }) => logged.push(err) },
  });
  onTestFinished(async () => {
    await runtime.close();
    if (!errors) expect(logged).toEqual([]);
  });
  const send = async (request, how) => (await chat.fetch(request(how))).status;
  const agent = runtime.agent("assistant", app.directThread("ann"));
  const group = runtime.agent("assistant", app.groupThread);
  return {
    runtime,
    chat,
    model,
    agent,
    group,
    news: record(agent),
    groupNews: record(group),
    send,
    say: async (...message) => expect(await send(app.message(...message))).toBe(200),
    press: async (...press) => expect(await send(app.press(...press))).toBe(200),
  };
}

export const textsOf = (app) => app.posts.map(({ text }) => text?.trim());

/** Resolves once there are this many posts. */
export const posted = (app, count) => until(() => app.posts.length >= count).then(() => textsOf(app));

export const cardIn = (app) =>
  until(() => app.posts.find(({ buttons = {} }) => Object.keys(buttons).length > 0));

/** A bus that keeps all that is written to it. While `isDown`, it stores no event. */
export function watched(bus = memoryBus()) {
  const watch = {
    isDown: false,
    written: [],
    shared: new Map(),
    async connect(host) {
      const connection = await bus.connect(host);
      const publish = async (agent, message, options) => {
        if (watch.isDown) throw new Error("The store is down.");
        watch.written.push(Buffer.from(message.body).toString());
        return connection.publish(agent, message, options);
      };
      const set = async (group, key, value) => {
        watch.written.push(JSON.stringify(value));
        await connection.shared.set(group, key, value);
        if (group === "channel chat")
          value === undefined ? watch.shared.delete(key) : watch.shared.set(key, value);
      };
      watch.journal = async (agent) => JSON.stringify(await connection.journal(agent));
      return { ...connection, publish, shared: { ...connection.shared, set } };
    },
  };
  return watch;
}
