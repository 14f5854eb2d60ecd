// npx tsx bench/inspector.ts. Each time runs from an action to the text that it leads to, in headless Chromium.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { type Bus, createRuntime, memoryBus, natsBus } from "safepoint";
import { createInspector } from "safepoint/inspector";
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
  const request = new Request("http://localhost/api/changes", {
    headers: { authorization: `Bearer ${inspector.token}` },
  });
  results["then read all their journals"] = await timed(async () => {
    const rows = async () =>
      ((await (await inspector.fetch(request)).json()) as { rows: { state?: string }[] }).rows;
    while ((await rows()).some(({ state }) => !state)) await page.waitForTimeout(50);
  });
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
  await chatter("warm");
  results["1,000 turns in this process, with the page open"] = await timed(() => chatter("seen"));
  await page.close();
  await inspector.close();
  results["and with no inspector"] = await timed(() => chatter("unseen"));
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
