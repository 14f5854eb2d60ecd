/** @import { View, Setup } from "../http/protocol.ts" */
/** @import { Control, Receipt } from "../control/controls.ts" */
/** @import { Unread } from "../control/unread.ts" */
/** @import { Changes } from "../roster/roster.ts" */
import { storedToken } from "./address.js";

/** @typedef {{ setup: Setup, changes: Changes, agent: View, unread: Unread }} Answers */

/** @typedef {Error & { status?: number }} Failure It has the response's `status`, if there was a response. */

/** The server answers a control within 25 s, and gives up on the bus sooner. A longer silence is a dead connection. */
const LONGEST_WAIT_MS = 35_000;

/**
 * It rejects with a `Failure`.
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const authorization = `Bearer ${encodeURIComponent(storedToken())}`;
  // With the page's own policy of no referrer, some browsers would send a POST's origin as "null".
  const response = await fetch(`api/${path}`, {
    ...options,
    signal: options.signal ?? AbortSignal.timeout(LONGEST_WAIT_MS),
    headers: { authorization },
    referrerPolicy: "same-origin",
  });
  if (response.ok) return response.json();
  const { error = `The server answered ${response.status}.` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error), { status: response.status });
}

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Record<string, string | number | undefined>} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Path]>}
 */
export function get(path, query = {}, signal = undefined) {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, String(value)]],
  );
  return request(`${path}?${new URLSearchParams(given)}`, { signal });
}

/** @type {(body: Control) => Promise<Receipt>} */
export const control = (body) => request("control", { method: "POST", body: JSON.stringify(body) });

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
