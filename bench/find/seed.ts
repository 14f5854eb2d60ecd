// Fills a store by copying what a few real agents have stored. Running them all would take minutes.
import { createHash } from "node:crypto";
import { connect, headers } from "nats";
import type { Database, Operation } from "../../bus/local/database.ts";
import { readPages } from "../../bus/local/paging.ts";
import { type Bus, createRuntime, defineTool } from "../../index.ts";
import { scriptedModel } from "../../simulator/index.ts";

export const KIND = "bench";
const BATCH = 500;
const TEMPLATES = ["plain", "paying", "failing"] as const;

/** One in 10,000 waits for approval, and one in ten has failed. Names are in no order, and have 100 prefixes. */
function agentAt(index: number): { template: string; name: string } {
  const template = index % 10_000 === 5001 ? "paying" : index % 10 === 0 ? "failing" : "plain";
  const hash = createHash("sha256").update(String(index)).digest("hex").slice(0, 24);
  return { template, name: `tenant${index % 100}-${hash}` };
}

export async function runTemplates(bus: Bus): Promise<void> {
  const pay = defineTool({ name: "pay", description: "Pays.", needsApproval: true, run: () => "Paid." });
  const model = scriptedModel(({ messages }) => {
    if (messages[0]?.text === "failing") throw new Error("No.");
    return messages[0]?.text === "paying" ? { calls: [{ name: "pay" }] } : "Hello.";
  });
  const runtime = await createRuntime({ agents: [{ name: KIND, model, tools: [pay] }], bus });
  for (const name of TEMPLATES) {
    const agent = runtime.agent(KIND, name);
    await agent.send(name);
    for await (const { type } of agent.outputs({ after: 0 }))
      if (type === "settled" || type === "approval") break;
  }
  await runtime.close();
}

async function inBatches(count: number, copy: (agents: ReturnType<typeof agentAt>[]) => Promise<unknown>) {
  for (let start = 0; start < count; start += BATCH)
    await copy(Array.from({ length: Math.min(BATCH, count - start) }, (_, index) => agentAt(start + index)));
}

export async function seedDatabase(db: Database, count: number): Promise<void> {
  const { records } = await db.read({ gt: "", lt: "~", limit: 1000 });
  const wanted = records.filter(([key]) => /^(agents|journal|marks) /.test(key));
  await inBatches(count, (agents) => {
    const operations = agents.flatMap(({ template, name }): Operation[] =>
      wanted.flatMap(([key, value]) =>
        key.includes(template) ? { key: key.replace(template, name), value } : [],
      ),
    );
    return db.write(operations, { sync: false, useReserve: false });
  });
}

export async function seedStream(servers: string, store: "JOURNAL" | "BLOBS" | "INBOX", count: number) {
  const nats = await connect({ servers });
  const { streams } = await nats.jetstreamManager({ timeout: 60_000 });
  const stream = `SAFEPOINT_${store}_${KIND}`;
  const { state } = await streams.info(stream);
  const messages = await Promise.all(
    Array.from({ length: state.last_seq }, (_, index) => streams.getMessage(stream, { seq: index + 1 })),
  );
  await inBatches(count, (agents) => {
    const copies = agents.flatMap(({ template, name }) =>
      messages.flatMap(({ subject, header, data }) => {
        if (!subject.includes(template)) return [];
        const about = headers();
        if (header.has("Nats-Msg-Id"))
          about.set("Nats-Msg-Id", header.get("Nats-Msg-Id").replace(template, name));
        return { subject: subject.replace(template, name), data, about };
      }),
    );
    // Only the last is confirmed, which keeps the stream from falling behind.
    const last = copies.pop();
    for (const { subject, data, about } of copies) nats.publish(subject, data, { headers: about });
    return last
      ? nats.request(last.subject, last.data, { headers: last.about, timeout: 60_000 })
      : nats.flush();
  });
  await nats.close();
}

/** Takes the index from a store, and from each entry what release 0.1.0 did not write. */
export async function asOlder(db: Database): Promise<void> {
  for await (const records of readPages(db, { gt: "journal ", lt: "marks!" })) {
    const operations = records.map(([key, value]): Operation => {
      const { overview: _, marked: __, ...rest } = JSON.parse(value);
      return key.startsWith("marks ") ? { key } : { key, value: JSON.stringify(rest) };
    });
    await db.write(operations, { sync: false, useReserve: false });
  }
}
