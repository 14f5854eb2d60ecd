// The selected agent's data. Each hook has one request under way at most, so a slow tab asks less often.
/** @import { Unread } from "../control/unread.ts" */
/** @import { View } from "../http/protocol.ts" */
/** @import { Failure } from "./api.js" */
import { get, pause } from "./api.js";
import { useEffect, useRef, useState } from "./ui.js";

/**
 * A step, as a distance from a marked one, since a snapshot may renumber the steps at any time. `step` is only the
 * number that it should have. Without `from`, it is the present.
 * @typedef {{ from?: string, by?: number, step?: number, page?: number }} Place
 */
/** @typedef {(step?: number) => void} GoTo Without a step, it returns to live. */

const REFRESH_MS = 100;
const RETRY_MS = 3000;
const UNREAD_MS = 1000;

/**
 * One agent, live or at a step. It is fetched again whenever an argument has changed.
 * @param {string} agent
 * @param {number} width
 * @param {unknown} revision
 */
export function useView(agent, width, revision) {
  const [place, setPlace] = useState(/** @type {Place} */ ({}));
  const [result, setResult] = useState(/** @type {{ view?: View, place?: Place, error?: Failure }} */ ({}));
  const { view, error } = result;
  const isFound = view && place.from && result.place === place;
  /** @type {Place} */
  const here = isFound
    ? { ...place, from: place.by ? view.mark : place.from, by: 0, step: view.step }
    : place;

  useRefresh(JSON.stringify([place, width, revision]), async () => {
    const { from, by, page } = here;
    try {
      setResult({ view: await get("agent", { agent, from, by, page, width }), place });
      // The slider is answered at once, and a busy agent is not.
      if (!from || isFound) await pause(REFRESH_MS);
      return true;
    } catch (thrown) {
      const failure = /** @type {Failure} */ (thrown);
      setResult((old) => ({ ...old, error: failure }));
      return failure.status !== undefined && failure.status < 500;
    }
  });

  /** @type {GoTo} */
  function goTo(wanted) {
    if (!view || wanted === undefined || wanted >= view.total - 1) return setPlace({});
    const step = Math.max(wanted, 0);
    setPlace({ from: view.mark, by: step - view.step, step });
  }
  /** @param {number} by */
  function move(by) {
    if (!view || here.step === undefined) return view && goTo(view.step + by);
    const step = here.step + by;
    if (by > 0 && step >= view.total - 1) goTo();
    else if (step >= 0) setPlace({ from: here.from, by: (here.by ?? 0) + by, step });
  }
  return {
    view,
    error,
    /** Absent while it is live. */
    step: here.step,
    /** The view is of the past. It lags behind `step`. */
    isPast: result.place?.from !== undefined,
    goTo,
    move,
    turnTo: (/** @type {number} */ page) => setPlace({ ...here, page }),
  };
}

/**
 * Runs the newest `refresh` whenever `key` has changed, and again after a pause until it resolves with true.
 * @param {string} key
 * @param {() => Promise<boolean>} refresh
 */
function useRefresh(key, refresh) {
  const state = useRef({ busy: false, mounted: true, done: "", key, refresh }).current;
  Object.assign(state, { key, refresh });
  async function run() {
    state.busy = true;
    while (state.mounted && state.done !== state.key) {
      const started = state.key;
      if (await state.refresh()) state.done = started;
      else await pause(RETRY_MS);
    }
    state.busy = false;
  }
  useEffect(() => {
    if (!state.busy) void run();
  }, [key]);
  useEffect(() => () => void Object.assign(state, { mounted: false }), []);
}

/**
 * What waits in the agent's inbox, while no worker reads it. No news tells of that, so it is asked for.
 * @param {string} agent
 * @param {boolean} isUnserved
 */
export function useUnread(agent, isUnserved) {
  const [unread, setUnread] = useState(/** @type {Unread | undefined} */ (undefined));
  useEffect(() => {
    let isWanted = isUnserved;
    void (async () => {
      for (setUnread(undefined); isWanted; await pause(UNREAD_MS))
        setUnread(await get("unread", { agent }).catch(() => undefined));
    })();
    return () => {
      isWanted = false;
    };
  }, [agent, isUnserved]);
  return isUnserved ? unread : undefined;
}
