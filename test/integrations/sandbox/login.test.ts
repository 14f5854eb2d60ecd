import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { embeddedBus } from "safepoint";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { launchBrowser } from "../../support/browser.ts";
import {
  allEndedIn,
  CHROMIUM,
  FILL,
  filesWith,
  LINK,
  MIDDLE,
  needsDesktop,
  PASSWORD,
  processesIn,
  signalIn,
  startLoginWorker,
  startSite,
  withDesktop,
  withSite,
} from "../../support/desktop.ts";
import { deferred, tempDir, until } from "../../support/harness.ts";
import { httpsProxy } from "../../support/https-proxy.ts";
import { freePort } from "../../support/nats-server.ts";
import { auditOf } from "../../support/sandbox.ts";

const { there, title } = needsDesktop("request_login");
const [MINE, THEIRS] = ["a", "b"].map((digit) => digit.repeat(64));

const PHONE = { viewport: { width: 390, height: 760 }, hasTouch: true, isMobile: true, colorScheme: "dark" };
const [RED, GREEN, GREY] = [
  [255, 0, 0],
  [0, 255, 0],
  [102, 102, 102],
];
const DEAD = "This link no longer works";

const PAGES = {
  // It shows what the browser has stored. Enter stores the text in each way, and logs out of the bank.
  "/store": `<body><p></p><input autofocus ${FILL}><script>
    const database = new Promise((resolve) => Object.assign(indexedDB.open("site"), {
      onupgradeneeded: ({ target }) => target.result.createObjectStore("names"),
      onsuccess: ({ target }) => resolve(target.result),
    }));
    const names = async () => (await database).transaction("names", "readwrite").objectStore("names");
    names().then((store) => store.getAllKeys().onsuccess = ({ target }) => {
      const stored = [document.cookie, Object.keys(localStorage), target.result];
      document.querySelector("p").textContent = "Stored: " + stored.join(" | ") + ".";
    });
    onkeydown = async ({ key, target: { value } }) => {
      if (key !== "Enter") return;
      document.cookie = "name=" + value;
      localStorage.setItem(value, "1");
      (await names()).put(1, value).transaction.oncomplete = () => fetch("/stored/" + value);
    };
  </script>`,
  // A red field at the bottom right, and a green one at the top left. Each reports its text on Enter and when it is left.
  "/fields": `<meta charset="utf-8"><style>input { position: fixed; width: 200px; height: 40px; outline: 0 }</style>
    <input type="password" style="right: 150px; bottom: 100px; background: #f00" autofocus>
    <input style="left: 150px; top: 50px; background: #0f0"><script>
    function report({ target }) {
      if (target.value) fetch("/text", { method: "POST", body: target.value });
      target.value = "";
    }
    addEventListener("focusout", report);
    addEventListener("keydown", ({ ctrlKey }) => ctrlKey && addEventListener("blur", () => fetch("/left")));
    addEventListener("keydown", (event) => event.key === "Enter" && report(event));
  </script>`,
  "/basic": (response) => {
    const { authorization } = response.req.headers;
    if (!authorization)
      response.writeHead(401, { "www-authenticate": 'Basic realm="site", charset="UTF-8"' });
    const given = JSON.stringify(`${Buffer.from(authorization?.slice(6) ?? "", "base64")}`);
    response.end(authorization && `<script>fetch("/text", { method: "POST", body: ${given} })</script>`);
  },
};

/** Resolves with the link, and a way to wait for what the model is told at the end. */
async function requestLogin({ agent, turns }, reason = "Log in to the bank, please.") {
  const before = (await agent.inbox()).length;
  await agent.ask(`Call request_login ${JSON.stringify({ reason })}`);
  const { id, text } = await until(async () => (await agent.inbox())[before]);
  const isEnd = (message) =>
    message.role === "user" && !message.text.startsWith("Call ") && message.text.includes(id);
  const ended = async () => (await until(() => turns().at(-1).messages.find(isEnd))).text;
  return { id, link: LINK.exec(text)[0], ended };
}

