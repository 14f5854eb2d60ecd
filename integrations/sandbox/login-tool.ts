import { z } from "zod";
import type { Tool } from "../../actors/index.ts";
import { lendDesktop } from "../../sandbox/desktop/desktop.ts";
import { openPage, servePage } from "../../sandbox/desktop/login/listeners.ts";
import { Login, type Outcome } from "../../sandbox/desktop/login/login.ts";
import type { DesktopConfig } from "./desktop-options.ts";
import type { DefineSandboxTool } from "./sandbox-tool.ts";

/** For the browser to start and to close. The runtime's own timeout could not say how far the person came. */
const MARGIN_MS = 180_000;

const REPORTS: Record<Outcome, string> = {
  done: "The user pressed Done, and the desktop is yours again. Look at the page to see whether it worked.",
  declined: "The user declined. Do not ask again unless they tell you to.",
  unopened: "The link expired before the user took control. Nothing has changed.",
  unfinished: "The user took control, but the time ran out before they pressed Done.",
  cancelled: "The request was cancelled, and its link no longer works.",
  lost: "The browser closed before the login was finished, and the link no longer works.",
  uncopied:
    "The user could not be given control, since the browser's profile could not be copied. The disk may be full.",
};
const DISCARDED = " What they did is discarded, and your tabs are closed. Your earlier logins are kept.";

const durationInWords = (ms: number): string =>
  ms < 120_000 ? `${Math.ceil(ms / 1000)} seconds` : `${Math.floor(ms / 60_000)} minutes`;

export function loginTool(define: DefineSandboxTool, settings: DesktopConfig, dir: string): Tool {
  const { linkMs, controlMs, urgency, ...where } = settings.login;
  const place = { ...where, dir };
  return define({
    name: "request_login",
    description:
      "Ask the user to take over your browser: to log in, pass a second factor or solve a CAPTCHA. Never solve " +
      "a CAPTCHA yourself, or ask for a password in a message. Open the page first. The user is sent a link, " +
      "and until this task ends you can neither see nor use the desktop. A login lasts, so first see if you have one.",
    input: z.object({
      reason: z.string().trim().min(1).max(500).describe("For the user: what to do, on which site, and why."),
    }),
    background: true,
    timeoutMs: linkMs + controlMs + MARGIN_MS,
    onStart: ({ signal }) => servePage(place, signal),
    async run(input, context) {
      const { sandbox, signal, callId, address, progress, tell } = context;
      const reason = sandbox.mask.text(input.reason);
      const serve = await openPage(place);
      let taken = false;
      const lent = lendDesktop({ sandbox, settings, signal }, async (session) => {
        const onControl = (): void => {
          taken = true;
          progress("The user has control.");
          sandbox.audit({ action: "login_control", callId }).catch(() => {});
        };
        const agent = `${address.kind}/${address.name}`;
        const login = new Login(session, { agent, reason, linkMs, controlMs, onControl });
        const cancel = (): Promise<Outcome> => login.end("cancelled");
        signal.addEventListener("abort", cancel);
        try {
          const link = serve(login);
          const text = `${reason}\n\nTake over my browser with this link. It works once, within ${durationInWords(linkMs)}:\n${link}`;
          await tell({ title: "Your agent needs you in its browser", text, urgency });
          progress("The user has been sent the link.");
          return await login.outcome;
        } finally {
          signal.removeEventListener("abort", cancel);
          await cancel();
        }
      });
      context.stepAside();
      const outcome = await lent;
      if (outcome === "done") return REPORTS.done;
      throw new Error(`${REPORTS[outcome]}${taken ? DISCARDED : ""}`);
    },
  });
}
