import { memoryBus, natsBus, toolCallChart } from "safepoint";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startProxy } from "../chaos/proxy.ts";
import { BROWSER, hasBrowser, launchBrowser } from "../support/browser.ts";
import { bySteps, family, spawn } from "../support/family.ts";
import { call, deferred, manualTool, start, until } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { storeCrowd, storeLongJournal } from "./crowd.ts";
import { inspect } from "./inspect.ts";

describe.skipIf(!hasBrowser)(`the inspector's page ${BROWSER}`, () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
    return () => browser.close();
  });

  async function open(bus, options) {
    const served = await inspect(bus, options);
    const link = await served.inspector.listen();
    // With no GPU, animations take the time that the test needs.
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, reducedMotion: "reduce" });
    const [errors, urls] = [[], []];
    page.on("pageerror", (error) => errors.push(error));
    page.on("console", (line) => /Content.Security|Trusted/.test(line.text()) && errors.push(line.text()));
    page.on("request", (request) => urls.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(errors).toEqual([]);
    });
    await page.goto(link);
    const sees = (selector) => expect.poll(() => page.locator(selector).allTextContents(), { interval: 25 });
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const click = (name) => page.getByRole("button", { name, exact: true }).click();
    return { ...served, page, link, urls, sees, press, click };
  }

  test("markup in names, messages, arguments and results stays text, and the token stays out of URLs", async () => {
    const markup = (where) => `<img src=x onerror=alert(1)><u>${where}</u>`;
    const echo = manualTool("echo", { needsApproval: true });
    const script = [call("echo", { text: markup("argument") }), markup("reply")];
    const { bus, agent } = await start({ name: markup("name"), script, tools: [echo] });
    await agent.send(markup("message"));
    const { page, link, urls, sees, click, inspector } = await open(bus, { basePath: "/ops" });
    await sees(".approval pre").toEqual([expect.stringContaining(markup("argument"))]);
    expect(await page.locator("u, img[src=x]").count()).toBe(0);
    await click("Approve");
    (await echo.started()).resolve(markup("result"));
    await sees(".trajectory p:not(.call)").toEqual(["message", "result", "reply"].map(markup));
    await sees("h1, .row b").toEqual([markup("name"), markup("name")]);
    await sees(".arrival span").toEqual([markup("message")]);
    expect(await page.locator("u, img[src=x]").count()).toBe(0);

    const [base] = link.split("#");
    expect(
      [...urls, page.url()].filter((url) => url.includes(inspector.token) || !url.startsWith(base)),
    ).toEqual([]);
    await page.evaluate(() => sessionStorage.clear());
    await page.reload();
    await sees("[role=alert] h1").toEqual(["This page needs its token"]);
    // With the link's token, the page loads itself again, and finds that token in its storage.
    await page.goto(link);
    await sees(".row b").toEqual([markup("name")]);
  });

  test("by keyboard: send with a strategy, step back, and return to live; and a call can be denied", async () => {
    const [search, pay] = [manualTool("search"), manualTool("pay", { needsApproval: true })];
    // Without the wait, the first journal entry would hold the call too.
    const script = [() => news.next("input").then(() => call("search")), call("pay"), "Not paid."];
    const { bus, agent, news } = await start({ script, tools: [search, pay] });
    await agent.send("Search.");
    const { page, sees, press, click } = await open(bus);
    await sees(".state.lit").toEqual(["tool-running"]);
    expect(await page.locator(".edge.lit").getAttribute("data-edge")).toBe("thinking → tool-running");

    await press("m");
    await page.keyboard.type("Pay [all] bills/fees.");
    await press("Tab", "ArrowRight", "ArrowRight", "ArrowRight", "Tab", "Enter");
    await sees(".arrival").toEqual(["queuedefaultSearch.", "preemptexplicitPay [all] bills/fees."]);
    await sees("[aria-label=Tasks] .tag").toEqual(["running"]);
    await page.getByLabel("Reason for denying").fill("Too dear.");
    await click("Deny");
    await sees(".trajectory p").toContainEqual(expect.stringContaining("Too dear."));
    await sees(".state.lit").toEqual(["idle"]);
    expect(pay.runs).toEqual([]);

    await page.getByRole("slider").press("Home");
    await sees(".trajectory p").toEqual(["Search."]);
    await sees(".state.lit").toEqual(["thinking"]);
    await press("]");
    await sees("#place").toEqual([expect.stringMatching(/^2 \//)]);
    await press("l");
    await sees(".trajectory p").toContain("Not paid.");
    await page.setViewportSize({ width: 380, height: 700 });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
  });

  test("the call chart shows each call in its phase, at the step that is selected", async () => {
    const tools = [manualTool("search", { stubborn: true }), manualTool("pay", { needsApproval: true })];
    const calls = ["search", "search", "pay"].map((name, index) => ({ name, input: { text: `${index}` } }));
    const { bus, agent } = await start({ script: [{ calls }], tools });
    await agent.send("Search, and pay.");
    const [first, second] = [await tools[0].started(), await tools[0].started(1)];
    const { page, sees, click } = await open(bus);
    await click("Calls");
    await sees(".chart .state").toEqual(Object.keys(toolCallChart.states));
    await sees(".phases > div").toEqual(["runningsearch, search", "heldpay"]);
    await sees(".state.lit").toEqual(["held", "running"]);
    await sees(".badge").toEqual(["2", "1"]);
    const step = await page.getByRole("slider").inputValue();

    await click("Halt");
    await sees(".phases > div").toEqual(["stoppingsearch, search"]);
    first.resolve("Found.");
    await sees(".state.lit").toEqual(["stopping", "over"]);
    second.resolve("Found.");
    await sees(".phases > div").toEqual(["oversearch, search"]);

    await page.getByRole("slider").fill(step);
    await sees(".state.lit").toEqual(["held", "running"]);
    await sees("#transition").toEqual(["3 calls"]);
    await click("Agent");
    await sees(".state.lit").toEqual(["tool-running"]);
  });

  test("an approval shows what is invisible, a double click decides one call, and a deleted agent goes", async () => {
    const pay = manualTool("pay", { needsApproval: true });
    const calls = ["\u202e9001", "2"].map((text) => ({ name: "pay", input: { text } }));
    const { bus, agent } = await start({ script: [{ calls }], tools: [pay] });
    await agent.send("Pay.");
    const { page, sees, press, urls } = await open(bus);
    await sees(".approval pre").toEqual(['pay {"text":"\\u202e9001"}', 'pay {"text":"2"}']);
    await sees(".usage dd").toEqual(["1", "–", "–", "–", expect.any(String)]);
    await page.getByRole("button", { name: "Approve" }).first().click();
    await sees(".approval pre").toHaveLength(1);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await press("[");
    await sees(".live.on").toEqual([]);
    await agent.delete();
    await sees(".note").toEqual([expect.stringContaining("deleted")]);
    expect(urls.filter((url) => url.endsWith("/control"))).toHaveLength(1);
  });

  test.skipIf(!hasNats)(
    `a cascade crosses two workers, and a dropped bus is told and made up for ${NATS}`,
    async () => {
      const server = await startNats();
      onTestFinished(() => server.stop());
      const proxy = await startProxy(server.port);
      onTestFinished(() => proxy.close());
      const bus = natsBus({ servers: server.url });
      const dig = manualTool("dig");
      const { page, sees, press, click, logged } = await open(
        natsBus({ servers: proxy.url, pingInterval: 250, timeout: 3000 }),
      );
      await sees("h1").toEqual(["No agents yet"]);
      await family({ middle: { script: bySteps(spawn("leaf", "Dig.")), subagents: ["leaf"] } }, { bus });
      const { root, runtime } = await family(
        {
          lead: { script: bySteps(spawn("middle", "Organise.")), subagents: ["middle"] },
          leaf: { script: bySteps(call("dig")), tools: [dig] },
        },
        { bus },
      );
      await root.send("Go.");
      const run = await dig.started();
      await sees("[role=treeitem] .tag").toEqual(["waiting", "waiting", "tool"]);
      await sees("[aria-level='3'] b").toEqual(["Dig."]);
      await press("/", "D", "i", "g", "Enter");
      await sees("h1").toEqual(["Dig."]);
      await page.getByRole("searchbox").clear();
      await press("Escape", "End", "ArrowLeft");
      await sees("h1").toEqual(["Organise."]);
      await press("ArrowLeft");
      await sees(".row b").toEqual(["root", "Organise."]);
      await press("ArrowRight", "Home");
      await sees("h1").toEqual(["root"]);
      await click("Halt");
      await sees("[role=treeitem] .tag").toEqual(["halted", "halted", "halted"]);
      await sees("[aria-level='3'] small").toEqual([expect.stringMatching(/reached in \d/)]);
      expect(run.signal.aborted).toBe(true);

      proxy.cut();
      await sees(".banners [role=alert]").toEqual([expect.stringContaining("bus is out of reach")]);
      expect(logged).toContainEqual(expect.stringContaining("bus is out of reach"));
      await page.getByRole("textbox", { name: "Message" }).fill("Held.");
      await press("Enter");
      await sees("[role=status]").toEqual(["Waiting for the bus to send…"]);
      expect((await root.ask("Still there?")).status).toBe("answered");
      await runtime.agent("leaf", "new").send("Dig.");
      await dig.started(1);
      proxy.mend();
      await sees(".banners [role=alert]").toEqual([]);
      await sees(".row b").toContain("new");
      await sees(".trajectory p").toContain("Still there?");
      await sees("[role=status]").toEqual([]);
      expect(await page.locator(".link").textContent()).toBe("connected");
    },
  );

  test("with 1,000 agents and 10,000 entries the document stays small, and a stalled tab is told", async () => {
    const bus = memoryBus();
    await storeCrowd(bus, 1000);
    await storeLongJournal(bus, 10_000);
    let observer;
    const connect = async (host) => {
      const connection = await bus.connect(host);
      return { ...connection, observe: (given) => connection.observe((observer = given)) };
    };
    const { page, sees, press, get, logged, inspector } = await open({ connect });
    const size = () => page.evaluate(() => document.querySelectorAll("*").length);
    await sees("#total").toEqual(["1,001 agents"]);
    await sees("#place").toEqual(["10,000 / 10,000"]);
    await page.getByRole("slider").fill("4999");
    await expect.poll(() => page.locator(".trajectory p").last().textContent()).toBe("Answer 2500.");
    expect(await size()).toBeLessThan(1000);
    await press("Escape", "End");
    await sees("[aria-selected=true] b").toEqual(["agent-1000"]);
    expect(await size()).toBeLessThan(1000);
    await press("/");
    await page.keyboard.insertText("AGENT-777");
    await sees(".row b").toEqual(["agent-777"]);

    const [stalled, release] = [deferred(), deferred()];
    await page.route("**/api/changes*", async (route) => {
      stalled.resolve();
      await release.promise;
      await route.continue();
    });
    const chatter = (text) => {
      for (let n = 1; n <= 1000; n++) observer.hear(`crowd.agent-${n}`, { type: "text", offset: 0, text });
    };
    chatter("first");
    await stalled.promise;
    // Another tab keeps up meanwhile.
    for (let round = 1; round <= 11; round++) {
      const { cursor } = await get("changes");
      chatter(`round ${round}`);
      expect((await get("changes", { after: cursor })).whole).toBe(false);
    }
    release.resolve();
    await sees(".banners [role=alert]").toEqual([expect.stringMatching(/fell [\d,]+ changes behind/)]);
    await sees(".row small").toEqual(["crowd · round 11"]);
    await until(() => logged.some((line) => line.includes("changes behind")));

    await inspector.close();
    await sees(".banners [role=alert]").toContainEqual(expect.stringContaining("server cannot be reached"));
  });
});
