import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { DevTools } from "./devtools.ts";
import { type Area, areaSchema, FOCUSED_AREA } from "./focus.ts";

const LOAD_MS = 20_000;
const QUICK_EVALUATE_MS = 2000;
const POLL_MS = 50;
/** About how long input takes to reach a page, and the page to start what follows from it. */
const REACTION_MS = 150;
const PAGE_CHARS = 1_000_000;

const attachedSchema = z.object({ sessionId: z.string() });
const dialogSchema = z.object({ type: z.string(), message: z.string() });
const valueSchema = z.object({ result: z.object({ value: z.unknown().optional() }) });
const infoSchema = z.object({ targetInfo: z.object({ url: z.string(), title: z.string() }) });
const navigationSchema = z.object({ errorText: z.string().optional(), isDownload: z.boolean().optional() });
const chooserSchema = z.object({ backendNodeId: z.number().optional() });

const KEYS: Record<string, object> = {
  "\n": { key: "Enter", code: "Enter", windowsVirtualKeyCode: 13, text: "\r" },
  "\t": { key: "Tab", code: "Tab", windowsVirtualKeyCode: 9 },
};

export interface Page {
  url: string;
  title: string;
  /** The text of an alert or a question, which stops the page until it is answered. */
  dialog?: string;
  /** The HTTP status, if it is that of an error. */
  status?: number;
}

/** The actions that use Chromium's DevTools rather than the mouse. Each method acts on the tab in front. */
export class Browser {
  readonly #devTools: DevTools;
  /** By their session ids, oldest first. */
  readonly #tabs = new Set<string>();
  readonly #dialogs = new Map<string, string>();

