import { once } from "node:events";
import { readdirSync } from "node:fs";
import { sandboxTools } from "safepoint/sandbox";
import { describe, expect, onTestFinished, test } from "vitest";
import { checkDesktop } from "../../../sandbox/desktop/check.ts";
import { bubblewrap } from "../../../sandbox/isolation/bubblewrap.ts";
import { succeeds } from "../../../sandbox/isolation/launch.ts";
import { Sandbox } from "../../../sandbox/sandbox.ts";
import {
  allEndedIn,
  CHROMIUM,
  FILL,
  familyOf,
  filesWith,
  MIDDLE,
  needsDesktop,
  PASSWORD,
  processesIn,
  programsIn,
  startLoginWorker,
  startSite,
  startWorker,
  withDesktop,
  withSite,
} from "../../support/desktop.ts";
import { start, tempDir, until } from "../../support/harness.ts";
import { auditOf, serveOwn } from "../../support/sandbox.ts";

const { there, title } = needsDesktop("the desktop");

const EDITOR = `<textarea ${FILL} oninput="document.querySelector('pre').textContent = JSON.stringify(value)"
  ondblclick="document.title = 'double'" oncontextmenu="document.title = 'right'; return false"></textarea><pre></pre>`;

/** Runs xdotool on the screen of the one agent in `dir`. */
async function xdotool(dir, ...words) {
  const start = await bubblewrap().prepare();
  await succeeds(
    start({
      ...{
        script: 'xdotool "$@"',
        argv: words,
        cwd: "/",
        env: { PATH: "/usr/bin", DISPLAY: ":0" },
        secrets: {},
      },
      mounts: [{ source: `${dir}/${readdirSync(dir)[0]}/files/display`, target: "/tmp/.X11-unix" }],
      limits: { memoryBytes: 2 ** 28, processes: 8, fileBytes: 0 },
    }),
  );
}

describe("the desktop's options", () => {
  const namesWith = (desktop) => sandboxTools({ dir: tempDir(), desktop }).map(({ name }) => name);

  test("give no desktop tools unless asked", () => {
    expect(namesWith(true)).toContain("take_screenshot");
    expect([...namesWith(undefined), ...namesWith(false)]).not.toContain("take_screenshot");
  });

  test.each([
    [{ width: 10 }, /desktop\.width/],
    [{ login: { host: "0.0.0.0" } }, /HTTPS proxy/],
    [{ login: { port: 8443, publicUrl: "http://login.example.com" } }, /https:\/\/ URL/],
    [{ login: { publicUrl: "https://login.example.com" } }, /fixed port/],
  ])("refuse %j", (desktop, problem) => expect(() => namesWith(desktop)).toThrow(problem));
});

