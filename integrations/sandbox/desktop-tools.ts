import { pathToFileURL } from "node:url";
import { z } from "zod";
import type { Tool } from "../../actors/index.ts";
import { clip, quote } from "../../base/text.ts";
import type { Page } from "../../sandbox/desktop/browser.ts";
import { useDesktop } from "../../sandbox/desktop/desktop.ts";
import type { Session } from "../../sandbox/desktop/session.ts";
import { findFile, workspacePath } from "../../sandbox/files.ts";
import { WORKSPACE } from "../../sandbox/layout.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { loginTool } from "./login-tool.ts";
import type { Settings } from "./options.ts";
import { path } from "./path-input.ts";
import type { DefineSandboxTool, SandboxContext } from "./sandbox-tool.ts";

/** A call may have to start the browser, and then wait for a page. */
const timeoutMs = 150_000;
const LABEL_CHARS = 300;

export function desktopTools(
  define: DefineSandboxTool,
  { desktop: settings, dir, limits }: Settings,
): Tool[] {
  if (!settings) return [];
  const { width, height } = settings;
  const point = z.object({ x: z.int().min(0).lt(width), y: z.int().min(0).lt(height) });

  const use = <Result>({ sandbox, signal }: SandboxContext, work: (session: Session) => Promise<Result>) =>
    useDesktop({ sandbox, settings, signal }, work);

  /** Once the action has had its effect the call succeeds, even if that effect was to close the browser. */
  const act = (context: SandboxContext, action: (session: Session) => Promise<unknown>): Promise<string> =>
    use(context, async (session) => {
      const { browser } = session;
      const said = await action(session);
      const after = async (): Promise<string> => {
        await browser.settle();
        await browser.saveCookies();
        return describe(await browser.page(), context.sandbox);
      };
      return `${said ?? "Done."} ${await after().catch((error: Error) => error.message)}`;
    });

  const screenshot = define({
    name: "take_screenshot",
    description: `See your desktop: a web browser on a screen of ${width} by ${height} pixels.`,
    readOnly: true,
    timeoutMs,
    run: (_, context) =>
      use(context, async ({ display, browser }) => {
        const [data, page] = await Promise.all([display.screenshot(), browser.page()]);
        return context.show(describe(page, context.sandbox), [{ mediaType: "image/png", data }]);
      }),
  });

  const read = define({
    name: "read_page",
    description:
      "Read the text and links of the page in your browser, without its frames. Cheaper than a screenshot.",
    input: z.object({ offset: z.int().min(0).default(0).describe("The characters to skip.") }),
    readOnly: true,
    timeoutMs,
    run: ({ offset }, context) =>
      use(context, async ({ browser }) => {
        // It is masked whole, so that no offset can cut a credential in two.
        const text = context.sandbox.mask.text(await browser.text());
        const end = offset + limits.shownChars;
        const more = end < text.length ? `\n… (The page goes on. Read more from offset ${end}.)` : "";
        return `${describe(await browser.page(), context.sandbox)}\n${text.slice(offset, end).toWellFormed()}${more}`;
      }),
  });

  const open = define({
    name: "open_url",
    description:
      "Open a web page in your browser, or a file from your workspace. Downloads go to /workspace/downloads. " +
      "The browser closes when it is long unused: its logins last, and its tabs do not.",
    input: z.object({
      url: z.string().min(1).max(8000).describe("An http or https URL, or a path under /workspace."),
    }),
    timeoutMs,
    run(input, context) {
      const url = urlOf(input.url);
      return act(context, async ({ browser }) => {
        const opened = await browser.open(url, context.signal).catch(withAdvice);
        return opened === "download"
          ? `That is a file, which is being saved in ${WORKSPACE}/downloads.`
          : "Opened.";
      });
    },
  });

  const click = define({
    name: "click",
    description: "Click on your desktop, at a point in pixels from the top left of a screenshot.",
    input: point.extend({
      button: z.enum(["left", "middle", "right"]).default("left"),
      count: z.int().min(1).max(3).default(1).describe("2 is a double click."),
    }),
    timeoutMs,
    run: (input, context) => act(context, ({ display }) => display.click(input)),
  });

  const type = define({
    name: "type_text",
    description:
      "Type on your desktop, into the field that you have clicked. Give one of text, credential and secret.",
    input: z
      .object({
        text: z.string().min(1).max(10_000).optional().describe("A line break presses Enter."),
        credential: z.string().optional().describe("The name of one of your credentials."),
        secret: z.string().optional().describe("A reference from ask_user."),
      })
      .refine((input) => Object.keys(input).length === 1, "give exactly one of text, credential and secret"),
    timeoutMs,
    run({ text, credential, secret }, context) {
      const value =
        text ??
        (secret === undefined ? context.sandbox.credential(credential ?? "") : context.reveal(secret));
      return act(context, (session) => session.type(value, context.signal));
    },
  });

  const press = define({
    name: "press_key",
    description:
      "Press a key on your desktop, such as Enter, Tab, Escape, Page_Down, ctrl+a, ctrl+minus or alt+Left.",
    input: z.object({ key: z.string().min(1).max(50) }),
    timeoutMs,
    run: ({ key }, context) => act(context, ({ display }) => display.key(key)),
  });

  const scroll = define({
    name: "scroll",
    description:
      "Turn the mouse wheel on your desktop, over a point. By default that is the middle of the screen.",
    input: point.partial().extend({
      direction: z.enum(["up", "down", "left", "right"]),
      notches: z.int().min(1).max(50).default(5).describe("Each is about 120 pixels."),
    }),
    timeoutMs,
    run: ({ x = width >> 1, y = height >> 1, ...wheel }, context) =>
      act(context, ({ display }) => display.scroll({ x, y, ...wheel })),
  });

  const upload = define({
    name: "upload_file",
    description:
      "Click a page's button for choosing a file, at this point, and choose one from your workspace.",
    input: point.extend({
      path,
    }),
    timeoutMs,
    async run({ path, ...where }, context) {
      // Chromium would take a link, or any other path, and send nothing.
      const file = await findFile(context.sandbox, { path, signal: context.signal });
      return act(context, ({ browser, display }) => browser.choose(file, () => display.click(where)));
    },
  });

  return [screenshot, read, open, click, type, press, scroll, upload, loginTool(define, settings, dir)];
}

function describe({ url, title, dialog, status }: Page, { mask }: Sandbox): string {
  const label = (text: string): string => quote(clip(mask.text(text), LABEL_CHARS));
  return [
    `The page is ${label(title)} at ${label(url)}.`,
    ...(status ? [`It came with HTTP status ${status}.`] : []),
    ...(dialog === undefined ? [] : [`It waits for an answer to the dialog ${label(dialog)}.`]),
  ].join(" ");
}

function urlOf(given: string): string {
  if (given.startsWith("/")) return pathToFileURL(workspacePath(given)).href;
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url.href;
  if (url?.href.startsWith(`file://${WORKSPACE}/`)) return url.href;
  throw new Error(
    `Give a URL that starts with https:// or http://, or a path that starts with ${WORKSPACE}/.`,
  );
}

function withAdvice(error: Error): never {
  if (/TUNNEL_CONNECTION_FAILED/.test(error.message))
    error.message += ". The host is not on your sandbox's allow-list, or cannot be reached.";
  if (/INTERNET_DISCONNECTED|NAME_NOT_RESOLVED/.test(error.message))
    error.message += ". Your sandbox has no network.";
  if (/CONNECTION_REFUSED/.test(error.message))
    error.message += ". Nothing on your computer listens on that port. Start a server with monitor_shell.";
  throw error;
}
