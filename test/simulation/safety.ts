// What must be true of any history, judged by what the model, the callers and the disk have seen.
import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import { addressOf, keyOf } from "../../base/address.ts";
import { blobName } from "../../base/attachment.ts";
import { findAgents } from "../../bus/find.ts";
import { needSchema } from "../../machines/needs.ts";
import { KIND } from "./agents.ts";

const asJson = (value) => JSON.stringify(value);

export async function checkSafety(world) {
  world.provider.assertLegal();
  for (const name of world.ledger.names()) checkTranscripts(world, name);
  checkOrder(world);
  checkReports(world);
  await checkStore(world);
  checkCalls(world);
  checkLog(world);
}

const KEPT_THOUGHTS = {
  resumed: "when you were interrupted",
  waited: "while you waited, before",
  listened: "still arriving",
  early: "[Early Results]",
};

/** Each turn's request extends the one before, across restarts too, and holds no event or thought twice. */
function checkTranscripts({ provider, rewritten, settings, fault, count }, name) {
  const turns = provider.requests.filter(({ purpose, agent }) => purpose === "turn" && agent === name);
  if (![...rewritten].some((start) => name.startsWith(start))) {
    for (const [index, { messages }] of turns.slice(1).entries()) {
      const earlier = turns[index].messages;
      if (!isDeepStrictEqual(messages.slice(0, earlier.length), earlier))
        fault(`request ${index + 1} of ${name} does not extend the one before`);
    }
  }
  const all = (turns.at(-1)?.messages ?? []).map(({ text }) => text).join("\n");
  const shown = all.match(/<(message|thought) \d+>/g) ?? [];
  if (new Set(shown).size !== shown.length) fault(`the model of ${name} read something twice: ${shown}`);
  if (settings.thinking !== "continuous" && all.includes("<thought")) fault("a thought was kept");
  if (all.includes("<unfinished")) fault("partial input reached a turn");
  for (const [kind, words] of Object.entries(KEPT_THOUGHTS)) if (all.includes(words)) count(kind);
}

/** An agent reads its events in the order in which they were sent. */
function checkOrder({ ledger, callers, fault }) {
  for (const name of ledger.names()) {
    const sent = callers.sent.filter(({ to, repeated }) => to === name && !repeated).map(({ id }) => id);
    const inputs = ledger.of(name).outputs.filter(({ type, id }) => type === "input" && sent.includes(id));
    const read = inputs.map(({ id }) => id);
    if (`${read}` !== `${sent.filter((id) => read.includes(id))}`)
      fault(`${name} read [${read}] in that order`);
  }
}

/** Each child reports exactly once, unless a delete comes first. */
function checkReports({ ledger, callers, fault, count }) {
  const deleted = callers.calls.filter(({ method }) => method === "delete").map(({ to }) => to);
  for (const child of ledger.names().filter((name) => name.includes("/"))) {
    const cut = child.lastIndexOf("/");
    const [parent, task] = [ledger.of(child.slice(0, cut)), child.slice(cut + 1)];
    const reports = parent.outputs
      .filter(({ event }) => event?.source.name === child && event.task)
      .map(({ event }) => event.task.status)
      .filter((status) => status !== "running");
    // A parent that has stopped waiting for a child may have forgotten it, and then rejects its report.
    const gaveUp = parent.outputs.some(({ callId, status }) => callId === task && status === "unknown");
    // So does one that acted on the report while a rewind held its inbox, since the rewind drops the ended call.
    // The `stopped` output that shows this may wait for other calls, and so come after the rewind.
    const started = parent.outputs.findIndex(({ callId }) => callId === task);
    const rewound =
      parent.outputs.some(({ confirmed }) => confirmed?.includes(task)) &&
      parent.outputs.slice(started).some(({ type }) => type === "rewind");
    const cameLate = (gaveUp || rewound) && parent.settled.has(`agent:report:${task}`);
    const least = cameLate || deleted.some((name) => child.startsWith(name)) ? 0 : 1;
    if (reports.length < least || reports.length > 1) fault(`${child} reported ${reports.length} times`);
    for (const status of reports) count(`children ${status}`);
  }
}

