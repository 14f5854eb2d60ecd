import { timerTools } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { blobName } from "../../base/attachment.ts";
import { busOn } from "../../bus/local/local-bus.ts";
import { memoryDatabase } from "../../bus/local/memory-database.ts";
import { upload } from "../../bus/uploads.ts";
import { faultyDisk } from "../support/faulty-database.ts";
import { call, deferred, manualTool, pass, peek, start, until } from "../support/harness.ts";

const message = (text) => ({ lane: "input", body: Buffer.from(text) });
const texts = async (agent) => (await agent.history()).map(({ text }) => text);

function faultyBus() {
  const disk = faultyDisk();
  const clock = manualClock();
  return { disk, clock, bus: busOn(disk.open, { clock }) };
}

/** A connection whose worker only gathers its leases. */
async function serve(bus) {
  const connection = await peek(bus);
  const leases = new Map();
  const own = (lease) => {
    leases.set(lease.agent, lease);
    return { notify() {} };
  };
  await connection.serve("kind", { own });
  onTestFinished(() => connection.drain());
  return { connection, leases };
}

test("a torn write costs no later one", async () => {
  const { disk, bus } = faultyBus();
  const first = await start({ bus, script: () => "Yes.", errors: [] });
  disk.full = true;
  await expect(first.agent.send("Lost.")).rejects.toThrow(/cannot write: no space.*Make room/);
  disk.full = false;
  await first.agent.ask("Kept.");
  await first.runtime.close();
  expect(await texts((await start({ bus })).agent)).toEqual(["Kept.", "Yes."]);
});

test("an agent keeps a tool's result and its file through a long fault, which is reported once", async () => {
  const { disk, clock, bus } = faultyBus();
  const pay = manualTool("pay");
  const errors = [];
  const script = [call("pay"), "Paid."];
  const { agent, transcript } = await start({ bus, tools: [pay], script, errors });
  const outcome = agent.ask("Pay.");
  const run = await pay.started();
  disk.full = true;
  const file = run.context.attach({ name: "a.txt", mediaType: "text/plain", data: Buffer.from("A.") });
  run.resolve("Receipt 7.");
  await pass(clock, 60_000, 500);
  disk.full = false;
  await pass(clock, 500);
  expect(await outcome).toMatchObject({ status: "answered", text: "Paid." });
  expect(await file).toHaveProperty("blob");
  expect([transcript().at(-1).text, pay.runs.length, errors.length]).toEqual(["Receipt 7.", 1, 1]);
});

test("messages that wait keep their order, and come after those that landed meanwhile", async () => {
  const { disk, clock, bus } = faultyBus();
  const { connection, leases } = await serve(bus);
  const mail = (text) => connection.publish("kind.a", message(text), { mayWait: true });
  disk.full = true;
  const first = mail("first");
  await pass(clock, 0.1);
  disk.full = false;
  const second = mail("second");
  await connection.publish("kind.a", message("direct"));
  await pass(clock, 500);
  await Promise.all([first, second]);
  const stored = await leases.get("kind.a").read(0);
  expect(stored.map(({ body }) => String(body))).toEqual(["direct", "first", "second"]);
});

test("a message whose write fails after it has landed is neither read nor left behind", async () => {
  const { disk, clock, bus } = faultyBus();
  const { connection, leases } = await serve(bus);
  const faults = ["unconfirmed", undefined, undefined, "unconfirmed"];
  disk.fault = () => faults.shift();
  // They fail as one batch, and then land one by one.
  await Promise.all(["first", "second"].map((text) => connection.publish("kind.a", message(text))));
  await expect(connection.publish("kind.a", message("refused"))).rejects.toThrow(/cannot write/);
  const stored = await leases.get("kind.a").read(0);
  expect(stored.map(({ body }) => String(body))).toEqual(["first", "second"]);
  await pass(clock, 500);
  const { records } = await (await disk.open()).read({ gt: "inbox ", lt: "inbox!", limit: 9 });
  expect(records).toHaveLength(2);
});

