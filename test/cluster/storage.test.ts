import { nanos } from "nats";
import { createRuntime } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { Layout } from "../../bus/nats/layout.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import { call, manualTool, start, until } from "../support/harness.ts";
import { describeNodes } from "./site.ts";

const WINDOW_MS = 1000;

/** Has a kind's streams forget message ids soon, so that they may be trimmed. */
async function shortenWindows(site, kind) {
  const { inbox, journal } = new Layout(site.namespace).streamConfigs(kind);
  for (const config of [{ ...inbox, description: "first" }, journal]) {
    await site.manager.streams.add({
      ...config,
      duplicate_window: nanos(WINDOW_MS),
      num_replicas: site.nodes.length,
    });
  }
}

async function messagesIn({ manager }, stream) {
  const { first_seq, last_seq } = (await manager.streams.info(stream)).state;
  const messages = [];
  for (let seq = Math.max(first_seq, 1); seq <= last_seq; seq++) {
    const message = await manager.streams.getMessage(stream, { seq }).catch((error) => {
      if (error.api_error?.err_code !== 10037) throw error;
    });
    if (message) messages.push(message);
  }
  return messages;
}

const countIn = async (site, store) =>
  (await site.manager.streams.info(site.stream(store, "assistant"))).state.messages;

for (const nodes of [1, 3]) {
  describeNodes(nodes, "what is stored", (open) => {
    test("stays bounded, keeps each lease and backlog, and loads whole after the servers restart", async () => {
      const site = await open();
      await shortenWindows(site, "assistant");
      const work = manualTool("work");
      const script = ({ messages }) =>
        messages.at(-1).text === "Work." ? call("work") : `${messages.length}`;
      const definition = { router: false, tools: [work], script, limits: { queueSize: 1 } };
      const first = await start({ bus: site.bus(), ...definition });
      const busy = first.runtime.agent("assistant", "busy");
      await busy.send("Work.");
      await work.started();
      for (const id of ["lease", "backlog1", "backlog2"]) await busy.send(id, { id });
      // It falls quiet right after a snapshot, while the entries before that are too young to go.
      let turns = 0;
      for (let length = 0, before = 0; length >= before; turns++) {
        await first.agent.ask("Hi.");
        [before, length] = [length, (await site.spy.journal("assistant.alice")).length];
      }

      const inbox = async () =>
        (await messagesIn(site, site.stream("INBOX", "assistant"))).map((each) => each.string());
      await expect
        .poll(inbox)
        .toEqual(["lease", "backlog1", "backlog2"].map((id) => expect.stringContaining(id)));
      const next_by_subj = `${site.namespace}.safepoint.journal.assistant.alice`;
      const oldest = await site.manager.streams.getMessage(site.stream("JOURNAL", "assistant"), {
        seq: 1,
        next_by_subj,
      });
      expect(oldest.json().snapshot).toBe(true);
      await first.runtime.close();

      await Promise.all(site.nodes.map((node) => node.kill()));
      await Promise.all(site.nodes.map((node) => node.start()));
      const second = await start({ bus: site.bus(), ...definition });
      expect((await second.agent.ask("Hi.")).text).toBe(`${2 * turns + 1}`);
      await until(async () => (await site.outputs("assistant.busy", "settled")).length === 4);
      await expect.poll(inbox).toEqual([]);
    });

    test("loses the read events of a crowd, and keeps the unread ones that lie among them", async () => {
      const site = await open();
      await shortenWindows(site, "assistant");
      const work = manualTool("work");
      const script = ({ messages }) => (messages.at(-1).text === "Work." ? call("work") : "Hello.");
      const { runtime, agent } = await start({
        bus: site.bus(),
        ...{ router: false, tools: [work], script, limits: { queueSize: 1 } },
      });
      await agent.send("Work.");
      await work.started();
      const unread = Array.from({ length: 8 }, (_, index) => `unread-${index}`);
      for (const id of unread) {
        const others = Array.from({ length: 6 }, (_, index) =>
          runtime.agent("assistant", `${id}-${index % 4}`),
        );
        await Promise.all([agent.send(id, { id }), ...others.map((other) => other.send("Hi."))]);
      }
      const inbox = async () =>
        (await messagesIn(site, site.stream("INBOX", "assistant"))).map((each) => each.string());
      await expect.poll(inbox).toEqual(unread.map((id) => expect.stringContaining(id)));
    });

    test("holds nothing of an agent or its child after a delete over the wire", async () => {
      const site = await open();
      await shortenWindows(site, "boss");
      const { root, runtime, news } = await family(
        {
          boss: { subagents: ["worker"], script: bySteps(spawn("worker", "A SECRET task.")) },
          worker: { script: (request) => `Done: ${last(request)}` },
        },
        { bus: site.bus() },
      );
      const attachments = [{ mediaType: "text/plain", data: Buffer.from("A SECRET file.") }];
      await root.ask("A SECRET order.", { attachments, metadata: { key: "SECRET" } });
      await until(() => news.of("input").length === 2);
      const subject = (verb) => `${site.namespace}.agent.${verb}.boss.root`;
      await site.nats.jetstream().publish(subject("input"), "A SECRET with a message id.", { msgID: "one" });
      await root.ask("Another SECRET.");
      await runtime.agent("worker", "other").ask("Kept.");
      async function holders(word) {
        const found = [];
        for (const { config } of await site.streams()) {
          const messages = await messagesIn(site, config.name);
          if (messages.some((each) => each.string().includes(word)))
            found.push(config.name.split("_").slice(2).join(" "));
        }
        return found;
      }
      expect(await holders("SECRET")).toEqual(
        expect.arrayContaining(["BLOBS boss", "INBOX worker", "JOURNAL boss", "OUTPUTS worker"]),
      );

      expect((await site.nats.request(subject("delete"), "", { timeout: 30_000 })).json()).toEqual({
        ok: true,
      });
      // What carries a message id waits for the trimmer.
      expect((await holders("SECRET")).filter((holder) => holder !== "INBOX boss")).toEqual([]);
      await expect.poll(() => holders("SECRET")).toEqual([]);
      expect(await holders("Kept.")).toContain("JOURNAL worker");
    });

    test("reaches the inbox once an alarm is due, and not before", async () => {
      const site = await open();
      await start({ bus: site.bus(), script: () => "Ok." });
      const set = (id, at) =>
        site.spy.schedule("assistant.a", { lane: "input", id, body: Buffer.from(id) }, at);
      const due = Date.now() + 500.5;
      await Promise.all([set("far", due + 30 * 86_400_000), set("soon", due), set("past", 0)]);
      await until(async () => (await countIn(site, "ALARMS")) === 1);
      const messages = await messagesIn(site, site.stream("INBOX", "assistant"));
      expect(messages.map((message) => message.string()).sort()).toEqual(["past", "soon"]);
      expect(messages.find((message) => message.string() === "soon").time.getTime()).toBeGreaterThanOrEqual(
        Math.floor(due),
      );
    });

    test.each([
      ["at rest", { idleMs: 0 }],
      ["in memory", { idleMs: 3_600_000 }],
    ])("in an inbox that was made anew is refused by an agent %s, and never skipped", async (_, limits) => {
      const site = await open();
      const errors = [];
      const { agent } = await start({ bus: site.bus(), errors, limits, script: () => "Ok." });
      for (const text of ["One.", "Two."]) await agent.ask(text);
      await site.atRest("assistant");
      const inbox = site.stream("INBOX", "assistant");
      await site.manager.streams.delete(inbox);
      // A worker that starts makes it anew. The first must then notice, with no help from it.
      const agents = [{ name: "assistant", model: scriptedModel([]) }];
      const other = await createRuntime({ agents, bus: site.bus() });
      onTestFinished(other.close);
      await other.close();

      await agent.send("Three.");
      const refusals = () =>
        errors.filter(({ message }) => /^The stream .* created anew.*Restore it/.test(message));
      await until(() => refusals().length > 0);
      const { num_ack_pending } = await site.manager.consumers.info(inbox, "workers");
      expect([num_ack_pending, await countIn(site, "INBOX")]).toEqual([1, 1]);
    });
  });
}