  constructor(devTools: DevTools) {
    this.#devTools = devTools;
    devTools.on("Target.attachedToTarget", attachedSchema, ({ sessionId }) => {
      this.#tabs.add(sessionId);
      // A pop-up, and the page that opened it, wait for the second although we ask them not to.
      for (const method of ["Page.enable", "Runtime.runIfWaitingForDebugger"])
        devTools.send(method, { sessionId }).catch(() => {});
    });
    devTools.on("Target.detachedFromTarget", attachedSchema, ({ sessionId }) => {
      this.#tabs.delete(sessionId);
      this.#dialogs.delete(sessionId);
    });
    devTools.on("Page.javascriptDialogOpening", dialogSchema, ({ message }, tab) =>
      this.#dialogs.set(tab, message),
    );
    devTools.on("Page.javascriptDialogClosed", z.unknown(), (_, tab) => this.#dialogs.delete(tab));
  }

  /** Resolves once its window is on the screen. */
  async connect(timeoutMs: number): Promise<void> {
    const params = {
      autoAttach: true,
      flatten: true,
      waitForDebuggerOnStart: false,
      filter: [{ type: "page" }],
    };
    await this.#devTools.send("Target.setAutoAttach", { params, timeoutMs });
    for (const deadline = Date.now() + LOAD_MS; this.#tabs.size === 0 && Date.now() < deadline; )
      await sleep(POLL_MS);
    await this.settle();
  }

  async page(): Promise<Page> {
    const sessionId = await this.#front();
    const { targetInfo } = infoSchema.parse(await this.#devTools.send("Target.getTargetInfo", { sessionId }));
    const dialog = this.#dialogs.get(sessionId);
    if (dialog !== undefined) return { ...targetInfo, dialog };
    const status = await this.#tryEvaluate(
      sessionId,
      'performance.getEntriesByType("navigation")[0]?.responseStatus',
    );
    return { ...targetInfo, ...(typeof status === "number" && status >= 400 && { status }) };
  }

  /** It rejects with Chromium's name for the failure, such as `net::ERR_NAME_NOT_RESOLVED`. */
  async open(url: string, signal: AbortSignal): Promise<"page" | "download"> {
    const sessionId = await this.#front();
    const answer = (accept: boolean): Promise<unknown> =>
      this.#devTools.send("Page.handleJavaScriptDialog", { sessionId, params: { accept } }).catch(() => {});
    if (this.#dialogs.has(sessionId)) await answer(false);
    const stop = this.#devTools.on("Page.javascriptDialogOpening", dialogSchema, ({ type }) => {
      if (type === "beforeunload") void answer(true);
    });
    // A site that hangs would otherwise hold the desktop, and the calls that follow an interrupt.
    const giveUp = (): void => void this.#devTools.send("Page.stopLoading", { sessionId }).catch(() => {});
    let outcome: z.infer<typeof navigationSchema>;
    try {
      signal.throwIfAborted();
      signal.addEventListener("abort", giveUp);
      const command = { sessionId, params: { url }, timeoutMs: LOAD_MS };
      outcome = navigationSchema.parse(await this.#devTools.send("Page.navigate", command));
    } finally {
      stop();
      signal.removeEventListener("abort", giveUp);
    }
    // On a blank tab the address bar has the keyboard focus, and would keep it.
    await this.#devTools.send("Page.bringToFront", { sessionId });
    if (outcome.isDownload) return "download";
    // That one means that the browser now asks for a name and a password.
    if (outcome.errorText && outcome.errorText !== "net::ERR_INVALID_AUTH_CREDENTIALS")
      throw new Error(`The page did not load: ${outcome.errorText}`);
    return "page";
  }

  /** Waits until the page has loaded and been drawn, or has had long enough for that. */
  async settle(): Promise<void> {
    const drawn = `new Promise((done) => {
      const answer = () => done(document.readyState === "complete");
      requestAnimationFrame(() => requestAnimationFrame(answer));
      setTimeout(answer, 500);
    })`;
    await sleep(REACTION_MS);
    for (const deadline = Date.now() + LOAD_MS / 2; Date.now() < deadline; await sleep(POLL_MS)) {
      const tab = await this.#front();
      const isReady = async (): Promise<unknown> => this.#dialogs.has(tab) || this.#tryEvaluate(tab, drawn);
      // A busy page may answer just after it has begun to navigate. Asking twice waits for the new page.
      if ((await isReady()) && (await isReady())) return;
    }
  }

  /** The text that the page shows, and then its links. */
  async text(): Promise<string> {
    const tab = await this.#front();
    if (this.#dialogs.has(tab)) return "";
    const read = `(() => {
      const links = [...document.links].filter((link) => link.checkVisibility() && /^(http|file)/.test(link.href));
      const lines = new Set(links.map((link) => link.innerText.replace(/\\s+/g, " ").trim() + " <" + link.href + ">"));
      const text = (document.body ?? document.documentElement)?.innerText ?? "";
      return [text, ...(lines.size ? ["", "Links:", ...lines] : [])].join("\\n").slice(0, ${PAGE_CHARS});
    })()`;
    const text = await this.#evaluate(tab, read, LOAD_MS);
    if (typeof text === "string") return text.toWellFormed();
    throw new Error("The page's text cannot be read. Take a screenshot.");
  }

  /** Enters text as an input method would. Resolves with false if the keyboard is not with the page. */
  async insert(text: string): Promise<boolean> {
    const sessionId = await this.#front();
    if (this.#dialogs.has(sessionId) || !(await this.#tryEvaluate(sessionId, "document.hasFocus()")))
      return false;
    for (const piece of text.split(/([\n\t])/).filter(Boolean)) {
      const key = piece.length === 1 && KEYS[piece];
      if (!key) await this.#devTools.send("Input.insertText", { sessionId, params: { text: piece } });
      else
        for (const type of ["keyDown", "keyUp"])
          await this.#devTools.send("Input.dispatchKeyEvent", { sessionId, params: { ...key, type } });
    }
    return true;
  }

  /** Where the focused field is on the screen, if a page has one. */
  async focused(): Promise<Area | undefined> {
    return areaSchema.safeParse(await this.#tryEvaluate(await this.#front(), FOCUSED_AREA)).data;
  }

  /** Answers the file chooser that `click` opens. The chooser itself is off, since it could pick the profile. */
  async choose(file: string, click: () => Promise<void>): Promise<void> {
    const sessionId = await this.#front();
    const intercept = (enabled: boolean): Promise<unknown> =>
      this.#devTools.send("Page.setInterceptFileChooserDialog", { sessionId, params: { enabled } });
    let backendNodeId: number | undefined;
    const stop = this.#devTools.on("Page.fileChooserOpened", chooserSchema, (chooser, tab) => {
      if (tab === sessionId) backendNodeId = chooser.backendNodeId;
    });
    try {
      await intercept(true);
      await click();
      for (const deadline = Date.now() + 2 * QUICK_EVALUATE_MS; !backendNodeId && Date.now() < deadline; )
        await sleep(POLL_MS);
      if (!backendNodeId) throw new Error("It was clicked, but that did not ask for a file.");
      await this.#devTools.send("DOM.setFileInputFiles", {
        sessionId,
        params: { backendNodeId, files: [file] },
      });
    } finally {
      stop();
      await intercept(false).catch(() => {});
    }
  }

  /** Chromium writes cookies every 30 s, but at once when asked to delete some, even if there are none. */
  async saveCookies(): Promise<void> {
    const [sessionId] = this.#tabs;
    const params = { origin: "https://nowhere.invalid", storageTypes: "cookies" };
    await this.#devTools.send("Storage.clearDataForOrigin", { params, ...(sessionId && { sessionId }) });
  }

  /** Leaves each tab on its page, with no way back to a form that was filled in, or sent. */
  async forgetHistory(): Promise<void> {
    const forget = (sessionId: string): Promise<unknown> =>
      this.#devTools.send("Page.resetNavigationHistory", { sessionId, timeoutMs: QUICK_EVALUATE_MS });
    await Promise.allSettled([...this.#tabs].map(forget));
  }

  /**
   * Finds the tab in front by asking each page. One that is too busy to answer is preferred to one that says it is
   * hidden.
   */
  async #front(): Promise<string> {
    const rank = async (tab: string): Promise<number> => {
      if (this.#dialogs.has(tab)) return 4;
      const said = await this.#tryEvaluate(tab, "document.hasFocus() ? 3 : document.hidden ? 0 : 2");
      return typeof said === "number" ? said : 1;
    };
    const tabs = [...this.#tabs];
    const ranks = tabs.length > 1 ? await Promise.all(tabs.map(rank)) : [0];
    const front = tabs[ranks.lastIndexOf(Math.max(...ranks))];
    if (front) return front;
    throw new Error("The browser has closed. It starts again when it is next used.");
  }

  /** Resolves with nothing if the page is busy, or gives way to another meanwhile. */
  #tryEvaluate(tab: string, expression: string): Promise<unknown> {
    return this.#evaluate(tab, expression, QUICK_EVALUATE_MS).catch(() => undefined);
  }

  async #evaluate(sessionId: string, expression: string, timeoutMs: number): Promise<unknown> {
    const params = { expression, returnByValue: true, awaitPromise: true };
    return valueSchema.parse(await this.#devTools.send("Runtime.evaluate", { sessionId, params, timeoutMs }))
      .result.value;
  }
}