describe.skipIf(!there)(title, () => {
  test("starts when first used, shows the model a PNG, and leaves nothing when the agent is deleted", async () => {
    const { use, shell, agent, transcript, options } = await withDesktop({
      desktop: { width: 900, height: 600 },
    });
    await shell("echo '<title>Chart</title><h1>Sales</h1>' >'a chart.html'");
    expect(processesIn(options.dir)).toEqual([]);
    expect(await use("open_url", { url: "/workspace/project/a chart.html" })).toMatch(
      /^Opened. The page is "Chart"/,
    );
    await use("take_screenshot");
    const [image] = transcript().flatMap(({ images = [] }) => images);
    const png = Buffer.from(image.url.replace("data:image/png;base64,", ""), "base64");
    expect([png.toString("latin1", 1, 4), png.readUInt32BE(16), png.readUInt32BE(20)]).toEqual([
      "PNG",
      900,
      600,
    ]);
    expect(await use("click", { x: 900, y: 0 })).toMatch(/Invalid arguments/);
    expect(await use("open_url", { url: "http://127.0.0.1:8000/" })).toMatch(
      /Nothing on your computer listens/,
    );

    // Chromium's own sandbox puts pages in a further namespace, which gives them one more process id.
    const depthOf = (status) => /^NSpid:(.*)/m.exec(status)[1].split("\t").length;
    await until(() => new Set(familyOf(programsIn(options.dir, CHROMIUM)[0].pid).map(depthOf)).size > 1);
    await agent.delete();
    expect([processesIn(options.dir), readdirSync(options.dir)]).toEqual([[], []]);
  });

  test.each([
    ["no network", undefined, "localhost"],
    ["a network", { allow: [] }, "localhost"],
    [
      "a port of the host's, by a name that has none of its cookies",
      { allow: ["localhost:1"] },
      "sandbox.localhost",
    ],
  ])("opens a command's server, and shows commands no socket, with %s", async (_, network, name) => {
    const { use, shell } = await withDesktop({ network });
    await serveOwn({ use, shell }, "<title>Mine</title>");
    const opened = await use("open_url", { url: "http://localhost:8000/a?b" });
    expect(opened).toMatch(/^Opened. The page is "Mine"/);
    expect(opened).toContain(`http://${name}:8000/a?b`);

    // By their flags and states, the sockets that listen. Only the abstract Unix ones need no file.
    expect(await shell("grep ' 00010000 .* @' /proc/net/unix")).toBe("Exit code 1.");
    // The monitor, the browser and this command have a proxy each.
    const [server, proxies] = [1, network ? 3 : 0];
    expect(await shell("cat /proc/net/tcp* | grep -c ' 0A '")).toBe(`Exit code 0.\n${server + proxies}\n`);
    expect(await shell("DISPLAY=:0 xdotool getmouselocation")).toContain("Can't open display");
    expect(await shell("socat ABSTRACT-LISTEN:/tmp/.X11-unix/X0,accept-timeout=1 -")).toContain(
      "already in use",
    );
  });

  test("does not start while a command has its display's number", async () => {
    const { use, shell } = await withDesktop();
    await use("monitor_shell", { command: "socat ABSTRACT-LISTEN:/tmp/.X11-unix/X0,fork /dev/null" });
    await shell("until grep -q @/tmp/.X11 /proc/net/unix; do sleep 0.01; done");
    expect(await use("take_screenshot")).toContain("One of your commands has an X server on display :0");
  });

  test("clicks, types, presses keys and scrolls, and what the model gives stays text", async () => {
    const pages = {
      "/edit": EDITOR,
      "/long": `<body style="height:9000px" onscroll="document.title = 'at ' + scrollY">`,
      "/busy": `<body onload="for (const end = Date.now() + 400; Date.now() < end; ); location = '/next'">`,
      "/next": (response) => setTimeout(() => response.end("<title>Next</title>"), 300),
      "/ask": `<button ${FILL} onclick="document.title = confirm('Sure?')"></button>`,
      "/opener": `<title>Opener</title><button ${FILL} onclick="open('/edit', '', 'width=400,height=400')"></button>`,
    };
    const { use, open, options } = await withSite({ pages });
    const shows = (pattern) => expect.poll(() => use("read_page")).toMatch(pattern);
    await open("/edit");
    await use("click", MIDDLE);
    const typed = ["--help $(id) 'A' \"b\" \\ <>\nexec id", " Éé 三😀\nz"];
    for (const text of typed) await use("type_text", { text });
    await shows(JSON.stringify(typed.join("")));
    for (const key of ["exec", "--help", "a exec id"])
      expect(await use("press_key", { key })).toMatch(/no key/);
    for (const key of ["Ctrl+A", "backspace", "B", "space", "minus"]) await use("press_key", { key });
    await shows('"B -"');
    // A busy machine may hold xdotool up while a key is down.
    await xdotool(options.dir, "keydown", "c", "sleep", "0.9", "keyup", "c", "key", "d");
    await shows('d"');
    expect(await use("read_page")).toContain('"B -cd"');
    await use("click", { ...MIDDLE, count: 2 });
    await shows('"double"');
    await use("click", { ...MIDDLE, button: "right" });
    await shows('"right"');

    expect(await open("/busy")).toMatch(/"Next"/);

    await open("/long");
    await use("scroll", { direction: "down", notches: 3 });
    await shows('"at 360"');

    await open("/ask");
    await use("click", MIDDLE);
    await shows('dialog "Sure?"');

    await open("/opener");
    await use("click", MIDDLE);
    await shows("/edit");
    await use("press_key", { key: "ctrl+w" });
    await shows('"Opener"');
  });

  test("runs the calls of one message in their order, and types a credential and a secret unseen", async () => {
    const site = await startSite({ "/edit": EDITOR });
    const dir = tempDir();
    let asked = 0;
    const credentials = async () => {
      // The first call is the slowest to reach the desktop.
      for (let turns = asked++ === 0 ? 200 : 0; turns > 0; turns--) await new Promise(setImmediate);
      return { BANK: `${PASSWORD}\n` };
    };
    const step = (name, input) => ({ name, input });
    const { agent, news, model, transcript } = await start({
      router: false,
      messaging: {},
      tools: sandboxTools({ dir, desktop: true, network: site.network, credentials }),
      script: [
        { calls: [step("ask_user", { question: "The code?", secret: true })] },
        "Waiting.",
        ({ messages }) => ({
          calls: [
            step("open_url", { url: `${site.url}/edit` }),
            step("click", MIDDLE),
            step("type_text", { credential: "BANK" }),
            step("type_text", { secret: /secret:\w+/.exec(messages.at(-1).text)[0] }),
            step("type_text", { credential: "toString" }),
            step("read_page", {}),
          ],
        }),
        // This offset would fall inside the secret.
        ({ messages }) => {
          const [, page] = /\n(.*)/s.exec(messages.at(-1).text);
          return { calls: [step("read_page", { offset: page.indexOf("secret:") + 2 })] };
        },
        "Typed.",
      ],
    });
    onTestFinished(() => agent.delete());
    await agent.ask("Go.");
    await agent.answer({ id: (await news.next("outgoing")).message.id, text: "code-918273" });
    await until(() => model.requests.length === 5);
    expect(transcript(3).at(-2).text).toMatch(/no credential toString. You have: BANK/);
    expect(transcript(3).at(-1).text).toMatch(/"\[credential BANK\]secret:\w+"/);
    expect(transcript().at(-1).text).toMatch(/\ncret:\w+/);
    for (const secret of [PASSWORD, "918273"]) {
      expect(JSON.stringify(model.requests)).not.toContain(secret);
      expect(filesWith(dir, secret).filter((path) => path.endsWith("audit.jsonl"))).toEqual([]);
    }
  });

  test("gives up on a site that hangs when the agent is halted", async () => {
    let closed = false;
    const pages = { "/hang": (response) => response.on("close", () => (closed = true)) };
    const { agent, news, site } = await withSite({ pages });
    await agent.send(`Call open_url ${JSON.stringify({ url: `${site.url}/hang` })}`);
    await site.asked("/hang");
    await agent.interrupt();
    expect((await news.next("tool", { status: "error" })).text).toMatch(/ERR_ABORTED/);
    await until(() => closed);
  });

  test("downloads to the workspace, uploads from it, and reaches only the hosts on the list", async () => {
    const pages = {
      "/report": (response) =>
        response.writeHead(200, { "content-disposition": "attachment; filename=report.csv" }).end("a,b\n"),
      "/upload": `<input type="file" ${FILL} onchange="fetch('/uploaded', { method: 'POST', body: files[0] })">`,
    };
    const { use, open, shell, site, workspace } = await withSite({ pages });
    const unlisted = await startSite();
    expect(await open("/report")).toMatch(/saved in \/workspace\/downloads/);
    await expect.poll(async () => `${await workspace.read("downloads/report.csv")}`).toBe("a,b\n");

    await open("/upload");
    expect(await use("upload_file", { ...MIDDLE, path: "missing" })).toMatch(/no file/);
    await shell("ln -s ~/downloads/report.csv latest.csv");
    expect(await use("upload_file", { ...MIDDLE, path: "latest.csv" })).toMatch(/^Done/);
    expect((await site.asked("/uploaded")).body).toBe("a,b\n");

    expect(await use("open_url", { url: `${unlisted.url}/account` })).toMatch(/status 403/);
    expect(unlisted.requests).toEqual([]);
    const hosts = (await auditOf(workspace)).flatMap(({ host }) => host ?? []);
    expect(new Set(hosts)).toEqual(new Set(["127.0.0.1"]));
  });

  test("stops a download that passes the disk quota, and starts again once there is room", async () => {
    const pages = {
      "/large": (response) =>
        response
          .writeHead(200, { "content-disposition": "attachment; filename=large.bin" })
          .write(Buffer.alloc(40 * 2 ** 20)),
      "/plain": "<title>Plain</title>",
    };
    const { open, shell, options } = await withSite({ pages, limits: { diskBytes: 32 * 2 ** 20 } });
    await open("/large");
    await allEndedIn(options.dir);
    // The browser's end has freed its temporary files, which may leave a little room.
    await shell("head -c 8M /dev/zero >~/downloads/more && sleep 600");
    expect(await open("/plain")).toMatch(/because your disk quota is 32 MiB/);
    await shell("rm ~/downloads/*");
    expect(await open("/plain")).toMatch(/Plain/);
  });

  test("keeps the profile and the display from the shell, and the browser's insides from the agent", async () => {
    const { use, open, site, shell } = await withSite({ pages: { "/plain": "<title>Plain</title>" } });
    await open("/plain");
    expect(
      await shell("ls -d /profile /tmp/.X11-unix 2>/dev/null; DISPLAY=:0 xdotool getmouselocation"),
    ).toMatch(/^Exit code 1.\nError: Can't open display/);

    for (const url of [
      "file:///profile/claim",
      "/workspace/../profile/claim",
      "javascript:1",
      "chrome://version",
    ])
      expect(await use("open_url", { url })).toMatch(/^Error: (Give a URL|.* is outside)/);
    await shell("cd; ln -s /profile/claim link.txt; ln -s /profile shared/folder");
    for (const url of ["/workspace/link.txt", "/workspace/shared/folder/claim"])
      expect(await use("open_url", { url })).toMatch(/did not load/);

    const enter = async (address) => {
      await open("/plain");
      await use("press_key", { key: "ctrl+l" });
      await use("type_text", { text: `${address}\n` });
    };
    for (const address of ["file:///profile/", "chrome://version", `view-source:${site.url}/plain`]) {
      await enter(address);
      await expect.poll(() => use("read_page")).toMatch(/blocked/);
    }
    await enter("javascript:void(document.title='Planted')");
    expect(await use("read_page")).toMatch(/^The page is "Plain"/);
  });

  test("closes when idle, and starts again with its session", async () => {
    const { open, site, options } = await withSite({ desktop: { idleMs: 1 } });
    await open("/enter");
    await allEndedIn(options.dir);
    expect(await open("/account")).toMatch(/"Account"/);
    expect(site.requests.filter(({ url }) => url === "/enter")).toHaveLength(1);
  });

  test("is taken over by another worker, which exits by itself and takes its browser with it", async () => {
    const { open, site, options } = await withSite();
    await open("/enter");
    const worker = await startWorker({ options, url: `${site.url}/account` });
    expect([await once(worker, "close"), worker.said()]).toEqual([
      [0, null],
      expect.stringContaining('"Account"'),
    ]);
    await allEndedIn(options.dir);
    expect(await open("/account")).toMatch(/"Account"/);
  });

  test("dies with a worker that is killed", async () => {
    const dir = tempDir();
    const worker = await startLoginWorker({ dir, desktop: true });
    expect(programsIn(dir, CHROMIUM)).toHaveLength(1);
    worker.kill("SIGKILL");
    await allEndedIn(dir);
  });

  test("ends on one worker when the agent is deleted on another", async () => {
    const { agent, options } = await withDesktop();
    await agent.ask("Hello.");
    const worker = await startLoginWorker(options);
    await agent.delete();
    await until(() => worker.said().includes("The browser closed"));
    expect([processesIn(options.dir), readdirSync(options.dir)]).toEqual([[], []]);
  });

  test("can be checked, and says what to install", async () => {
    const sandboxWith = (mounts) =>
      new Sandbox({
        ...{ dir: tempDir(), name: "doctor", sharesWith: "doctor", env: {}, credentials: {}, mounts },
        isolation: bubblewrap(),
        limits: { memoryBytes: 2 ** 28, processes: 64, fileBytes: 2 ** 30 },
      });
    await checkDesktop(sandboxWith([]));
    const hidden = ["Xvfb", "scrot"].map((name) => ({ source: "/etc/passwd", target: `/usr/bin/${name}` }));
    await expect(checkDesktop(sandboxWith(hidden))).rejects.toThrow(/Run: apt install xvfb scrot$/);
  });
});
