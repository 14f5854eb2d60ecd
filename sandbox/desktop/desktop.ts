import PQueue from "p-queue";
import { messageOf } from "../../base/error.ts";
import type { Sandbox } from "../sandbox.ts";
import { Session, type SessionSettings } from "./session.ts";

interface DesktopSettings extends SessionSettings {
  /** The browser is closed once it has gone unused this long. */
  idleMs: number;
}

/** Who wants the desktop, and how to start it if it is not running. */
export interface Request {
  sandbox: Sandbox;
  settings: DesktopSettings;
  signal: AbortSignal;
}

type Work<Result> = (session: Session) => Promise<Result>;

const LENT =
  "The desktop is with the user for a login, so you can neither see nor use it. " +
  "You are woken when the request_login task ends.";

/** Those that run or are wanted in this process, by the folder of their sandbox. */
const desktops = new Map<string, Desktop>();

/** Gives a session to one user at a time, starts it when it is wanted, and closes it when it is not. */
class Desktop {
  readonly #path: string;
  readonly #queue = new PQueue({ concurrency: 1 });
  #session: Session | undefined;
  #idle: NodeJS.Timeout | undefined;
  #lent = false;

  constructor(path: string) {
    this.#path = path;
    this.#queue.on("idle", () => this.#forget());
  }

  async use<Result>({ sandbox, settings, signal }: Request, work: Work<Result>): Promise<Result> {
    if (this.#lent) throw new Error(LENT);
    return this.#queue.add(async () => {
      signal.throwIfAborted();
      clearTimeout(this.#idle);
      const session = this.#session ?? this.#adopt(await Session.start(sandbox, settings));
      try {
        signal.throwIfAborted();
        return await work(session);
      } catch (cause) {
        // The browser may have been killed for that.
        const problem = !signal.aborted && sandbox.quota.problem;
        throw problem
          ? new Error(`${messageOf(cause)} You have no room, because ${problem}`, { cause })
          : cause;
      } finally {
        if (this.#session === session)
          this.#idle = setTimeout(() => this.#queue.add(() => session.close()), settings.idleMs).unref();
      }
    });
  }

  async lend<Result>(request: Request, work: Work<Result>): Promise<Result> {
    if (this.#lent) throw new Error(LENT);
    const result = this.use(request, work);
    this.#lent = true;
    return result.finally(() => {
      this.#lent = false;
    });
  }

  #adopt(session: Session): Session {
    this.#session = session;
    void session.ended.then(() => {
      clearTimeout(this.#idle);
      this.#session = undefined;
      this.#forget();
    });
    return session;
  }

  #forget(): void {
    if (!this.#session && this.#queue.size + this.#queue.pending === 0) desktops.delete(this.#path);
  }
}

function desktopOf({ path }: Sandbox): Desktop {
  const desktop = desktops.get(path) ?? new Desktop(path);
  desktops.set(path, desktop);
  return desktop;
}

/** Runs `work` on the sandbox's desktop, after whatever was asked before it. It rejects while the desktop is lent. */
export const useDesktop = <Result>(request: Request, work: Work<Result>): Promise<Result> =>
  desktopOf(request.sandbox).use(request, work);

/** The same, and from this call until `work` ends every other use is refused. */
export const lendDesktop = <Result>(request: Request, work: Work<Result>): Promise<Result> =>
  desktopOf(request.sandbox).lend(request, work);
