// Keeps the rows current. It has one request under way at most, so a slow tab asks less often.
/** @import { Setup } from "../http/protocol.ts" */
/** @import { Changes } from "../roster/roster.ts" */
/** @import { Rows } from "./forest.js" */

/** @import { Failure } from "./api.js" */
import { get, pause } from "./api.js";
import { useEffect, useState } from "./ui.js";

/**
 * @typedef {object} Roster
 * @property {Rows} rows
 * @property {boolean} listing
 * @property {number} generation Changes whenever every view must be fetched again.
 * @property {boolean} [partial]
 * @property {string} [problem]
 * @property {Setup} [setup]
 * @property {Failure} [lost]
 * @property {{ missed: number }} [skipped]
 */

const RETRY_MS = 1000;

/** The server answers these requests within 5 s, so a longer silence is a dead connection. */
const SILENCE_MS = 12_000;

export function useRoster() {
  const [roster, setRoster] = useState(
    /** @type {Roster} */ ({ rows: new Map(), listing: true, generation: 0 }),
  );
  useEffect(() => {
    void follow(setRoster);
  }, []);
  return /** @type {const} */ ([roster, () => setRoster((old) => ({ ...old, skipped: undefined }))]);
}

/** @param {(change: (old: Roster) => Roster) => void} update */
async function follow(update) {
  /** @type {Setup | undefined} */
  let setup;
  /** @type {string | undefined} */
  let after;
  for (;;) {
    try {
      setup ??= await get("setup", {}, AbortSignal.timeout(SILENCE_MS));
      const changes = await get("changes", { after }, AbortSignal.timeout(SILENCE_MS));
      const skipped = after && changes.whole ? { missed: changes.missed } : undefined;
      after = changes.cursor;
      update((old) => ({ ...apply(old, changes), setup, skipped: skipped ?? old.skipped }));
    } catch (thrown) {
      const error = /** @type {Failure} */ (thrown);
      update((old) => ({ ...old, lost: error }));
      if (error.status === 401) return;
      // With no cursor the server answers at once, and so the banner goes as soon as it is back.
      after = undefined;
      await pause(RETRY_MS);
    }
  }
}

/**
 * @param {Roster} old
 * @param {Changes} changes
 */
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