/** Closes the store, and opens it again. It must hold all that was heard, and nothing that was deleted. */
async function checkStore(world) {
  const { host, ledger, callers, time, fault } = world;
  const statuses = async () => {
    const asked = ledger.names().map((name) => callers.call(name, "status"));
    await time.quiet();
    return asked.map(({ value, error }) => value ?? assert.fail(error ?? "status() hangs"));
  };
  const live = await statuses();
  for (const { state, waiting, calls, tasks } of live) {
    const work = [...waiting, ...calls, ...tasks.filter((task) => task.state === "running")];
    if (state !== "idle" || work.length > 0) fault(`an agent is ${state} at the end, with ${asJson(work)}`);
  }
  const { process } = host;
  await host.shutDown();
  for (const { to, heard } of callers.calls.filter((call) => call.heard && call.process === process)) {
    const { life } = ledger.of(to);
    if (
      asJson(heard.slice(heard.length - life.length).map(({ seq }) => seq)) !==
      asJson(life.map(({ seq }) => seq))
    )
      fault(`outputs() of ${to} has missed some`);
  }
  await host.boot({ serves: false });
  const stored = await statuses();
  if (!isDeepStrictEqual(live, stored))
    fault(`the status was ${asJson(live)}, but is stored as ${asJson(stored)}`);

  const { watcher, db } = host.process;
  for (const name of ledger.names()) {
    const outputs = await watcher.outputs(keyOf({ kind: KIND, name }), { after: 0, limit: 10_000 });
    const [kept, heard] = [outputs, ledger.of(name).life].map((each) => `${each.map(({ seq }) => seq)}`);
    if (kept !== heard) fault(`the store has the outputs [${kept}] of ${name}, and not [${heard}]`);
  }
  const { records } = await db.read({ gt: "", lt: "~", limit: 1e6 });
  checkRecords(world, records);
  for (const { name } of (await watcher.list(KIND)).map(addressOf)) {
    if (ledger.of(name).erased) fault(`${name} is listed after its ancestor's delete`);
  }
  await checkFind(world, stored);
  await host.shutDown();
}

/** `find` must agree with each stored status, and the marks with what it reads from the journals. */
async function checkFind({ host, ledger, fault }, statuses) {
  const find = async (need) =>
    (await findAgents(host.process.watcher, { kind: KIND, need, limit: 1000 })).agents;
  const all = await find();
  for (const { address, state, needs } of all) {
    const status = statuses[ledger.names().indexOf(address.name)];
    if (status && (status.state !== state || status.parked !== needs.includes("parked")))
      fault(`find has ${address.name} as ${state} with [${needs}], but its status is ${asJson(status)}`);
  }
  for (const need of needSchema.options) {
    const expected = all.filter(({ needs }) => needs.includes(need));
    if (!isDeepStrictEqual(await find(need), expected)) fault(`find misses an agent with the need ${need}`);
  }
}

function checkRecords({ callers, ledger, settings, fault, count }, records) {
  const decoded = (value) => value.replace(/"body":"([\w+/=]+)"/, (_, body) => Buffer.from(body, "base64"));
  const all = records
    .map(([key, value]) => `${key} ${key.startsWith("in") ? decoded(value) : value}`)
    .join("\n");
  if (all.includes("<secret>")) fault("a secret is on the disk");
  for (const { text, file, stored, erasable, erased } of callers.sent) {
    const hasFile = file && all.includes(` ${blobName(file)} `);
    if (erased && (all.includes(text) || hasFile)) fault(`${text} or its file is on the disk after a delete`);
    if (file && stored && !erasable && !hasFile) fault(`the file of ${text} is lost`);
    if (hasFile) count("files kept");
  }
  for (const [key, value] of records) {
    const [table, agent] = key.split(" ");
    if (table === "inbox") fault(`a message to ${agent} is left in its inbox: ${key} ${decoded(value)}`);
    const isGone = table === "blobs" && (settings.endsDeleted || ledger.of(addressOf(agent).name).erased);
    if (isGone) fault(`a file of ${agent} is on the disk after a delete`);
  }
}

/** A call fails only for a cause that its caller can see, and `ask` gives the outcome that the outputs have. */
function checkCalls({ callers, ledger, host, fault, count }) {
  for (const { to, method, error, value, message, wasClosing } of callers.calls) {
    const isOutcome = ({ status, text }) => status === value.status && text === value.text;
    if (method === "ask" && value && !ledger.of(to).settled.get(message.id)?.some(isOutcome))
      fault(`ask() of ${to} gave an outcome that ${message.id} never had`);
    if (!error) continue;
    const causes = {
      closed: wasClosing,
      bus_failed: host.hasFailed,
      invalid_request: ["approve", "answer", "rewind"].includes(method),
      // A secret and a decision need a worker, and there may be none.
      bus_unreachable: method === "answer" || method === "approve",
    };
    if (causes[error.code]) count(`calls refused: ${error.code}`);
    else fault(`${method}() of ${to} failed: ${error.stack}`);
  }
}

function checkLog({ logged, host, fault }) {
  for (const error of logged) {
    const isExpected =
      (host.hasFailed && /The store cannot write/.test(error.message)) ||
      /^Waiting for the model/.test(error.message);
    if (!isExpected) fault(`the log has: ${error.stack}`);
  }
}
