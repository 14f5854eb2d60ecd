import { createRuntime, memoryBus } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { blobName } from "../../base/attachment.ts";
import { describeBuses } from "../support/buses.ts";
import { deferred, mortal, peek, start, tap } from "../support/harness.ts";

const AGENT = "assistant.alice";

/** An agent whose delete has begun, and waits in `onDelete` until `release()`. */
async function deleting(options) {
  const [begun, gate] = [deferred(), deferred()];
  const onDelete = () => {
    begun.resolve();
    return gate.promise;
  };
  const started = await start({ script: () => "Yes.", hooks: { onDelete }, ...options });
  await started.agent.ask("Old.");
  const deleted = started.agent.delete();
  deleted.catch(() => {});
  await begun.promise;
  return { ...started, deleted, release: gate.resolve };
}

const DURING = {
  "a second delete": (agent) => agent.delete(),
  "a halt": (agent) => agent.interrupt(),
  "a halt that is asked": (agent) => agent.ask({ strategy: "cancel" }),
  "a reset": (agent) => agent.reset(),
  "an interrupt": (agent) => agent.interrupt("Stop that."),
  "a question": (agent) => agent.ask("Well?"),
};

describeBuses("a delete", (createBus) => {
  test.each(Object.keys(DURING))("ends, and so does %s that comes as it begins", async (what) => {
    const [begun, gate] = [deferred(), deferred()];
    const bus = tap(createBus(), (lease) => ({
      async append(entry) {
        if (entry.data.context.deleting?.set) {
          begun.resolve();
          await gate.promise;
        }
        await lease.append(entry);
      },
      async read(after, lane) {
        const messages = await lease.read(after, lane);
        // The delete goes on only when the agent has seen all that was sent behind it.
        if (messages.some(({ body }) => `${Buffer.from(body)}`.includes("Last."))) setImmediate(gate.resolve);
        return messages;
      },
    }));
    const { agent } = await start({ bus, script: () => "Yes.", router: false, hooks: { onDelete() {} } });
    await agent.ask("Old.");
    const deleted = agent.delete();
    await begun.promise;
    await Promise.all([deleted, DURING[what](agent), agent.ask("Last.")]);

    expect(await agent.ask("New.")).toEqual({ status: "answered", text: "Yes." });
    expect(JSON.stringify(await agent.history())).not.toContain("Old.");
  });

  test("comes before an event that is sent after the call", async () => {
    const { agent, transcript } = await start({ bus: createBus(), script: () => "Yes." });
    await agent.ask("Old.");
    const [, outcome] = await Promise.all([agent.delete(), agent.ask("New.")]);
    expect(outcome.status).toBe("answered");
    expect(transcript().map(({ text }) => text)).toEqual(["New."]);
  });
});

test("a delete with a halt behind it is finished by the next worker", async () => {
  const life = mortal(memoryBus());
  const first = await deleting({ bus: life });
  await first.agent.interrupt();
  await life.kill();

  const { agent, transcript } = await start({
    bus: life.bus,
    script: () => "Yes.",
    hooks: { onDelete() {} },
  });
  expect((await agent.ask("New.")).status).toBe("answered");
  expect(transcript().map(({ text }) => text)).toEqual(["New."]);
});

const picture = (text) => ({
  content: text,
  attachments: [{ mediaType: "image/png", data: Buffer.from(text) }],
});
const imageOf = (text) => [{ url: `data:image/png;base64,${btoa(text)}` }];

describeBuses("the attachments of a newer event", (createBus) => {
  test("outlast a delete that they wait behind, and the older ones do not", async () => {
    const bus = createBus();
    const { agent, news, transcript, deleted, release } = await deleting({ bus });
    const connection = await peek(bus);
    const old = await connection.putBlob(AGENT, Buffer.from("old"));
    const { id } = await agent.send(picture("new"));
    release();
    await Promise.all([deleted, news.settled(id)]);
    expect(transcript()[0].images).toEqual(imageOf("new"));
    expect(await connection.getBlob(AGENT, old)).toBeUndefined();
    expect(`${await connection.getBlob(AGENT, blobName(Buffer.from("new")))}`).toBe("new");
  });

  test("outlast a delete that comes between them and their event", async () => {
    const bus = createBus();
    const { agent, transcript } = await start({ bus, script: () => "Yes." });
    await agent.ask("Old.");
    const connect = async (host) => {
      const connection = await bus.connect(host);
      return {
        ...connection,
        publish: (...message) => agent.delete().then(() => connection.publish(...message)),
      };
    };
    const sender = await createRuntime({ bus: { connect } });
    onTestFinished(() => sender.close());
    await sender.agent("assistant", "alice").ask(picture("new"));
    expect(transcript()[0].images).toEqual(imageOf("new"));
  });
});
