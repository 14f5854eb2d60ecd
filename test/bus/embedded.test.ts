import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ClassicLevel } from "classic-level";
import { createRuntime, embeddedBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { compiled } from "../support/compiled.ts";
import { call, manualStep, manualTool, peek, start, tempDir, until } from "../support/harness.ts";

test("a conversation survives a kill, and a second process on the folder is told why it cannot start", async () => {
  const dir = tempDir();
  const child = spawn(process.execPath, [await compiled("test/fixtures/embedded-worker.ts"), dir]);
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  const bus = embeddedBus({ dir });
  await expect(createRuntime({ bus })).rejects.toMatchObject({
    code: "bus_locked",
    message: expect.stringContaining(`${dir} is in use by another runtime`),
  });
  child.kill("SIGKILL");
  await once(child, "exit");

  const pay = manualTool("pay");
  const script = ({ messages }) => (messages.at(-1).text.includes("receipt") ? "I must check." : "Hmm.");
  const { agent, transcript } = await start({ bus, tools: [pay], router: false, script });
  expect(await agent.ask("again", { id: "receipt" })).toEqual({ status: "answered", text: "I must check." });
  expect(
    transcript()
      .slice(0, 5)
      .map(({ text }) => text),
  ).toEqual(["I am Alice.", "Hello, Alice.", "Pay the bill.", "", expect.stringMatching(/^Outcome unknown/)]);
  expect([pay.runs, (await agent.history())[0].text]).toEqual([[], "I am Alice."]);
  expect(statSync(join(dir, "store")).mode & 0o077).toBe(0);
});

test("a lower retainOutputs removes the older outputs of an agent that runs again", async () => {
  const dir = tempDir();
  const first = await start({ bus: embeddedBus({ dir }), script: () => "Yes." });
  for (const text of ["One.", "Two.", "Three."]) await first.agent.ask(text);
  await first.runtime.close();

  const { agent } = await start({ bus: embeddedBus({ dir, retainOutputs: 4 }), script: () => "Yes." });
  await agent.ask("Four.");
  expect((await agent.history()).map(({ text }) => text)).toEqual(["Four.", "Yes."]);
});

test("a child that reports after a restart, before its parent's kind is served, is heard", async () => {
  const dir = tempDir();
  const serve = async (bus, ...agents) => {
    const runtime = await createRuntime({ bus, agents, limits: { closeMs: 0 } });
    onTestFinished(() => runtime.close());
    return runtime;
  };
  const boss = (script) => ({ name: "boss", subagents: ["clerk"], model: scriptedModel(script) });
  const clerk = (script) => ({ name: "clerk", model: scriptedModel(script) });
  const think = manualStep();
  const spawns = [call("spawn_agent", { agent: "clerk", task: "Count." }), "Started."];
  const first = await serve(embeddedBus({ dir }), boss(spawns), clerk([think]));
  await Promise.all([first.agent("boss", "a").ask("Go."), think.asked]);
  await first.close();

  const bus = embeddedBus({ dir });
  const clerks = await serve(bus, clerk(["Seven."]));
  const [{ name }] = await clerks.list({ kind: "clerk" });
  await until(async () => (await clerks.agent("clerk", name).history()).at(-1).text === "Seven.");
  await expect(clerks.agent("boss", "a").send("Hi.")).rejects.toMatchObject({ code: "unknown_kind" });
  const bosses = await serve(
    bus,
    boss(() => "Thanks."),
  );
  await until(async () => (await bosses.agent("boss", "a").status()).tasks[0].state === "completed");
});

test("an owner loads the entry that the last one was still writing", async () => {
  const connection = await peek(embeddedBus({ dir: tempDir() }));
  const loads = [];
  const own = (lease) => {
    loads.push({ lease, entries: lease.load() });
    return { notify() {} };
  };
  await connection.serve("kind", { own });
  onTestFinished(() => connection.drain());
  const message = { lane: "input", body: Buffer.from("Hi.") };
  await connection.publish("kind.a", message);
  const [{ lease, entries }] = loads;
  await entries;

  // The entry joins the batch after the message's, which is written when the next owner is made.
  const second = connection.publish("kind.a", message);
  for (let turns = 0; turns < 20; turns++) await undefined;
  const written = lease.append({ cursor: 1, resting: true, snapshot: false, listed: true, data: "last" });
  lease.release();
  await Promise.all([second, written]);
  expect(await loads[1].entries).toMatchObject([{ data: "last" }]);
});

test("a folder that cannot be made is named in the error", async () => {
  const dir = join(tempDir(), "file");
  writeFileSync(dir, "");
  await expect(createRuntime({ bus: embeddedBus({ dir }) })).rejects.toThrow(`Cannot keep data in ${dir}`);
});

test("data of a later format is refused, and left as it is", async () => {
  const dir = tempDir();
  const db = new ClassicLevel(join(dir, "store"));
  await db.put("meta", '{"v":99}');
  await db.close();
  await expect(createRuntime({ bus: embeddedBus({ dir }) })).rejects.toThrow(/format 99.*Upgrade Safepoint/);
  await db.open();
  expect(await db.iterator().all()).toEqual([["meta", '{"v":99}']]);
  await db.close();
});
