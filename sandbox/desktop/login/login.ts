import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import type { WebSocket } from "ws";
import { isSameSecret } from "../../../base/masking/same-secret.ts";
import type { Point } from "../display.ts";
import type { Area } from "../focus.ts";
import type { Session } from "../session.ts";
import { CLOSE_CODES, showTo, type Viewer } from "./viewer.ts";

/** Chromium writes local storage, where some sites keep their session, a second late and never on request. */
const STORAGE_MS = 1200;

/** `unopened` and `unfinished`: the time ran out. `lost`: the browser ended. `uncopied`: its profile could not be copied. */
export type Outcome = "done" | "declined" | "unopened" | "unfinished" | "cancelled" | "lost" | "uncopied";

export interface LoginOptions {
  /** Who asks, and why. */
  agent: string;
  reason: string;
  /** Until the person takes control. */
  linkMs: number;
  /** From then on. */
  controlMs: number;
  onControl(): void;
}

/**
 * What a visitor presents. The token is in the link. The page makes a random key, and only the first key to take
 * control is accepted.
 */
export interface Pass {
  token: string;
  key: string;
}

/** One request for a person's help, from its link to its end. What the person does is kept only if they press Done. */
export class Login {
  readonly token = randomBytes(32).toString("base64url");
  /** Resolves once the person is off the desktop and it is fit for the agent to see. It never rejects. */
  readonly outcome: Promise<Outcome>;
  readonly #session: Session;
  readonly #options: LoginOptions;
  /** Viewers and typing, so that the end can come after the last of them. */
  readonly #input = new PQueue({ concurrency: 1 });
  readonly #over = new AbortController();
  #key: string | undefined;
  #viewer: Viewer | undefined;
  #timer: NodeJS.Timeout | undefined;
  #deadline = 0;

  constructor(session: Session, options: LoginOptions) {
    this.#session = session;
    this.#options = options;
    const { signal } = this.#over;
    this.outcome = new Promise((resolve) =>
      signal.addEventListener("abort", () => resolve(this.#input.add(() => this.#handBack(signal.reason)))),
    );
    this.#endIn(options.linkMs, "unopened");
    void session.ended.then(() => this.end("lost"));
  }

  /** What a visitor with this pass may do: nothing, take control or decline, or use the desktop. */
  standingOf({ token, key }: Pass): "none" | "invited" | "in-control" {
    if (this.#over.signal.aborted || !isSameSecret(token, this.token)) return "none";
    if (this.#key === undefined) return "invited";
    return isSameSecret(key, this.#key) ? "in-control" : "none";
  }

  describe(): { agent: string; reason: string; remainingMs: number } {
    const { agent, reason } = this.#options;
    return { agent, reason, remainingMs: this.#deadline - Date.now() };
  }

  takeControl(key: string): void {
    if (this.#key !== undefined) return;
    this.#key = key;
    this.#endIn(this.#options.controlMs, "unfinished");
    this.#options.onControl();
    const { checkpoint, ended } = this.#session;
    void this.#input.add(async () => {
      try {
        await this.#writeProfile();
        await checkpoint.take(ended);
      } catch {
        void this.end("uncopied");
      }
    });
  }

  /** Shows the desktop on this socket, in place of any other. */
  show(socket: WebSocket): void {
    const show = async (): Promise<void> => {
      await this.#viewer?.close(CLOSE_CODES.replaced);
      if (this.#over.signal.aborted) socket.close(CLOSE_CODES.over);
      else this.#viewer = showTo(socket, await this.#session.display.serve());
    };
    this.#input.add(show).catch(() => socket.terminate());
  }

  /** Enters text in the page. Resolves with false if the keyboard is elsewhere, as in the address bar. */
  insert(text: string, after?: Point): Promise<boolean> {
    return this.#inTurn(after, () => this.#session.browser.insert(text.toWellFormed()));
  }

  focused(after?: Point): Promise<Area | undefined> {
    return this.#inTurn(after, () => this.#session.browser.focused());
  }

  /** The person is done, once their last keys and clicks have arrived. */
  async finish(after?: Point): Promise<Outcome> {
    await this.#inTurn(after, async () => {}).catch(() => {});
    return this.end("done");
  }

  /** The link and the key are void from this call on. Only the first outcome counts. */
  end(outcome: Outcome): Promise<Outcome> {
    clearTimeout(this.#timer);
    this.#over.abort(outcome);
    return this.outcome;
  }

  #endIn(ms: number, outcome: Outcome): void {
    clearTimeout(this.#timer);
    this.#deadline = Date.now() + ms;
    this.#timer = setTimeout(() => this.end(outcome), ms);
  }

  /**
   * A request may overtake the keys and clicks before it, which take another way. So the page moves the pointer behind
   * them, and `work` waits until the pointer is there.
   */
  #inTurn<Result>(after: Point | undefined, work: () => Promise<Result>): Promise<Result> {
    return this.#input.add(async () => {
      if (after) await this.#session.display.awaitPointer(after);
      this.#over.signal.throwIfAborted();
      return work();
    });
  }

  async #writeProfile(): Promise<void> {
    await Promise.all([this.#session.browser.saveCookies(), sleep(STORAGE_MS)]);
  }

  async #handBack(outcome: Outcome): Promise<Outcome> {
    await this.#viewer?.close(CLOSE_CODES.over);
    if (this.#key === undefined) return outcome;
    if (outcome === "done" && (await this.#keep())) return outcome;
    await this.#session.close();
    await this.#session.checkpoint.restore();
    return outcome === "done" ? "lost" : outcome;
  }

  async #keep(): Promise<boolean> {
    const { browser, checkpoint } = this.#session;
    try {
      // "Done" may come while the form is still being sent.
      await browser.settle();
      await browser.forgetHistory();
      await this.#writeProfile();
      await checkpoint.drop();
      return true;
    } catch {
      return false;
    }
  }
}
