// Keeps the page's data current. Each hook has one request under way at most, so a slow tab asks less often.
import { get, pause } from "./api.js";
import { useEffect, useRef, useState } from "./ui.js";

const RETRY_MS = 1000;
const REFRESH_MS = 100;

/** The server answers within 20 s, so a longer silence is a dead connection. */
const SILENCE_MS = 30_000;

export function useRoster() {
  const [roster, setRoster] = useState({ rows: new Map(), listing: true, generation: 0 });
  useEffect(() => {
    void follow(setRoster);
  }, []);
  return [roster, () => setRoster((old) => ({ ...old, skipped: undefined }))];
}

async function follow(update) {
  let setup;
  let after;
  for (;;) {
    try {
      setup ??= await get("setup");
      const changes = await get("changes", { after }, AbortSignal.timeout(SILENCE_MS));
      const skipped = after && changes.whole ? { missed: changes.missed } : undefined;
      after = changes.cursor;
      update((old) => ({ ...apply(old, changes), setup, skipped: skipped ?? old.skipped }));
    } catch (error) {
      update((old) => ({ ...old, lost: error }));
      if (error.status === 401) return;
      // With no cursor the server answers at once, and so the banner goes as soon as it is back.
      after = undefined;
      await pause(RETRY_MS);
    }
  }
}

function apply(old, { whole, rows: changed, gone, partial, listing, problem }) {
  const rows = new Map(whole ? [] : old.rows);
  for (const key of gone) rows.delete(key);
  for (const row of changed) {
    const known = old.rows.get(row.key);
    const isNews = !whole && row.cancelledAt && row.cancelledAt !== known?.cancelledAt;
    rows.set(row.key, { ...row, struckAt: isNews ? Date.now() : known?.struckAt });
  }
  const generation = old.generation + Number(whole || problem !== old.problem);
  return { rows, partial, listing, problem, generation };
}

/** One agent at one step. It is fetched again whenever `query` or `revision` has changed. */
export function useView(query, revision) {
  const [result, setResult] = useState({});
  const state = useRef({ busy: false, mounted: true }).current;
  state.query = query;
  state.wanted = JSON.stringify([query, revision]);

  async function refresh() {
    state.busy = true;
    while (state.mounted && state.fetched !== state.wanted) {
      const { wanted, query: asked } = state;
      try {
        setResult({ view: await get("agent", asked) });
        state.fetched = wanted;
        if (state.query.step === undefined) await pause(REFRESH_MS);
      } catch (error) {
        setResult((old) => ({ ...old, error }));
        if (error.status < 500) state.fetched = wanted;
        await pause(3 * RETRY_MS);
      }
    }
    state.busy = false;
  }

  useEffect(() => {
    if (!state.busy) void refresh();
  }, [state.wanted]);
  useEffect(() => () => Object.assign(state, { mounted: false }), []);
  return result;
}