test("an alarm notices although its write has failed after it landed", async () => {
  const { disk, clock, bus } = faultyBus();
  const script = [call("set_timer", { in: "5s", note: "Tea." }), "Set.", "Ready."];
  const { agent, news } = await start({ bus, clock, tools: timerTools(), script, errors: [] });
  await agent.ask("Remind me.");
  await pass(clock, 4000);
  const faults = ["unconfirmed"];
  disk.fault = () => faults.shift();
  await pass(clock, 3000, 500);
  await news.next("reply", { text: "Ready." });
});

test("a write that does not fit fails no other in its batch", async () => {
  const { disk, bus } = faultyBus();
  const { connection } = await serve(bus);
  disk.fault = (operations) => operations.some(({ value }) => value?.length > 1000) && "refused";
  const sent = ["small", "large".repeat(1000), "small"].map((text) =>
    connection.publish("kind.a", message(text)),
  );
  const outcomes = await Promise.allSettled(sent);
  expect(outcomes.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
});

test("a runtime closes while its writes wait, and the next goes on", async () => {
  const { disk, clock, bus } = faultyBus();
  const look = manualTool("look", { readOnly: true });
  const first = await start({ bus, tools: [look], script: [call("look"), "Seen."], errors: [] });
  await first.agent.send("Look.", { id: "look" });
  const run = await look.started();
  disk.full = true;
  run.resolve("A bird.");
  await pass(clock, 500);
  await first.runtime.close();
  disk.full = false;
  const { agent } = await start({ bus, tools: [look], script: () => "Seen." });
  (await look.started(1)).resolve("A bird.");
  expect(await agent.ask("Look.", { id: "look" })).toMatchObject({ status: "answered" });
});

test("a family that wakes at once does not make another agent wait for all its loads", async () => {
  const db = memoryDatabase();
  const gate = deferred();
  const read = (range) =>
    (range.gt.startsWith("journal") ? gate.promise : Promise.resolve()).then(() => db.read(range));
  const { connection, leases } = await serve(busOn(async () => ({ ...db, read })));
  const agents = [...Array.from({ length: 100 }, (_, index) => `kind.boss/${index}`), "kind.other"];
  for (const agent of agents) await connection.publish(agent, message("Hi."));
  const loaded = [];
  for (const agent of agents)
    void leases
      .get(agent)
      .load()
      .then(() => loaded.push(agent));
  await new Promise(setImmediate);
  gate.resolve();
  await until(() => loaded.length === agents.length);
  expect(loaded.indexOf("kind.other")).toBeLessThan(10);
});

test("a delete removes the file of a send that the end of its process cut short", async () => {
  const disk = faultyDisk();
  const first = await peek(busOn(disk.open));
  await first.serve("assistant", { own: () => ({ notify() {} }) });
  const file = Buffer.from("Private.");
  await upload(first, "assistant.alice", [file]);
  await first.drain();
  const bus = busOn(disk.open);
  const { agent } = await start({ bus });
  const second = await peek(bus);
  expect(await second.getBlob("assistant.alice", blobName(file))).toBeDefined();
  await agent.delete();
  expect(await second.getBlob("assistant.alice", blobName(file))).toBeUndefined();
});

test("a delete that a crash cuts short after its snapshot leaves no older entry", async () => {
  const disk = faultyDisk();
  const [cut, crashed] = [deferred(), deferred()];
  const first = await start({ bus: busOn(disk.open), script: () => "Yes." });
  await first.agent.ask("Private.");
  // The first process stands still for the rest of the test.
  disk.fault = ([{ key, value }]) => {
    if (value !== undefined || !key.startsWith("journal")) return undefined;
    disk.fault = () => undefined;
    cut.resolve();
    return crashed.promise;
  };
  const deleted = first.agent.delete();
  await cut.promise;
  const { agent } = await start({ bus: busOn(disk.open), script: () => "Yes." });
  await agent.ask("Hi.");
  const { records } = await (await disk.open()).read({ gt: "", lt: "~", limit: 1000 });
  crashed.resolve();
  await deleted;
  expect(JSON.stringify(records)).not.toContain("Private.");
});
