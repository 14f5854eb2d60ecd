import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { BROWSER, hasBrowser, launchBrowser } from "../support/browser.ts";
import { until } from "../support/harness.ts";
import { startService } from "./service.ts";

const SO_FAR = "This reply is scripted, and slow on ";
const WHOLE = expect.stringMatching(/^This reply is scripted[^[]*at once\.$/);

describe.skipIf(!hasBrowser)(`the example's page ${BROWSER}`, () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
    return () => browser.close();
  });

  /** A new browser profile, with one tab. `tab()` opens another, by default on the same chat. */
  async function open(link) {
    const context = await browser.newContext();
    const errors = [];
    context.on("weberror", (error) => errors.push(error.error()));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    async function tab(url) {
      const page = await context.newPage();
      await page.goto(url);
      await page.getByLabel("Message").waitFor();
      const sees = (selector) =>
        expect.poll(() => page.locator(selector).allTextContents(), { interval: 50 });
      return {
        page,
        context,
        sees,
        shows: () => sees("#transcript p"),
        tab: (other = page.url()) => tab(other),
        click: (name) => page.getByRole("button", { name, exact: true }).click(),
        async say(text) {
          await page.getByLabel("Message").fill(text);
          await page.keyboard.press("Enter");
        },
      };
    }
    return tab(link);
  }

  test("a reply streams, a reload loses and doubles nothing, and Stop cuts it off", async () => {
    const { acme, holdAt } = await startService();
    const { page, say, sees, shows, click } = await open(acme.link);
    const first = holdAt("purpose.");
    await say("Hello.");
    await shows().toEqual(["Hello.", SO_FAR]);
    expect(page.url()).not.toContain("token");

    await page.reload();
    await shows().toEqual(["Hello.", SO_FAR]);
    const second = holdAt("Stop");
    first.release();
    await shows().toEqual(["Hello.", `${SO_FAR}purpose. Press `]);
    await click("Stop");
    await sees(".interrupted").toEqual([`${SO_FAR}purpose. Press `]);
    await sees("#stop:disabled").toHaveLength(1);
    expect(second.signals[0].aborted).toBe(true);
  });

  test("messages during research wait and then stop, the research ends in one line, and no marker shows", async () => {
    const { acme, holdAt } = await startService();
    const { page, say, sees, shows, click } = await open(acme.link);
    const hold = holdAt("weigh");
    await say("research tides");
    await sees("#tasks li").toContain("running analyst: The history of tides");
    await say("And wind?");
    await say("research waves");
    const work = "Researching: 3 of 3 analysts at work";
    await shows().toEqual(["research tides", work, "And wind?", "Waiting", "research waves", "Waiting"]);

    await click("Stop");
    const stopped = [
      "research tides",
      "Research stopped.",
      "And wind?",
      "Stopped",
      "research waves",
      "Stopped",
    ];
    await shows().toEqual(stopped);
    await sees("#tasks li, #stop:enabled").toEqual([]);
    await until(() => hold.signals.every(({ aborted }) => aborted));
    await page.reload();
    await shows().toEqual(stopped);
    await say("Hello.");
    await shows().toEqual([...stopped, "Hello.", WHOLE]);
  });

  test("a chat has a title, opens in a new tab, and shows there that it was deleted", async () => {
    const { acme } = await startService();
    const first = await open(acme.link);
    const markup = "research <em>tides</em>";
    await first.say(markup);
    await first.sees("#chats a").toEqual([markup]);
    const second = await first.tab();
    await second.shows().toEqual([markup, "Research done.", expect.stringMatching(/^The analysts have/)]);

    first.page.once("dialog", (dialog) => dialog.accept());
    await first.click("Delete chat");
    for (const { shows, sees } of [first, second]) {
      await shows().toEqual(["This chat was deleted."]);
      await sees("#chats a").toEqual([]);
    }
  });

  test("a send whose response is lost is one message, with one reply", async () => {
    const { acme } = await startService();
    const { page, say, shows } = await open(acme.link);
    let posts = 0;
    await page.route("**/api/chat", async (route) => {
      const response = await route.fetch();
      await (++posts === 1 ? route.abort() : route.fulfill({ response }));
    });
    await say("Hello.");
    await until(() => posts === 2);
    await say("Again.");
    await shows().toEqual(["Hello.", WHOLE, "Again.", WHOLE]);
  });

  test("with seven tabs open, a message is sent, and every tab shows it", async () => {
    const { acme } = await startService();
    const tabs = [await open(acme.link)];
    while (tabs.length < 7) tabs.push(await tabs[0].tab());
    await tabs[6].say("Hello.");
    for (const { shows } of tabs) await shows().toEqual(["Hello.", WHOLE]);
  });

  test("offline it gives a plain notice, keeps what was typed, and catches up", async () => {
    const { acme, holdAt } = await startService();
    const { context, say, sees, shows, click } = await open(acme.link);
    const hold = holdAt("purpose.");
    await say("Hello.");
    await shows().toEqual(["Hello.", SO_FAR]);
    await context.setOffline(true);
    await say("Still there?");
    await shows().toEqual(["Hello.", SO_FAR, "Still there?", "Not sent"]);
    await sees("[role=alert]").toEqual([expect.stringMatching(/^You are offline\./)]);

    hold.release();
    await context.setOffline(false);
    await sees("[role=alert]").toEqual([""]);
    await click("Send again");
    await shows().toEqual(["Hello.", WHOLE, "Still there?", WHOLE]);
  });

  test("a hidden tab gives up its stream, and catches up when it is shown", async () => {
    const { acme, url } = await startService();
    const { page, shows } = await open(acme.link);
    const streamed = page.waitForResponse(/plans\/events/);
    await page.goto(`${url}/#chat=plans`);
    const stream = (await streamed).request();
    const ended = page.waitForEvent("requestfailed", (request) => request === stream);
    // A headless browser never hides a tab.
    const setHidden = (hidden) =>
      page.evaluate((value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
      }, hidden);
    await setHidden(true);
    await ended;
    await acme.say("plans", "Hello.");
    await setHidden(false);
    await shows().toEqual(["Hello.", WHOLE]);
  });

  test("a chat's address shows nothing to another tenant, or to a visitor with no token", async () => {
    const { acme, labs, url } = await startService();
    await acme.say("plans", "Our secret.");
    await labs.say("plans", "Our own.");
    await Promise.all([acme.reply("plans"), labs.reply("plans")]);
    const other = await open(labs.link);
    await other.page.getByRole("link", { name: "Our own." }).click();
    await other.sees(".user, #chats a").toEqual(["Our own.", "Our own."]);

    const visitor = await open(`${url}/#chat=plans`);
    await visitor.sees("[role=alert]").toEqual(["Open one of the links that the service printed."]);
    await visitor.shows().toEqual([]);
  });

  test("a tab stays with its tenant when another tab opens the other's link", async () => {
    const { acme, labs } = await startService();
    const first = await open(acme.link);
    const copy = await first.tab();
    await (await first.tab(labs.link)).sees("#tenant").toEqual(["Tenant: acme-labs"]);
    for (const { say } of [first, copy]) await say("Our secret.");
    await until(async () => [...(await acme.chats()), ...(await labs.chats())].length > 0);
    expect(await labs.chats()).toEqual([]);
    await first.sees(".user").toEqual(["Our secret.", "Our secret."]);
  });

  test("a long chat pages back to its start", async () => {
    const { acme, runtime } = await startService();
    const questions = Array.from({ length: 210 }, (_, index) => `Question ${index}.`);
    await runtime
      .agent("researcher", "acme:long")
      .seed({ messages: questions.map((text) => ({ role: "user", text })) });
    const { page, sees, click } = await open(acme.link);
    await page.getByRole("link", { name: "Question 0." }).click();
    await click("Show earlier messages");
    await sees(".user").toEqual(questions);
  });
});
