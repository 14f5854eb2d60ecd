import { randomBytes, timingSafeEqual } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import type { WebSocket } from "ws";
import type { Session } from "../session.ts";
import { CLOSE_CODES, showTo, type Viewer } from "./viewer.ts";

/** Chromium writes local storage, where some sites keep their session, a second late and never on request. */
const STORAGE_MS = 1200;

/** `unopened` and `unfinished`: the time ran out. `lost`: the browser ended. */
export type Outcome = "done" | "declined" | "unopened" | "unfinished" | "cancelled" | "lost";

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

/** One request for a person's help, from its link to its end. */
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
    if (this.#over.signal.aborted || !same(token, this.token)) return "none";
    if (this.#key === undefined) return "invited";
    return same(key, this.#key) ? "in-control" : "none";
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

  type(text: string): Promise<void> {
    const { signal } = this.#over;
    return this.#input.add(async () => {
      signal.throwIfAborted();
      await this.#session.type(text, signal);
    });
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

  async #handBack(outcome: Outcome): Promise<Outcome> {
    const session = this.#session;
    await this.#viewer?.close(CLOSE_CODES.over);
    if (outcome !== "done") {
      // A person who broke off may have left a password in a form.
      if (this.#key !== undefined) await session.close();
      return outcome;
    }
    try {
      // "Done" may come while the form is still being sent.
      await session.browser.settle();
      await session.browser.forgetHistory();
      await Promise.all([session.browser.saveCookies(), sleep(STORAGE_MS)]);
      return outcome;
    } catch {
      await session.close();
      return "lost";
    }
  }
}

function same(given: string, known: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(known)];
  return a.length === b.length && timingSafeEqual(a, b);
}
