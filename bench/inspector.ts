// npx tsx bench/inspector.ts. Each time runs from an action to the text that it leads to, in headless Chromium.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { type Bus, createRuntime, memoryBus, natsBus } from "safepoint";
import { createInspector, type Inspector } from "safepoint/inspector";
import type { Changes } from "../inspector/roster/roster.ts";
import { storeCrowd, storeLongJournal } from "../test/inspector/crowd.ts";
import { launchBrowser } from "../test/support/browser.ts";
import { startNats } from "../test/support/nats-server.ts";
import { quantile } from "./workload.ts";

declare const document: { querySelector(selector: string): { textContent: string } | null };

const RUNS = 15;
const browser = await launchBrowser();

async function timed(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return Math.round(performance.now() - start);
}

async function median(action: (run: number) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let run = 1; run <= RUNS; run++) times.push(await timed(() => action(run)));
  return quantile(times, 0.5);
}

async function changes({ fetch, token }: Inspector, after = ""): Promise<Partial<Changes>> {
  const headers = { authorization: `Bearer ${token}` };
  return (
    await fetch(new Request(`http://localhost/api/changes?after=${after}`, { headers }))
  ).json() as Promise<Changes>;
}

async function allRead(inspector: Inspector): Promise<void> {
  for (;;) {
    const { listing, rows } = await changes(inspector);
    if (!listing && rows?.every(({ state }) => state)) return;
    await sleep(50);
  }
}

/** An inspector whose changes are followed until it closes. Its few rows keep the first scan short. */
async function watch(bus: Bus): Promise<Inspector> {
  const inspector = await createInspector({ bus, maxAgents: 50 });
  await allRead(inspector);
  void (async () => {
    for (let cursor: string | undefined = ""; cursor !== undefined; )
      ({ cursor } = await changes(inspector, cursor));
  })();
  return inspector;
}

async function measure(bus: Bus): Promise<Record<string, number>> {
  await storeCrowd(bus, 1000);
  await storeLongJournal(bus, 10_000);
  const inspector = await createInspector({ bus });
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  const shows = (selector: string, text: string) =>
    page.waitForFunction(
      (wanted) => document.querySelector(wanted.selector)?.textContent.includes(wanted.text),
      { selector, text },
    );
  const link = await inspector.listen();
  const delays = monitorEventLoopDelay();
  const results: Record<string, number> = {};

  results["list 1,000 agents"] = await timed(() =>
    page.goto(`${link}&agent=crowd.agent-1`).then(() => shows("#total", "1,001")),
  );
  results["then read all their journals"] = await timed(() => allRead(inspector));
  await page.focus("#tree");
  results["select the next agent"] = await median(async (run) => {
    await page.keyboard.press("ArrowDown");
    await shows("h1", `agent-${run + 1}`).then(() => shows(".trajectory", "Hello."));
  });
  delays.enable();
  results["open 10,000 entries"] = await timed(() =>
    page.keyboard.press("Home").then(() => shows("#place", "10,000")),
  );
  results["move the slider"] = await median(async (run) => {
    await page.locator("[type=range]").fill(String(run * 600 - 1));
    await shows(".trajectory li:last-child", `Answer ${run * 300}.`);
  });
  results["longest stall of the server in those two"] = Math.round(delays.max / 1e6);
  results["elements in the document"] = await page.locator("*").count();
  results.search = await median((run) =>
    page.fill("#search", `agent-${700 + run}`).then(() => shows("#tree", `agent-${700 + run}`)),
  );

  const model = { generate: async () => ({ text: "Hello.", calls: [] }) };
  const runtime = await createRuntime({ agents: [{ name: "busy", model }], bus });
  const chatter = (round: string) =>
    Promise.all(
      Array.from({ length: 20 }, async (_, index) => {
        for (let turn = 0; turn < 50; turn++) await runtime.agent("busy", `${round}-${index}`).ask("Hello.");
      }),
    );
  // The browser would share our cores, so a bare client follows the changes in its place.
  await page.close();
  await inspector.close();
  await chatter("warm");
  const [seen, unseen]: [number[], number[]] = [[], []];
  for (let round = 0; round < 5; round++) {
    const watcher = await watch(bus);
    seen.push(await timed(() => chatter(`seen${round}`)));
    await watcher.close();
    unseen.push(await timed(() => chatter(`unseen${round}`)));
  }
  results["1,000 turns in this process, watched"] = quantile(seen, 0.5);
  results["and with no inspector"] = quantile(unseen, 0.5);
  await runtime.close();
  return results;
}

const server = await startNats();
try {
  const [memory, nats] = [await measure(memoryBus()), await measure(natsBus({ servers: server.url }))];
  console.table(
    Object.fromEntries(Object.keys(memory).map((name) => [name, { memory: memory[name], nats: nats[name] }])),
  );
} finally {
  await browser.close();
  await server.stop();
}
