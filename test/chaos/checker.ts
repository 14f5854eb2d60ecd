// Judges a run from the streams and the logs alone. It imports nothing of Safepoint's, so it shares no mistake with it.
import { readFileSync } from "node:fs";
import { connect } from "nats";

const lines = (file) =>
  readFileSync(file, "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items)
    (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

/** Every message of a stream, from its leader. */
async function readStream({ streams }, name) {
  const { first_seq, last_seq } = await patiently(async () => {
    const { state, cluster } = await streams.info(name);
    if (cluster && !cluster.leader) throw new Error(`${name} has no leader.`);
    return state;
  });
  const messages = [];
  let next = Math.max(first_seq, 1);
  async function read() {
    for (let seq = next++; seq <= last_seq; seq = next++) {
      const message = await patiently(() => streams.getMessage(name, { seq }));
      if (message)
        messages.push({ seq, agent: message.subject.split(".").slice(-2).join("."), body: message.json() });
    }
  }
  await Promise.all(Array.from({ length: 64 }, read));
  return messages.sort((a, b) => a.seq - b.seq);
}

async function patiently(request) {
  for (let tries = 1; ; tries++) {
    try {
      return await request();
    } catch (error) {
      if (error.api_error?.err_code === 10037) return undefined;
      if (tries === 20) throw error;
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  }
}

/** What a run has left behind. */
export async function gather({ servers, kinds, publisherLog, workerLog }) {
  const nats = await connect({ servers });
  try {
    const manager = await nats.jetstreamManager({ checkAPI: false });
    const all = async (store) =>
      (await Promise.all(kinds.map((kind) => readStream(manager, `SAFEPOINT_${store}_${kind}`)))).flat();
    return {
      journal: await all("JOURNAL"),
      outputs: await all("OUTPUTS"),
      acknowledged: lines(publisherLog),
      runs: lines(workerLog).filter(({ what, tool }) => what === "start" && tool === "work"),
    };
  } finally {
    await nats.close();
  }
}

export function judge({ journal, outputs, acknowledged, runs }) {
  const faults = { lost: [], doubled: [], reordered: [], forked: [], ranTwice: [], orphaned: [], stuck: [] };
  const journals = groupBy(journal, ({ agent }) => agent);
  const rests = (agent) => journals.get(agent)?.at(-1).body.resting;
  for (const [agent, entries] of journals) {
    // The oldest may have been trimmed, so the first that is left may follow anything.
    for (const [index, { seq, body }] of entries.entries()) {
      if (index > 0 && body.after !== entries[index - 1].seq) faults.forked.push(`${agent} at entry ${seq}`);
    }
    if (!rests(agent)) faults.stuck.push(agent);
  }

  const told = new Map();
  for (const [agent, messages] of groupBy(outputs, ({ agent }) => agent)) {
    const once = [];
    // An output may be stored again, but only as it was.
    for (const [seq, copies] of groupBy(messages, ({ body }) => body.seq)) {
      if (new Set(copies.map(({ body }) => JSON.stringify(body))).size > 1)
        faults.forked.push(`${agent} at output ${seq}`);
      const last = once.at(-1)?.seq ?? 0;
      if (seq !== last + 1)
        faults[seq > last ? "lost" : "reordered"].push(`${agent}: output ${seq} follows ${last}`);
      once.push(copies[0].body);
    }
    told.set(agent, once);
  }
  const of = (agent, type) => (told.get(agent) ?? []).filter((output) => output.type === type);

  for (const [agent, events] of groupBy(acknowledged, ({ agent }) => agent)) {
    const [inputs, ends] = ["input", "settled"].map((type) => groupBy(of(agent, type), ({ id }) => id));
    let last = 0;
    for (const { id } of events) {
      const counts = [inputs, ends].map((outputsById) => outputsById.get(id)?.length ?? 0);
      if (counts.includes(0))
        faults.lost.push(`${agent}: ${id} arrived ${counts[0]} times, settled ${counts[1]}`);
      if (counts.some((count) => count > 1)) faults.doubled.push(`${agent}: ${id}`);
      const seq = inputs.get(id)?.[0].seq ?? last;
      if (seq < last) faults.reordered.push(`${agent}: ${id}`);
      last = seq;
    }
  }

  // By job, and not by call: two owners that each ask the model would give one job two call ids.
  for (const [job, starts] of groupBy(runs, ({ job }) => job))
    if (starts.length > 1) faults.ranTwice.push(job);

  const mail = journal.flatMap(({ body }) => body.data?.mail ?? []);
  const children = new Set([
    ...mail.filter(({ spawns }) => spawns).map(({ to }) => to),
    ...[...journals.keys()].filter((agent) => agent.includes("/")),
  ]);
  for (const child of children) {
    const { source, parent } = of(child, "input").find(({ event }) => event.parent)?.event ?? {};
    const heard = source ? of(`${source.kind}.${source.name}`, "input") : [];
    const reports = heard.filter(({ event }) => event.task?.id === parent.task).length;
    if (reports !== 1 || !rests(child))
      faults.orphaned.push(`${child}: ${reports} reports, at rest: ${rests(child)}`);
  }

  const figures = {
    acknowledged: acknowledged.length,
    halts: acknowledged.filter(({ halt }) => halt).length,
    agents: journals.size - children.size,
    children: children.size,
    toolRuns: runs.length,
    outcomeUnknown: outputs.filter(({ body }) => body.type === "tool" && body.status === "unknown").length,
    journalEntries: journal.length,
    outputs: outputs.length,
  };
  return { figures, faults };
}
