// What the transport needs of a browser. All of it is optional, so that it also runs in Node and in React Native.

interface Page {
  document?: EventTarget & { hidden: boolean };
  addEventListener?: EventTarget["addEventListener"];
  navigator?: {
    locks?: {
      request(name: string, options: object, hold: (lock: unknown) => Promise<void>): Promise<void>;
    };
  };
  performance?: { getEntriesByType?(type: string): { nextHopProtocol?: string }[] };
}

const page = globalThis as unknown as Page;

/**
 * Over HTTP/1.1 a browser has six connections to a server for all its tabs. Streams may take this many. They are
 * counted with Web Locks, which need HTTPS or localhost.
 */
const SLOTS = 3;

export const isHidden = (): boolean => page.document?.hidden === true;

/** Calls `listener` when the tab is hidden, shown or focused, or the network goes or comes back. */
export function onPageChange(listener: (type: string) => void, signal: AbortSignal): void {
  const hear = ({ type }: Event): void => listener(type);
  page.document?.addEventListener("visibilitychange", hear, { signal });
  for (const type of ["online", "offline", "focus"]) page.addEventListener?.(type, hear, { signal });
}

/**
 * Takes one of the streams that the tabs of this origin share, until `held` aborts. Resolves with whether it got one.
 * With `insist` it takes another tab's if need be, and that tab's `held` is aborted.
 */
export async function takeSlot(held: AbortController, { insist }: { insist: boolean }): Promise<boolean> {
  const locks = page.document && page.navigator?.locks;
  const protocol = page.performance?.getEntriesByType?.("navigation")[0]?.nextHopProtocol;
  if (!locks || protocol === "h2" || protocol === "h3") return true;
  const take = (slot: number, options: object): Promise<boolean> =>
    new Promise((resolve) => {
      let isHeld = false;
      const hold = async (lock: unknown): Promise<void> => {
        isHeld = lock !== null;
        resolve(isHeld);
        if (isHeld) await pause(Number.POSITIVE_INFINITY, held.signal);
      };
      // A sandboxed frame may not use locks at all.
      locks
        .request(`safepoint-stream-${slot}`, options, hold)
        .catch(() => (isHeld ? held.abort() : resolve(true)));
    });
  for (let slot = 0; slot < SLOTS; slot++) if (await take(slot, { ifAvailable: true })) return true;
  return insist && take(Math.floor(Math.random() * SLOTS), { steal: true });
}

/** Resolves after this long, or when the signal aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const timer = Number.isFinite(ms) ? setTimeout(resolve, ms) : undefined;
    signal?.addEventListener("abort", () => resolve(clearTimeout(timer)), { once: true });
  });
}