/** What the page does, without a browser. */
function client(link, { key = MINE, origin = new URL(link).origin, at = link } = {}) {
  const token = new URL(link).hash.slice(1);
  return {
    post: (verb, details) =>
      fetch(new URL(verb, at), {
        method: "POST",
        headers: { origin },
        body: JSON.stringify({ token, key, ...details }),
      }).then(
        ({ status }) => status,
        () => "closed",
      ),
    async watch() {
      const socket = new WebSocket(new URL("screen", at), `${token}.${key}`, { origin });
      const closed = new Promise((resolve) => socket.on("close", resolve));
      const [greeting] = await once(socket, "message");
      return { greeting: `${greeting}`, closed };
    },
  };
}

async function takenPort() {
  const server = createServer();
  await once(server.listen(await freePort(), "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { port: server.address().port, free: () => once(server.close(), "close") };
}

describe.skipIf(!there)(title, { timeout: 120_000 }, () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  async function visit(link, { prepare, ...options } = {}) {
    const page = await browser.newPage(options);
    const problems = [];
    page.on("pageerror", ({ message }) => problems.push(message));
    page.on("console", (message) => /Content Security/.test(message.text()) && problems.push(message.text()));
    page.on(
      "request",
      (request) => /^(data:|https?:\/\/127.0.0.1)/.test(request.url()) || problems.push(request.url()),
    );
    onTestFinished(() => page.close());
    await prepare?.(page);
    await page.goto(link);
    const press = (name) => page.getByRole("button", { name, exact: true }).click();
    const reads = (text) => page.getByText(text).filter({ visible: true }).waitFor();
    const takeControl = () => press("Take control").then(() => reads("You have control."));
    return { page, problems, press, reads, takeControl };
  }

  test("a person logs in through noVNC, and the agent reads the page, again after a restart", async () => {
    const [store, errors] = [tempDir(), []];
    const first = await withSite({ definition: { bus: embeddedBus({ dir: store }), errors } });
    const { use, open, site, options, workspace } = first;
    expect(await open("/account")).toMatch(/"Log in"/);
    const reason = 'Log in to the bank. <img src="x" onerror="document.title=1"><b>Now</b>';
    const { link, ended } = await requestLogin(first, reason);

    const preview = await visit(link);
    await preview.reads("Take control");
    const { page, problems, press, reads, takeControl } = await visit(link);
    await reads(reason);
    await takeControl();
    await preview.press("Take control");
    await preview.reads(DEAD);
    await page.reload();
    await reads("You have control.");
    await reads(reason);

    const attempts = {
      ...{
        take_screenshot: {},
        read_page: {},
        click: MIDDLE,
        type_text: { text: "x" },
        press_key: { key: "a" },
      },
      ...{ scroll: { direction: "up" }, open_url: { url: site.url } },
      upload_file: { ...MIDDLE, path: await workspace.write("file", "") },
    };
    for (const [name, input] of Object.entries(attempts))
      expect(await use(name, input)).toMatch(/^Error: The desktop is with the user/);

    await page.locator("#screen canvas").click();
    await site.asked("/focused");
    await page.keyboard.type(PASSWORD);
    await site.asked(`/typed/${PASSWORD.length}`);
    await page.keyboard.press("Enter");
    await site.loggedIn();
    await press("Done");
    await reads("Thank you");
    expect(await ended()).toMatch(/pressed Done/);
    expect(await use("read_page")).toMatch(/Balance: 42 crowns/);
    expect([site.views(), problems]).toEqual([3, []]);
    await page.reload();
    await reads(DEAD);
    expect(processesIn(options.dir).filter(({ command }) => /^(x11vnc|socat -t 2 )/.test(command))).toEqual(
      [],
    );

    await first.runtime.close();
    signalIn(options.dir, CHROMIUM, "SIGTERM");
    await allEndedIn(options.dir);
    // Before the store is opened again its log is not yet compressed, as the reason's presence shows.
    expect(filesWith(store, "Log in to the bank.")).not.toEqual([]);
    expect([...filesWith(store, PASSWORD), ...filesWith(options.dir, PASSWORD), ...errors]).toEqual([]);
    const token = new URL(link).hash.slice(1);
    expect(filesWith(options.dir, token)).toEqual([]);
    expect((await auditOf(workspace)).map(({ action }) => action)).toContain("login_control");

    const second = await withDesktop({ ...options, definition: { bus: embeddedBus({ dir: store }) } });
    await second.use("open_url", { url: `${site.url}/account` });
    expect(await second.use("read_page")).toMatch(/Balance: 42 crowns/);
    const seen = JSON.stringify([first.model.requests, second.model.requests]);
    expect([seen.includes(PASSWORD), seen.includes(token)]).toEqual([false, false]);
  });

  test("a login from a phone lasts, although the worker is killed straight after Done", async () => {
    const site = await startSite();
    const options = { dir: tempDir(), desktop: true, network: site.network };
    const worker = await startLoginWorker(options, `${site.url}/account`);

    const { page, press, reads, takeControl } = await visit(worker.link, PHONE);
    await takeControl();
    await page.locator("#screen canvas").tap();
    await site.asked("/focused");
    await page.getByLabel("Text to type").fill(PASSWORD);
    await press("Enter");
    await site.loggedIn();
    await press("Done");
    await reads("Thank you");
    // As in a power cut, the browser gets no moment to write.
    signalIn(options.dir, CHROMIUM, "SIGSTOP");
    signalIn(options.dir, /^\/bin\/bash --norc/, "SIGKILL");
    worker.kill("SIGKILL");
    await allEndedIn(options.dir);

    const { use } = await withDesktop(options);
    await page.reload();
    await reads(DEAD);
    expect(await use("open_url", { url: `${site.url}/account` })).toMatch(/"Account"/);
  });

  test("a login that is declined, cancelled or loses its worker is discarded, and earlier ones stay", async () => {
    const started = await withSite({ pages: PAGES });
    const { agent, news, use, open, site, options } = started;
    async function stored() {
      await open("/store");
      return until(async () => /Stored: (.*)\./.exec(await use("read_page"))?.[1]);
    }
    async function logIn(link, name) {
      const visitor = await visit(link);
      await visitor.takeControl();
      await visitor.page.locator("#screen canvas").click();
      await visitor.page.keyboard.type(`${name}\n`);
      await site.asked(`/stored/${name}`);
      return visitor;
    }
    await open("/store");
    await use("type_text", { text: "earlier\n" });
    await site.asked("/stored/earlier");
    const before = "name=earlier | earlier | earlier";
    expect(await stored()).toBe(before);

    const declined = await requestLogin(started);
    const { page, press, reads } = await logIn(declined.link, "declined-name");
    await press("Decline");
    await reads("You have declined");
    expect(await declined.ended()).toMatch(/The user declined.* is discarded/);
    expect(filesWith(options.dir, "declined-name")).toEqual([]);
    await page.reload();
    await reads(DEAD);
    expect(await stored()).toBe(before);

    const cancelled = await requestLogin(started);
    const second = await logIn(cancelled.link, "cancelled-name");
    await agent.ask(`Call cancel_task ${JSON.stringify({ task: cancelled.id })}`);
    await second.reads(DEAD);
    await news.next("tool", { callId: cancelled.id, status: "error" });
    await started.idle();

    const worker = await startLoginWorker(options, `${site.url}/store`);
    await logIn(worker.link, "crashed-name");
    await until(() => filesWith(options.dir, "crashed-name").length > 1);
    worker.kill("SIGKILL");
    await allEndedIn(options.dir);
    expect(await stored()).toBe(before);
  });

  test("behind an HTTPS proxy, under a path, the page outlasts failures, types all text in order, and zooms", async () => {
    const [proxy, port] = await Promise.all([httpsProxy({ prefix: "/login/one" }), freePort()]);
    proxy.forwardTo(`http://127.0.0.1:${port}`);
    const login = { port, publicUrl: `${proxy.origin}/login/one` };
    const started = await withSite({ pages: PAGES, desktop: { login } });
    const { site, options } = started;
    await started.open("/fields");
    const { link, ended } = await requestLogin(started);
    const { page, problems, press, reads, takeControl } = await visit(link, {
      ...PHONE,
      ignoreHTTPSErrors: true,
      async prepare(page) {
        await page.route("**/look", (route) => route.abort(), { times: 1 });
        await page.route("**/look", (route) => route.fulfill({ status: 502, body: "Bad Gateway" }), {
          times: 1,
        });
        await page.route("**/rfb.js", (route) => route.abort(), { times: 1 });
      },
    });
    await takeControl();

    // Its next request waits, or the notice could be gone before it is seen.
    const seen = deferred();
    await page.route("**/look", (route) => seen.promise.then(() => route.continue()));
    signalIn(options.dir, /^x11vnc/, "SIGKILL");
    await reads("Connecting again");
    seen.resolve();
    await reads("You have control.");

    const [canvas, box] = [page.locator("#screen canvas"), page.getByLabel("Text to type")];
    const pixelsOf = (colour) =>
      canvas.evaluate((view, colour) => {
        const { data } = view.getContext("2d").getImageData(0, 0, view.width, view.height);
        // Parts of the screen come as JPEG.
        const isNear = (pixel) =>
          colour.every((value, at) => Math.abs(((pixel >> (8 * at)) & 255) - value) < 20);
        return new Uint32Array(data.buffer).filter(isNear).length;
      }, colour);
    const zoomsTo = async (colour) =>
      (await canvas.evaluate(({ width }) => width)) === PHONE.viewport.width &&
      (await pixelsOf(colour)) > 6500;
    await press("Zoom");
    await expect.poll(() => zoomsTo(RED)).toBe(true);

    let count = 0;
    const arrives = async (text) => {
      const texts = () => site.requests.filter(({ url }) => url === "/text");
      expect((await until(() => texts()[count])).body).toBe(text);
      count++;
    };
    for (const text of [PASSWORD, "Paßwort 🔑"]) {
      await box.fill(text);
      await press("Enter");
      await arrives(text);
    }

    await page.route("**/type", (route) => route.abort(), { times: 1 });
    await box.fill("später");
    await press("Enter");
    await reads("That was not typed");
    await press("Tab");
    await arrives("später");
    await expect.poll(() => zoomsTo(GREEN)).toBe(true);

    await press("Zoom");
    await box.fill("before the tap");
    const { width } = await canvas.boundingBox();
    await canvas.tap({ position: { x: width * 0.8, y: width * 0.53 } });
    await arrives("before the tap");

    const devTools = await page.context().newCDPSession(page);
    async function pressKeys(text) {
      for (const key of text)
        for (const type of ["keyDown", "keyUp"])
          await devTools.send("Input.dispatchKeyEvent", {
            type,
            key,
            code: "KeyQ",
            text: type === "keyDown" ? key : "",
          });
    }
    const keys = "grünöläßÜ€aЖbяcλdéeñ";
    await pressKeys(keys);
    await page.keyboard.press("Backspace");
    for (const [draft, text] of [
      ["^", "ê"],
      ["nihon", "日本"],
    ]) {
      await devTools.send("Input.imeSetComposition", { text: draft, selectionStart: 1, selectionEnd: 1 });
      await devTools.send("Input.insertText", { text });
    }
    await page.keyboard.type("!\n");
    await arrives(`${keys.slice(0, -1)}ê日本!`);

    // Chromium offers a shortcut to the page first, and keys that follow go there too until the focus has moved.
    await page.keyboard.press("Control+l");
    await site.asked("/left");
    // The browser's own dialog is no page, and greys the page out.
    await page.keyboard.type(`${site.url}/basic\n`);
    await site.asked("/basic");
    await expect.poll(() => pixelsOf(GREY)).toBeGreaterThan(500_000);
    await pressKeys("jürgen");
    await page.keyboard.press("Tab");
    await box.fill("ÖßЖ日x");
    await press("Enter");
    await arrives("jürgen:ÖßЖ日x");

    await press("Done");
    await reads("Thank you");
    expect(await ended()).toMatch(/pressed Done/);
    expect(problems).toEqual([]);
  });

  test("a link admits one person, from its own page, until the task is cancelled or fails", async () => {
    const { port, free } = await takenPort();
    const publicUrl = "https://agents.example.com/worker-1";
    const started = await withDesktop({ desktop: { login: { port, publicUrl } } });
    await started.agent.ask('Call request_login {"reason":"Too soon."}');
    expect((await started.news.next("tool", { status: "error" })).text).toMatch(
      /EADDRINUSE.*desktop.login.port/,
    );
    await free();
    await started.idle();

    const { id, link } = await requestLogin(started);
    expect(link).toMatch(/^https:\/\/agents.example.com\/worker-1\/#[\w-]{43}$/);
    const at = `http://127.0.0.1:${port}/`;
    expect((await fetch(at)).headers.get("content-security-policy")).toMatch(/default-src 'none'/);
    expect((await fetch(`${at}novnc/package.json`)).status).toBe(404);
    const [me, other] = [client(link, { at }), client(link, { at, key: THEIRS })];
    const elsewhere = client(link, { at, origin: "https://other.example.com" });
    expect([await elsewhere.post("take"), await client(`${link}x`, { at }).post("take")]).toEqual([410, 410]);
    expect([await me.post("done"), await me.post("type"), await me.post("take", { key: "" })]).toEqual([
      409, 409, 400,
    ]);
    await expect(me.watch()).rejects.toThrow(/403/);
    expect([await me.post("take"), await me.post("take")]).toEqual([200, 200]);
    for (const verb of ["look", "take", "type", "focus", "done", "decline"])
      expect(await other.post(verb)).toBe(410);
    for (const stranger of [other, elsewhere]) await expect(stranger.watch()).rejects.toThrow(/403/);

    const replaced = await me.watch();
    const { greeting, closed } = await me.watch();
    expect([greeting, await replaced.closed]).toEqual(["RFB 003.008\n", 4001]);
    await started.agent.ask(`Call cancel_task ${JSON.stringify({ task: id })}`);
    expect(await closed).toBe(4000);
    expect((await started.news.next("tool", { callId: id, status: "error" })).text).toMatch(/cancelled/);
    expect(await me.post("look")).toBe(410);
    await started.idle();

    // Without a copy of the profile, a login could not be discarded.
    const next = await requestLogin(started);
    const { dir } = started.options;
    const profile = readdirSync(dir, { recursive: true }).find((path) => path.endsWith("profile/chromium"));
    writeFileSync(join(dir, profile, "unreadable"), "", { mode: 0 });
    await client(next.link, { at }).post("take");
    expect(await next.ended()).toMatch(/profile could not be copied/);
    await started.agent.delete();
    await started.runtime.close();
    await expect.poll(() => me.post("look")).toBe("closed");
  });

  test("a link expires, while another agent's on the same port goes on until its browser dies", async () => {
    const port = await freePort();
    const [patient, hasty] = await Promise.all([
      withDesktop({ desktop: { login: { port } } }),
      withDesktop({ desktop: { login: { port, linkMs: 1 } } }),
    ]);
    const pending = await requestLogin(patient);
    const expired = await requestLogin(hasty);
    expect(await expired.ended()).toMatch(/expired before the user took control/);
    expect([await client(expired.link).post("take"), await client(pending.link).post("take")]).toEqual([
      410, 200,
    ]);
    await (await visit(expired.link)).reads(DEAD);
    expect(await hasty.use("take_screenshot")).toMatch(/^The page is/);

    const { closed } = await client(pending.link).watch();
    signalIn(patient.options.dir, CHROMIUM, "SIGKILL");
    expect(await pending.ended()).toMatch(/browser closed before the login was finished/);
    await closed;
    expect(await client(pending.link).post("look")).toBe(410);
  });

  test("an agent that cannot reach its person is told so, and keeps its desktop", async () => {
    const { agent, news, use, idle } = await withDesktop({ definition: { messaging: undefined } });
    await agent.ask('Call request_login {"reason":"Log in."}');
    expect((await news.next("tool", { status: "error" })).text).toMatch(/no `messaging`/);
    await idle();
    expect(await use("read_page")).toMatch(/^The page is/);
  });

  test("a halt withdraws the link, and control runs out", async () => {
    const started = await withDesktop({ desktop: { login: { controlMs: 1 } } });
    const halted = await requestLogin(started);
    await started.agent.interrupt();
    expect((await started.news.next("stopped")).confirmed).toHaveLength(1);
    expect(await client(halted.link).post("take")).toBe(410);

    const { link, ended } = await requestLogin(started);
    expect(await client(link).post("take")).toBe(200);
    expect(await ended()).toMatch(/time ran out before they pressed Done.* is discarded/);
  });
});
