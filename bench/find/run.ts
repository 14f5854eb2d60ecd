// npm run bench:find [-- bus [agents]]. The time for a page of `find`, each from a new client.
// The time to open the embedded store is not counted.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { busOn } from "../../bus/local/local-bus.ts";
import { memoryDatabase } from "../../bus/local/memory-database.ts";
import { sqliteDatabase } from "../../bus/local/sqlite/sqlite-database.ts";
import { type Bus, createRuntime, embeddedBus, type FindOptions, natsBus } from "../../index.ts";
import { startNats } from "../../test/support/nats-server.ts";
import { machine } from "../process.ts";
import { asOlder, KIND, runTemplates, seedDatabase, seedStream } from "./seed.ts";

const [only, count = "100000"] = process.argv.slice(2);
const AGENTS = Number(count);
const RUNS = 5;

const SEARCHES: Record<string, FindOptions> = {
  "the first page": {},
  "a page of 1,000": { limit: 1000 },
  "a prefix": { prefix: "tenant77-" },
  "a rare need": { need: "approval" },
  "a common need": { need: "failed" },
  "a rare state": { state: "tool-running" },
};

async function measure(bus: Bus, searches = SEARCHES): Promise<void> {
  for (const [title, options] of Object.entries(searches)) {
    const times: number[] = [];
    let found = 0;
    for (let run = 0; run < RUNS; run++) {
      const client = await createRuntime({ bus });
      const start = performance.now();
      found = (await client.find({ kind: KIND, ...options })).agents.length;
      times.push(Math.round(performance.now() - start));
      await client.close();
    }
    console.log(`  ${title}: ${found} found in ${times.join(", ")} ms`);
  }
  if (searches === SEARCHES) await walk(bus);
}

/** It also shows that paging finds each agent once. */
async function walk(bus: Bus): Promise<void> {
  const client = await createRuntime({ bus });
  const names: string[] = [];
  const start = performance.now();
  let after: string | undefined;
  do {
    const page = await client.find({ kind: KIND, limit: 1000, after });
    names.push(...page.agents.map(({ address }) => address.name));
    after = page.next;
  } while (after);
  const ms = Math.round(performance.now() - start);
  console.log(`  every page of 1,000: ${names.length} found, ${new Set(names).size} different, in ${ms} ms`);
  await client.close();
}

async function onNats(current: boolean): Promise<void> {
  const server = await startNats({ current });
  try {
    const bus = natsBus({ servers: server.url });
    await runTemplates(bus);
    for (const store of ["JOURNAL", "BLOBS"] as const) await seedStream(server.url, store, AGENTS);
    await measure(bus);
    await seedStream(server.url, "INBOX", AGENTS);
    await measure(bus, { "a rare state, with an event in every inbox": { state: "tool-running" } });
  } finally {
    await server.stop();
  }
}

const BUSES: Record<string, () => Promise<void>> = {
  async memory() {
    const db = await memoryDatabase();
    const bus = busOn(async () => db, { staysOpen: true });
    await runTemplates(bus);
    await seedDatabase(db, AGENTS);
    await measure(bus);
  },
  async embedded() {
    const dir = await mkdtemp(join(tmpdir(), "safepoint-bench-"));
    try {
      const bus = embeddedBus({ dir });
      await runTemplates(bus);
      const db = await sqliteDatabase(join(dir, "store"), { report: console.error });
      await seedDatabase(db, AGENTS);
      await db.close();
      const start = performance.now();
      // It keeps the store open for the clients.
      const first = await createRuntime({ bus });
      console.log(`  opening the store: ${Math.round(performance.now() - start)} ms`);
      await measure(bus);
      await first.close();
      const older = await sqliteDatabase(join(dir, "store"), { report: console.error });
      await asOlder(older);
      await measure(
        busOn(async () => older, { staysOpen: true }),
        { "a rare need, stored by 0.1.0": { need: "approval" } },
      );
      await older.close();
    } finally {
      await rm(dir, { recursive: true, force: true });
    }
  },
  nats: () => onNats(false),
  "nats-current": () => onNats(true),
};

console.log(machine);
for (const [name, run] of Object.entries(BUSES)) {
  if (only && only !== name) continue;
  console.log(`${name}, ${AGENTS} agents`);
  await run();
}
