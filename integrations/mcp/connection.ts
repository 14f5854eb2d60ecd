import type { Clock } from "../../base/clock.ts";
import { sleep, systemClock, withDeadline } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import { retryMs } from "../channels/retry.ts";
import { Expired, type Link, Undelivered } from "./link.ts";
import { type CallOptions, Session } from "./session.ts";

/** How long after the start of an attempt to connect a call still waits for it. */
const CONNECT_WAIT_MS = 3000;
/** A session that lasts this long ends an outage, as does an answered call. A crash loop is one outage. */
const STEADY_MS = 60_000;
const RELIST_PAUSE_MS = 250;

export interface ConnectionOptions {
  createLink(): Link;
  connectMs: number;
  clock: Clock;
  onTools(listed: unknown[]): void;
  report(problem: string, reason: string): void;
  onBack(): void;
}

/** Where a session's list of tools stands. */
interface ListState {
  /** The server has given reason to think that it has changed. */
  stale: boolean;
  busy: boolean;
  /** When it was last asked for. */
  askedAt: number;
  lifeMs: number;
}

/** The one connection to a server, through as many sessions as it takes. It connects again only when it is used. */
export class Connection {
  readonly #options: ConnectionOptions;
  readonly #closed = new AbortController();
  /** Those that are opening or ending too. */
  readonly #sessions = new Set<Session>();
  #current: { session: Session; list: ListState; since: number } | undefined;
  #attempt: { worthWaiting: Promise<void> } | undefined;
  #failures = 0;
  #retryAt = 0;

  constructor(options: ConnectionOptions) {
    this.#options = options;
  }

  async open(): Promise<void> {
    const { createLink, connectMs, clock, onTools } = this.#options;
    const list: ListState = { stale: false, busy: true, askedAt: clock.now(), lifeMs: 0 };
    const session: Session = new Session(createLink(), {
      onToolsChanged: () => {
        list.stale = true;
        void this.#relist(session, list);
      },
      onExpired: () => {
        this.#current = undefined;
      },
      onLost: (reason) => this.#fail(reason),
    });
    this.#sessions.add(session);
    void session.gone.then(() => this.#sessions.delete(session));
    try {
      const { tools, lifeMs } = await session.open(connectMs, clock);
      onTools(tools);
      list.lifeMs = lifeMs;
    } catch (error) {
      void session.close();
      throw error;
    }
    this.#current = { session, list, since: clock.now() };
    list.busy = false;
    if (list.stale) void this.#relist(session, list);
  }

  /** Starts what is needed and due: a listing if the last has expired, or an attempt to connect. */
  refresh(): void {
    const { clock } = this.#options;
    if (this.#current) {
      const { session, list } = this.#current;
      if (clock.now() - list.askedAt >= list.lifeMs) void this.#relist(session, list);
    }
    if (this.#current || this.#attempt || this.#closed.signal.aborted || clock.now() < this.#retryAt) return;
    const worthWaiting = new Promise<void>((resolve) => {
      const attempt = this.open()
        .catch((error) => this.#fail(messageOf(error)))
        .then(() => {
          this.#attempt = undefined;
        });
      void withDeadline(attempt, { ms: CONNECT_WAIT_MS, onDeadline: resolve, clock }).then(resolve);
    });
    this.#attempt = { worthWaiting };
  }

  /** Rejects as `Session.call` does. `check` runs just before the call is sent, when the list of tools is fresh. */
  async call(
    name: string,
    input: Record<string, unknown>,
    options: CallOptions & { check(): void },
  ): Promise<unknown> {
    const send = async (): Promise<unknown> => {
      const session = this.#current?.session ?? (await this.#nextSession(options.signal));
      options.check();
      return session.call(name, input, options);
    };
    // A call is sent again only if the server has said that it did not take it. The SDK also repeats one that the
    // server puts off, by `input_required` with only a `requestState`, up to ten times.
    const result = await send().catch((error) => (error instanceof Expired ? send() : Promise.reject(error)));
    if (this.#current && this.#failures > 0) {
      this.#failures = 0;
      this.#options.onBack();
    }
    return result;
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#current = undefined;
    await Promise.all([...this.#sessions].map((session) => session.close()));
  }

  async #nextSession(signal: AbortSignal): Promise<Session> {
    this.refresh();
    await new Promise<void>((resolve) => {
      const end = (): void => {
        signal.removeEventListener("abort", end);
        resolve();
      };
      if (!this.#attempt || signal.aborted) return resolve();
      signal.addEventListener("abort", end);
      void this.#attempt.worthWaiting.then(end);
    });
    if (this.#current) return this.#current.session;
    throw new Undelivered(
      this.#closed.signal.aborted ? "The connection was closed." : "It is down. Try later.",
    );
  }

  #fail(reason: string): void {
    const { clock, report } = this.#options;
    if (this.#closed.signal.aborted) return;
    if (this.#current && clock.now() - this.#current.since >= STEADY_MS) this.#failures = 0;
    this.#current = undefined;
    this.#retryAt = clock.now() + retryMs(++this.#failures);
    if (this.#failures === 1) report("is down, and its tools fail until it is back", reason);
  }

  /** One listing at a time, with a pause after each, however often the server announces a change. */
  async #relist(session: Session, list: ListState): Promise<void> {
    const { connectMs, clock, onTools, report } = this.#options;
    const isCurrent = (): boolean => this.#current?.session === session;
    if (list.busy || !isCurrent()) return;
    list.busy = true;
    let failures = 0;
    do {
      const wasStale = list.stale;
      list.stale = false;
      list.askedAt = clock.now();
      try {
        const { tools, lifeMs } = await session.listTools(connectMs);
        list.lifeMs = lifeMs;
        if (isCurrent()) onTools(tools);
        failures = 0;
      } catch (error) {
        // A list that has only expired is probably still right, and serves for another lifetime.
        list.stale ||= wasStale;
        if (wasStale && ++failures === 2 && isCurrent())
          report("did not give its new list of tools", messageOf(error));
      }
      const pause = failures > 0 ? retryMs(failures) : RELIST_PAUSE_MS;
      await sleep(systemClock, pause, this.#closed.signal).catch(() => {});
    } while (list.stale && isCurrent());
    list.busy = false;
  }
}
